// How a responder finds, fills and completes receives.

#include "device/datagrams.h"
#include "device/engine.h"
#include "device/queue_pair.h"
#include "device/responder.h"

namespace weft::device {

using transport::Fault;
using transport::Frame;
using transport::Refusal;

SharedReceiveQueue* Responder::shared_queue(std::uint32_t xrc_queue) const {
  if (!qp_.xrc_domain) return qp_.shared_queue();
  const auto& queues = qp_.xrc_domain->share->queues;
  const auto found = queues.find(xrc_queue);
  return found != queues.end() ? found->second : nullptr;
}

const Domain* Responder::domain(std::uint32_t xrc_queue) const {
  if (!qp_.xrc_domain) return qp_.domain();
  const SharedReceiveQueue* queue = shared_queue(xrc_queue);
  return queue != nullptr ? queue->domain->protection : nullptr;
}

ReceiveRequest* Responder::find_receive(const Frame& frame) {
  if (claimed_ && qp_.xrc_domain && claim_->xrc_queue != frame.extra) flush_claim();
  if (claimed_) return &claim_->request;
  SharedReceiveQueue* shared = shared_queue(frame.extra);
  return (shared != nullptr ? shared->queue : qp_.receive_queue).front();
}

std::uint32_t Responder::refuse_for_want_of_receive(const Frame& frame) {
  if (!qp_.is_reliable() && is_only_behind(qp_) && channel_->pause()) return Channel::kPause;
  if (!commit_writes()) return frame.length;
  refuse(Refusal::kNoReceive);
  starved_ = qp_.is_reliable();
  SharedReceiveQueue* shared = shared_queue(frame.extra);
  if (starved_ && shared != nullptr &&
      std::ranges::find(shared->starved_qps, qp_.number) == shared->starved_qps.end()) {
    shared->starved_qps.push_back(qp_.number);
  }
  return frame.length;
}

void Responder::feign_want_of_receive(Channel& from, const Frame& frame) {
  if (admits(from, frame)) refuse_for_want_of_receive(frame);
}

void Responder::claim_receive(const Frame& frame, ReceiveRequest& request) {
  SharedReceiveQueue* shared = shared_queue(frame.extra);
  if (shared == nullptr || claimed_) return;
  if (!claim_) claim_ = std::make_unique<Claim>();
  claim_->request = request;
  std::ranges::copy(request.buffers(), claim_->buffers.begin());
  claim_->xrc_queue = frame.extra;
  claimed_ = true;
  shared->pop();
}

std::uint32_t Responder::take_send(const Frame& frame, transport::Payload payload) {
  ReceiveRequest* request = find_receive(frame);
  if (request == nullptr) return refuse_for_want_of_receive(frame);
  if (frame.total > request->size) {
    fail_receive(frame, IBV_WC_LOC_LEN_ERR, Refusal::kInvalidRequest);
    return frame.length;
  }
  const SharedReceiveQueue* shared = shared_queue(frame.extra);
  const Domain* protection = shared != nullptr ? shared->domain->protection : qp_.domain();
  LocalMemory memory;
  const transport::Pulled placed = qp_.engine.keys.locate(request->buffers(), protection, frame.offset,
                                                          frame.length, IBV_ACCESS_LOCAL_WRITE, memory)
                                       ? place(memory, payload, frame.length)
                                       : transport::Pulled{.fault = Fault::kTarget};
  if (placed.fault == Fault::kSource) refuse(Refusal::kUnreadable);
  if (placed.fault == Fault::kTarget) fail_receive(frame, IBV_WC_LOC_PROT_ERR, Refusal::kOperation);
  if (placed.fault != Fault::kNone) return frame.length;
  if ((offset_ += placed.bytes) < frame.total) {
    claim_receive(frame, *request);
  } else if (frame.has(Frame::kInvalidate) &&
             !Window::invalidate(qp_.engine, domain(frame.extra), frame.immediate)) {
    fail_receive(frame, IBV_WC_REM_INV_REQ_ERR, Refusal::kInvalidRequest);
  } else {
    complete_receive(frame, IBV_WC_SUCCESS);
    finish_message();
  }
  return placed.bytes;
}

void Responder::complete_receive(const Frame& frame, ibv_wc_status status) {
  SharedReceiveQueue* shared = shared_queue(frame.extra);
  const unsigned flags = (frame.has(Frame::kImmediate) ? IBV_WC_WITH_IMM : 0) |
                         (frame.has(Frame::kInvalidate) ? IBV_WC_WITH_INV : 0);
  const std::uint64_t id = find_receive(frame)->id;
  if (shared == nullptr) qp_.receive_queue.pop();
  if (shared != nullptr && !claimed_) shared->pop();
  claimed_ = false;
  CompletionQueue& queue =
      qp_.xrc_domain ? *shared->xrc_completions.get() : CompletionQueue::of(qp_.handle->recv_cq);
  queue.add(frame.has(Frame::kSolicited), [&](Completion& completion) {
    ibv_wc& wc = completion.wc;
    wc.wr_id = id;
    wc.status = status;
    wc.opcode = frame.op == transport::Op::kWrite ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
    wc.byte_len = frame.total;
    wc.imm_data = frame.immediate;
    wc.qp_num = qp_.number;
    wc.src_qp = frame.from_qp;
    wc.wc_flags = flags;
  });
}

void Responder::fail_receive(const Frame& frame, ibv_wc_status status, Refusal refusal) {
  qp_.engine.inspector->on_receive_failed(qp_, *find_receive(frame), frame.total, status);
  complete_receive(frame, status);
  if (!qp_.is_reliable()) return qp_.fail();
  failure_completed_ = true;
  refuse(refusal);
}

void Responder::flush_claim() {
  if (claimed_ && shared_queue(claim_->xrc_queue) != nullptr)
    complete_receive({.extra = claim_->xrc_queue}, IBV_WC_WR_FLUSH_ERR);
  claimed_ = false;
}

void Responder::flush() {
  flush_claim();
  while (qp_.receive_queue.size() != 0) complete_receive({}, IBV_WC_WR_FLUSH_ERR);
}

}  // namespace weft::device

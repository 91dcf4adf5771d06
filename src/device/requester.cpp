// A requester's sending and completing. What it hears back is in requester_replies.cpp.

#include "device/requester.h"

#include "device/datagrams.h"
#include "device/engine.h"
#include "device/queue_pair.h"

namespace weft::device {
namespace {

using transport::Frame;
using transport::Loan;
using transport::Op;

struct Meaning {
  Op op;
  std::uint8_t flags;
  ibv_wc_opcode completion;
};

constexpr auto kMeanings = [] {
  std::array<Meaning, IBV_WR_ATOMIC_WRITE + 1> table{};
  table[IBV_WR_RDMA_WRITE] = {Op::kWrite, 0, IBV_WC_RDMA_WRITE};
  table[IBV_WR_RDMA_WRITE_WITH_IMM] = {Op::kWrite, Frame::kImmediate, IBV_WC_RDMA_WRITE};
  table[IBV_WR_SEND] = {Op::kSend, 0, IBV_WC_SEND};
  table[IBV_WR_SEND_WITH_IMM] = {Op::kSend, Frame::kImmediate, IBV_WC_SEND};
  table[IBV_WR_SEND_WITH_INV] = {Op::kSend, Frame::kInvalidate, IBV_WC_SEND};
  table[IBV_WR_RDMA_READ] = {Op::kRead, 0, IBV_WC_RDMA_READ};
  table[IBV_WR_ATOMIC_CMP_AND_SWP] = {Op::kCompareSwap, 0, IBV_WC_COMP_SWAP};
  table[IBV_WR_ATOMIC_FETCH_AND_ADD] = {Op::kFetchAdd, 0, IBV_WC_FETCH_ADD};
  table[IBV_WR_ATOMIC_WRITE] = {Op::kAtomicWrite, 0, IBV_WC_ATOMIC_WRITE};
  table[IBV_WR_LOCAL_INV] = {.completion = IBV_WC_LOCAL_INV};
  table[IBV_WR_BIND_MW] = {.completion = IBV_WC_BIND_MW};
  return table;
}();

}  // namespace

std::uint32_t Requester::limit() const {
  return qp_.state() == IBV_QPS_RTS   ? qp_.send_queue.posted()
         : qp_.state() == IBV_QPS_SQD ? drain_until_
                                      : next_;
}

bool Requester::is_drained() const { return next_ == qp_.send_queue.completed(); }

bool Requester::is_idle() const { return qp_.send_queue.completed() == limit(); }

void Requester::on_posted() {
  if (scheduled_ || sleeping_) return;
  if (qp_.type() == IBV_QPT_UD) return send_datagrams();
  if (is_drained() && offset_ == 0) {
    while (next_ != limit() && settle_here(qp_.send_queue.at(next_))) {
    }
    if (next_ == limit()) return;
    choose_channel();
  }
  Channel& channel = *channel_;
  if (channel.has_queued_turns() && qp_.is_reliable()) {
    schedule();
  } else {
    run();
  }
  channel.after_post();
}

// Acknowledgements can ride on requests only if both directions use one channel. Where each end dialled its
// own, the QP with the higher number gives way.
void Requester::choose_channel() {
  Channel* incoming = qp_.responder.channel();
  const bool gives_way = qp_.is_reliable() && qp_.number > qp_.attributes.peer_qp;
  if (channel_ == nullptr) {
    channel_ = incoming != nullptr ? incoming : &qp_.engine.channels.reach(qp_.route());
  } else if (incoming != nullptr && incoming != channel_ && gives_way) {
    std::exchange(channel_, incoming)->recall({.qp = qp_.number});
  }
}

void Requester::schedule() {
  if (scheduled_) return;
  scheduled_ = true;
  channel_->schedule(qp_.number, Channel::Role::kRequester);
}

void Requester::take_turn(Channel& channel) {
  if (channel_ != &channel || !scheduled_) return;
  scheduled_ = false;
  if (qp_.type() == IBV_QPT_UD) return send_datagrams();
  if (!sleeping_) run();
}

void Requester::run() {
  for (std::size_t sent = 0; next_ != limit();) {
    if (sent >= Channel::kBytesPerTurn) return schedule();
    const Step step = advance(qp_.send_queue.at(next_), sent);
    if (step == Step::kNoRoom) schedule();
    if (step != Step::kGoOn) return;
  }
}

void Requester::send_datagrams() {
  while (next_ != limit()) {
    SendRequest& request = qp_.send_queue.at(next_);
    if (settle_here(request)) continue;
    LocalMemory memory;
    if (!locate(request, 0, request.size, memory)) continue;
    channel_ = send_datagram(qp_, request, memory.pieces);
    if (channel_ != nullptr) return schedule();
    finish_sent();
  }
}

// Deals with the oldest request if it needs no peer.
bool Requester::settle_here(SendRequest& request) {
  if (request.status == IBV_WC_SUCCESS && !request.is_local()) return false;
  if (request.opcode == IBV_WR_BIND_MW && !Window::bind(qp_.engine, qp_.domain(), qp_.number, request.binding,
                                                        request.remote_address, request.key)) {
    request.status = IBV_WC_MW_BIND_ERR;
  }
  if (request.opcode == IBV_WR_LOCAL_INV &&
      !Window::invalidate(qp_.engine, qp_.domain(), request.immediate)) {
    request.status = IBV_WC_MW_BIND_ERR;
  }
  if (request.status == IBV_WC_SUCCESS) {
    finish_sent();
  } else {
    fail_oldest(static_cast<ibv_wc_status>(request.status));
  }
  return true;
}

Requester::Step Requester::advance(SendRequest& request, std::size_t& sent) {
  const bool drained = is_drained();
  if (request.status != IBV_WC_SUCCESS || request.is_local()) {
    return drained && settle_here(request) ? Step::kGoOn : Step::kWait;
  }
  std::uint8_t flags = drained ? Frame::kResume : 0;
  if (channel_->direct_access() != nullptr && qp_.type() == IBV_QPT_RC && request.is_one_sided()) {
    if (const std::optional<Step> step = advance_directly(request, flags, sent)) return *step;
  }
  if (!drained && offset_ == 0) {
    const bool fenced = request.has(IBV_SEND_FENCE) && responses_due_ != 0;
    const bool too_many_reads = request.has_response() && responses_due_ == kMostOutstandingReads;
    if (fenced || too_many_reads || next_ - qp_.send_queue.completed() >= window_) return Step::kWait;
  }
  return send_frame(request, flags, sent);
}

bool Requester::locate(SendRequest& request, std::uint32_t offset, std::uint32_t length,
                       LocalMemory& memory) const {
  if (request.has(IBV_SEND_INLINE)) {
    memory.pieces.add(request.inline_data() + offset, length);
    return true;
  }
  const std::uint32_t rights = request.has_response() ? IBV_ACCESS_LOCAL_WRITE : 0;
  if (qp_.engine.keys.locate(request.buffers(), qp_.domain(), offset, length, rights, memory)) return true;
  request.status = IBV_WC_LOC_PROT_ERR;
  return false;
}

Requester::Step Requester::send_frame(SendRequest& request, std::uint8_t flags, std::size_t& sent) {
  // No part of a message leaves unless all of it could.
  const bool streams = !request.has_response();
  if (offset_ == 0 && (!streams || request.size > transport::kLongestPayload)) {
    if (LocalMemory whole; !locate(request, 0, request.size, whole)) return Step::kGoOn;
  }
  LocalMemory memory;
  const std::uint32_t stop = request.is_split() ? request.gap.stop(offset_, request.size) : request.size;
  std::uint32_t length = streams ? std::min<std::uint32_t>(stop - offset_, transport::kLongestPayload) : 0;
  if (streams && !locate(request, offset_, length, memory)) return Step::kGoOn;
  if (request.is_atomic()) memory.pieces.add(&request.operands, length = sizeof(request.operands));
  if (request.is_split() && !streams) memory.pieces.add(&request.gap, length = sizeof(request.gap));
  // A responder that turned the head away must not start at the tail.
  if (direct_ && streams) flags = (request.gap.start == 0 ? flags : flags & ~Frame::kResume) | Frame::kSkips;

  const Meaning& meaning = kMeanings[request.opcode];
  flags |= meaning.flags | (request.has(IBV_SEND_SOLICITED) ? Frame::kSolicited : 0);
  Frame frame{.op = meaning.op,
              .flags = flags,
              .attempt = attempt_,
              .length = length,
              .to_qp = qp_.attributes.peer_qp,
              .from_qp = qp_.number,
              .message = next_,
              .total = request.size,
              .offset = streams ? offset_ : 0,
              .key = request.key,
              .address = request.remote_address,
              .immediate = meaning.flags != 0 ? request.immediate : 0,
              .extra = qp_.type() == IBV_QPT_XRC_SEND ? request.target : 0};
  std::optional<std::uint32_t> taken;
  if (qp_.is_reliable()) {
    const bool carries_ack = qp_.responder.put_ack(*channel_, frame);
    const bool borrows = memory.region != nullptr && meaning.op != Op::kAtomicWrite;
    taken = channel_->send(frame, memory.pieces, borrows ? Loan::kBorrowed : Loan::kNone);
    if (taken && carries_ack) qp_.responder.on_ack_sent();
    if (taken && channel_->direct_access() != nullptr)
      qp_.engine.page_policy.note_traffic(memory.region, *taken);
  } else {
    frame.flags |= Frame::kUnreliable;
    taken = channel_->send_unreliably(frame, memory.pieces);
  }
  if (!taken) return Step::kNoRoom;
  sent += sizeof(Frame) + *taken;
  direct_ = false;
  if (streams && (offset_ += *taken) < request.size) return Step::kGoOn;
  if (!qp_.is_reliable()) {
    finish_sent();
    return Step::kGoOn;
  }
  request.received = request.is_split() ? request.gap.skip(0) : 0;
  offset_ = 0;
  responses_due_ += streams ? 0 : 1;
  channel_->note_request(request.has(IBV_SEND_SIGNALED));
  ++next_;
  return Step::kGoOn;
}

// The oldest request is also the one in hand, and has succeeded.
void Requester::finish_sent() {
  ++next_;
  offset_ = 0;
  direct_ = false;
  complete(IBV_WC_SUCCESS);
}

void Requester::complete(ibv_wc_status status) {
  SendQueue& queue = qp_.send_queue;
  const SendRequest& request = queue.at(queue.completed());
  if (qp_.engine.inspecting) qp_.engine.inspector->on_completed(qp_, queue.completed(), status);
  queue.complete_one();
  if (status != IBV_WC_SUCCESS || request.has(IBV_SEND_SIGNALED)) {
    report(request.id, status, kMeanings[request.opcode].completion, request.size);
  }
  if (qp_.reports_drain && qp_.state() == IBV_QPS_SQD && queue.completed() == drain_until_)
    qp_.raise(IBV_EVENT_SQ_DRAINED);
}

void Requester::report(std::uint64_t id, ibv_wc_status status, ibv_wc_opcode opcode,
                       std::uint32_t size) const {
  CompletionQueue::of(qp_.handle->send_cq).add(false, [&](Completion& completion) {
    completion.wc.wr_id = id;
    completion.wc.status = status;
    completion.wc.opcode = opcode;
    completion.wc.byte_len = size;
    completion.wc.qp_num = qp_.number;
    completion.frees_until = qp_.send_queue.completed();
    completion.of_send = true;
  });
}

void Requester::fail_oldest(ibv_wc_status status) {
  qp_.engine.inspector->on_send_failed(qp_, status);
  if (channel_ != nullptr) channel_->recall({.qp = qp_.number});
  complete(status);
  qp_.fail_sends();
}

void Requester::start_draining() {
  drain_until_ = qp_.send_queue.posted();
  if (qp_.reports_drain && is_idle()) qp_.raise(IBV_EVENT_SQ_DRAINED);
}

void Requester::leave_channel() {
  if (channel_ != nullptr) channel_->recall({.qp = qp_.number});
  channel_ = nullptr;
  ++attempt_;
  offset_ = waited_us_ = responses_due_ = rnr_failures_ = 0;
  window_ = kOpenWindow;
  scheduled_ = sleeping_ = giving_up_ = direct_ = false;
}

void Requester::flush() {
  leave_channel();
  while (qp_.send_queue.completed() != qp_.send_queue.posted()) complete(IBV_WC_WR_FLUSH_ERR);
  next_ = qp_.send_queue.posted();
}

void Requester::reset() {
  leave_channel();
  has_lost_a_link_ = false;
  qp_.send_queue.clear();
  next_ = qp_.send_queue.posted();
}

}  // namespace weft::device

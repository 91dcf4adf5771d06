// What a requester hears back: acknowledgements, responses, refusals and the loss of its channel.

#include "device/engine.h"
#include "device/queue_pair.h"
#include "device/requester.h"

namespace weft::device {
namespace {

using namespace std::chrono_literals;
using std::chrono::microseconds;
using transport::Fault;
using transport::Frame;
using transport::Refusal;

constexpr std::uint8_t kEndlessRetries = 7;
// The responder says when it has a receive, so endless retries only look whether it is still there.
constexpr Duration kEndlessRetryPause = 100ms;
// Hardware has a floor on its time-out too, and programs that ask for less rely on it.
constexpr Duration kShortestPatience = 200ms;
constexpr Duration kUnansweredCall = 10s;
constexpr microseconds kGiveUpPause = 1ms;

// InfiniBand's encoding: from 10 us, each code about 1.4 times the one before, with 0 the longest.
Duration rnr_delay(std::uint32_t code) {
  code = code % 32 == 0 ? 32 : code % 32;
  return code == 1 ? 10us : microseconds((code % 2 == 0 ? 10 : 15) << code / 2);
}

ibv_wc_status status_of(Refusal refusal) {
  switch (refusal) {
    case Refusal::kInvalidRequest:
      return IBV_WC_REM_INV_REQ_ERR;
    case Refusal::kAccess:
      return IBV_WC_REM_ACCESS_ERR;
    case Refusal::kOperation:
      return IBV_WC_REM_OP_ERR;
    case Refusal::kUnreadable:
      return IBV_WC_LOC_PROT_ERR;
    default:
      return IBV_WC_BAD_RESP_ERR;
  }
}

bool has_completions(ibv_cq* queue) { return queue != nullptr && CompletionQueue::of(queue).size() != 0; }

}  // namespace

// False if that message was not sent, or the QP has failed.
bool Requester::acknowledge(std::uint32_t message) {
  SendQueue& queue = qp_.send_queue;
  const std::uint32_t count = message - queue.completed();
  if (count > next_ - queue.completed()) return false;
  if (count == 0) return true;
  while (queue.completed() != message) {
    const SendRequest& request = queue.at(queue.completed());
    if (request.has_response() && request.received != request.size) {
      fail_oldest(IBV_WC_BAD_RESP_ERR);
      return false;
    }
    responses_due_ -= request.has_response() ? 1 : 0;
    complete(IBV_WC_SUCCESS);
  }
  window_ = std::min<std::uint32_t>(window_ + count, kOpenWindow);
  waited_us_ = rnr_failures_ = 0;
  if (next_ != limit()) schedule();
  return true;
}

void Requester::on_ack(std::uint32_t message) { acknowledge(message); }

// A read completes only by what follows its response, which may still say that the memory was unreadable.
std::uint32_t Requester::on_response(const Frame& frame, transport::Payload payload) {
  if (frame.attempt != attempt_ || !acknowledge(frame.message) || is_drained()) return frame.length;
  SendRequest& request = qp_.send_queue.at(frame.message);
  if (!request.has_response() || frame.offset != request.received ||
      frame.length > request.size - request.received) {
    fail_oldest(IBV_WC_BAD_RESP_ERR);
    return frame.length;
  }
  LocalMemory memory;
  const transport::Pulled placed = locate(request, frame.offset, frame.length, memory)
                                       ? place(memory, payload, frame.length)
                                       : transport::Pulled{.fault = Fault::kTarget};
  if (placed.fault != Fault::kNone) {
    fail_oldest(placed.fault == Fault::kTarget ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_ACCESS_ERR);
    return frame.length;
  }
  request.received += placed.bytes;
  if (request.is_split()) request.received = request.gap.skip(request.received);
  if (request.is_atomic()) acknowledge(frame.message + 1);
  return placed.bytes;
}

void Requester::on_refusal(const Frame& frame) {
  if (frame.attempt != attempt_ || !qp_.is_reliable()) return;
  if (frame.refusal != Refusal::kNotReady && !acknowledge(frame.message)) return;
  if (is_drained() && offset_ == 0) return;
  qp_.engine.inspector->on_refused(qp_, frame.refusal);
  if (frame.refusal == Refusal::kNotReady) {
    const microseconds waited(waited_us_);
    if (waited >= std::max(qp_.patience(), kShortestPatience)) {
      channel_->explain_absent_qp(qp_.attributes.peer_qp);
      return fail_oldest(IBV_WC_RETRY_EXC_ERR);
    }
    const microseconds pause = std::clamp<microseconds>(waited / 2, 50us, 50ms);
    waited_us_ = std::min<std::int64_t>((waited + pause).count(), std::numeric_limits<std::uint32_t>::max());
    sleep(pause);
  } else if (frame.refusal != Refusal::kNoReceive) {
    fail_oldest(status_of(frame.refusal));
  } else if (qp_.attributes.rnr_retries == kEndlessRetries) {
    sleep(kEndlessRetryPause);
  } else if (rnr_failures_++ < qp_.attributes.rnr_retries) {
    sleep(rnr_delay(frame.immediate));
  } else {
    fail_oldest(IBV_WC_RNR_RETRY_EXC_ERR);
  }
}

// Goes back to the oldest request. What was sent after it is being discarded, so its memory, which the link
// may still be reading, is read before any later attempt can complete.
void Requester::sleep(Duration span) {
  next_ = qp_.send_queue.completed();
  offset_ = responses_due_ = 0;
  window_ = 1;
  sleeping_ = true;
  qp_.engine.qps.wake_at(Clock::now() + span, qp_.number, ++attempt_);
}

void Requester::on_receive_posted(std::uint8_t attempt) {
  if (!sleeping_ || static_cast<std::uint8_t>(attempt + 1) != attempt_) return;
  // An early retry is a free one.
  rnr_failures_ -= rnr_failures_ > 0 ? 1 : 0;
  sleeping_ = false;
  schedule();
}

void Requester::retry(std::uint8_t attempt) {
  if (!sleeping_ || attempt != attempt_) return;
  sleeping_ = scheduled_ = false;
  if (giving_up_) return give_up();
  on_posted();
}

// Hardware takes a whole time-out to miss a peer. Programs that send a little more than the peer stays for
// rely on that: they have polled what they wait for, and ended, before the error comes.
void Requester::give_up() {
  const bool unpolled = has_completions(qp_.handle->send_cq) || has_completions(qp_.handle->recv_cq);
  if (!unpolled || microseconds(waited_us_) >= kShortestPatience) return fail_oldest(IBV_WC_RETRY_EXC_ERR);
  giving_up_ = true;
  waited_us_ += kGiveUpPause.count();
  sleep(kGiveUpPause);
}

bool Requester::on_lost(const Channel& channel, int error, bool was_connected) {
  if (channel_ != &channel) return false;
  has_lost_a_link_ |= was_connected;
  const Duration waited = microseconds(waited_us_) + kUnansweredCall;
  const bool calls_again = !was_connected && error == ETIMEDOUT && waited < qp_.patience();
  const bool was_idle = is_idle();
  leave_channel();
  if (was_idle) return false;
  if (!qp_.is_reliable()) {
    finish_sent();
  } else if (calls_again) {
    waited_us_ = std::min<std::int64_t>(waited / 1us, std::numeric_limits<std::uint32_t>::max());
  } else if (error != ESTALE) {
    give_up();
    return true;
  }
  sleep({});
  return false;
}

}  // namespace weft::device

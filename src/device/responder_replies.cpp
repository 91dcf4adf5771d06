// What a responder says back: responses, acknowledgements and refusals, in the order of their requests.

#include "base/bytes.h"
#include "device/engine.h"
#include "device/queue_pair.h"
#include "device/responder.h"

namespace weft::device {

using transport::Frame;
using transport::Loan;
using transport::Op;
using transport::Refusal;

Frame Responder::reply(Op op, std::uint32_t message) const {
  return {.op = op,
          .attempt = attempt_,
          .to_qp = qp_.attributes.peer_qp,
          .from_qp = qp_.number,
          .message = message};
}

void Responder::schedule() {
  if (scheduled_) return;
  scheduled_ = true;
  channel_->schedule(qp_.number, Channel::Role::kResponder);
}

// Refuses the expected message, unless an earlier one turns out to have failed.
void Responder::refuse(Refusal refusal) {
  if (!commit_writes()) return;
  discarding_ = true;
  if (!failure_completed_) qp_.engine.inspector->on_refusing(qp_, expected_, refusal);
  if (!qp_.is_reliable()) return;
  refusal_ = refusal;
  schedule();
}

void Responder::on_fault(std::uint32_t message) {
  expected_ = message;
  discarding_ = starved_ = false;
  refuse(Refusal::kAccess);
}

void Responder::take_turn(Channel& channel) {
  if (channel_ != &channel || !scheduled_) return;
  scheduled_ = false;
  for (std::size_t sent = 0; !responses_.empty();) {
    if (sent >= Channel::kBytesPerTurn || !send_response(responses_.front(), sent)) return schedule();
  }
  if (refusal_ != Refusal::kNone) {
    if (!send_refusal()) schedule();
  } else if (owes_ack_) {
    owes_ack_ = !channel.send(reply(Op::kAck, expected_), {}, Loan::kNone);
    if (owes_ack_) schedule();
  }
}

// False if there was no room. A response also acknowledges every earlier message.
bool Responder::send_response(Response& response, std::size_t& sent) {
  Frame frame = reply(Op::kResponse, response.message);
  frame.total = response.size;
  frame.offset = response.sent;
  frame.length = std::min<std::uint32_t>(response.gap.stop(response.sent, response.size) - response.sent,
                                         transport::kLongestPayload);
  transport::Pieces payload;
  if (response.is_value) {
    payload.add(&response.address_or_value, frame.length);
  } else if (frame.length != 0) {
    const std::uint64_t address = response.address_or_value + response.sent;
    const Key* key = qp_.engine.keys.check(response.key, domain(response.xrc_queue), qp_.number, address,
                                           frame.length, IBV_ACCESS_REMOTE_READ);
    if (key == nullptr) {
      responses_.clear();
      on_fault(frame.message);
      return true;
    }
    payload.add(key->at(address), frame.length);
  }
  const std::optional<std::uint32_t> taken =
      channel_->send(frame, payload, response.is_value ? Loan::kNone : Loan::kMayFault);
  if (!taken) return false;
  sent += sizeof(frame) + *taken;
  response.sent = response.gap.skip(response.sent + *taken);
  if (response.sent < response.size) return true;
  // A value cannot be spoiled, so it acknowledges its own request too.
  owes_ack_ = !response.is_value || response.message + 1 != expected_;
  responses_.pop();
  return true;
}

bool Responder::send_refusal() {
  Frame frame = reply(Op::kNak, expected_);
  frame.refusal = refusal_;
  frame.immediate = qp_.attributes.rnr_timer;
  if (!channel_->send(frame, {}, Loan::kNone)) return false;
  const Refusal refusal = std::exchange(refusal_, Refusal::kNone);
  owes_ack_ = false;
  if (refusal == Refusal::kNoReceive && !starved_) channel_->queue(reply(Op::kReceivePosted, expected_));
  if (refusal == Refusal::kNoReceive || refusal == Refusal::kUnreadable) return true;
  if (!failure_completed_)
    qp_.raise(refusal == Refusal::kAccess ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
  qp_.fail();
  return true;
}

bool Responder::send_ack(Channel& channel) {
  if (channel_ != &channel) return true;
  if (owes_ack_ && !channel.send(reply(Op::kAck, acknowledged()), {}, Loan::kNone)) return false;
  owes_ack_ = listed_for_ack_ = false;
  return true;
}

// Held for a moment, since a program that posts one receive often posts more.
void Responder::tell_of_receive() {
  starved_ = false;
  if (refusal_ == Refusal::kNone) channel_->queue(reply(Op::kReceivePosted, expected_));
}

void Responder::leave_channel() {
  if (channel_ != nullptr) channel_->recall({.qp = qp_.number});
  channel_ = nullptr;
  responses_.clear();
  refusal_ = Refusal::kNone;
  discarding_ = scheduled_ = owes_ack_ = listed_for_ack_ = starved_ = false;
}

void Responder::on_lost(const Channel& channel) {
  if (channel_ != &channel) return;
  leave_channel();
  if (failure_completed_) qp_.fail();
}

void Responder::stop() {
  revoke_permits();
  if (channel_ == nullptr) return;
  commit_writes();
  if (owes_ack_) channel_->queue(reply(Op::kAck, acknowledged()));
  // The requester must not be left waiting for what will now never come.
  if (!responses_.empty() || refusal_ != Refusal::kNone) {
    Frame refusal = reply(Op::kNak, expected_);
    refusal.refusal = responses_.empty() ? refusal_ : Refusal::kNotReady;
    channel_->queue(refusal);
  }
  leave_channel();
}

void Responder::reset() {
  claimed_ = established_ = failure_completed_ = false;
  claim_.reset();
}

}  // namespace weft::device

// A responder's admitting of requests, and its one-sided operations. Receives are in responder_receives.cpp,
// and what it says back is in responder_replies.cpp.

#include "device/responder.h"

#include "base/bytes.h"
#include "device/atomics.h"
#include "device/engine.h"
#include "device/queue_pair.h"

namespace weft::device {
namespace {

using transport::Fault;
using transport::Frame;
using transport::Op;
using transport::Refusal;

// Below this, sharing a system call is worth one more copy.
constexpr std::uint32_t kSmallestPulledWrite = 4096;

}  // namespace

std::uint32_t Responder::receive(Channel& from, const Frame& frame, transport::Payload payload) {
  return admits(from, frame) ? carry_out(frame, payload) : frame.length;
}

bool Responder::admits(Channel& from, const Frame& frame) {
  const bool skips = frame.op == Op::kWrite && frame.has(Frame::kSkips) && from.direct_access() != nullptr;
  const bool starts = frame.has(Frame::kResume) && (frame.offset == 0 || skips);
  const bool reliable = !frame.has(Frame::kUnreliable);
  if (discarding_ && (reliable ? frame.attempt == attempt_ || refusal_ != Refusal::kNone : !starts))
    return false;
  const bool fits =
      reliable ? qp_.type() == IBV_QPT_RC || qp_.type() == IBV_QPT_XRC_RECV : qp_.type() == IBV_QPT_UC;
  const bool ready = fits && qp_.can_receive();
  if (ready && starts && (channel_ == &from || from.route().remote == qp_.route().remote)) {
    if (channel_ != &from) leave_channel();
    channel_ = &from;
    expected_ = frame.message;
    offset_ = 0;
    discarding_ = starved_ = false;
    responses_.clear();
  }
  if (!ready || channel_ != &from || discarding_ || frame.message != expected_ ||
      (skips ? frame.offset < offset_ : frame.offset != offset_)) {
    from.turn_away(frame);
    return false;
  }
  attempt_ = frame.attempt;
  offset_ = frame.offset;
  if (!established_) {
    established_ = true;
    if (qp_.state() == IBV_QPS_RTR) qp_.raise(IBV_EVENT_COMM_EST);
  }
  return true;
}

std::uint32_t Responder::carry_out(const Frame& frame, transport::Payload payload) {
  const bool streams = frame.op == Op::kSend || frame.op == Op::kWrite;
  const bool well_formed =
      frame.total <= kLongestMessage &&
      (streams ? frame.offset <= frame.total && frame.length <= frame.total - frame.offset
               : qp_.is_reliable() && responses_.size() < kMostOutstandingReads);
  if (!well_formed || (qp_.xrc_domain && shared_queue(frame.extra) == nullptr)) {
    refuse(Refusal::kInvalidRequest);
  } else if (frame.op == Op::kWrite) {
    return take_write(frame, payload);
  } else if (!commit_writes()) {
    return frame.length;
  } else if (frame.op == Op::kSend) {
    return take_send(frame, payload);
  } else if (frame.op == Op::kRead) {
    take_read(frame, payload.bytes);
  } else {
    take_atomic(frame, payload.bytes);
  }
  return frame.length;
}

// False if one of ours faulted.
bool Responder::commit_writes() {
  qp_.engine.writes->commit();
  return !discarding_;
}

Key* Responder::check_access(const Frame& frame, std::uint32_t right) {
  if ((qp_.attributes.access & right) == 0) {
    refuse(Refusal::kInvalidRequest);
    return nullptr;
  }
  Key* key =
      qp_.engine.keys.check(frame.key, domain(frame.extra), qp_.number, frame.address, frame.total, right);
  if (key == nullptr) {
    refuse(Refusal::kAccess);
  } else if (frame.has(Frame::kWantsPermit) && frame.offset == 0) {
    offer_permit(frame, *key);
  }
  return key;
}

void Responder::offer_permit(const Frame& frame, Key& key) {
  transport::DirectAccess* access = channel_->direct_access();
  if (access == nullptr || key.on_demand() || qp_.type() != IBV_QPT_RC) return;
  const auto offer = access->offer({key.at(key.start), key.size}, {key.at(frame.address), frame.total});
  // A small request costs a system call, which is what copying a page does.
  if (!offer) return qp_.engine.page_policy.note_traffic(key.region, std::max(frame.total, 4096U));
  const std::byte* wanted = key.at(frame.address);
  const std::uint64_t overlap =
      std::min(offer->first + offer->ticket.size, wanted + frame.total) - std::max(offer->first, wanted);
  if (overlap < std::min<std::uint64_t>(frame.total, Permit::kSmallestPart)) return;
  const Grant grant{offer->ticket, key.start, key.size};
  key.permitted = gave_permit_ = true;
  Frame permit = reply(Op::kPermit, frame.message);
  permit.length = sizeof(grant);
  permit.key = frame.key;
  permit.address = key.start + (offer->first - key.at(key.start));
  permit.immediate = key.rights & qp_.attributes.access & kRemoteRights;
  const iovec payload = transport::piece_of(bytes_of(grant));
  channel_->queue(permit, {&payload, 1});
}

void Responder::revoke_permits() {
  if (gave_permit_) qp_.engine.revoke_permits();
  gave_permit_ = false;
}

std::uint32_t Responder::take_write(const Frame& frame, transport::Payload payload) {
  const bool notifies = frame.has(Frame::kImmediate);
  const Key* key = frame.total == 0 ? nullptr : check_access(frame, IBV_ACCESS_REMOTE_WRITE);
  if (discarding_) return frame.length;
  ReceiveRequest* receive = notifies ? find_receive(frame) : nullptr;
  if (notifies && receive == nullptr) return refuse_for_want_of_receive(frame);

  std::uint32_t placed = frame.length;
  if (placed != 0) {
    WriteBatch& batch = *qp_.engine.writes;
    const iovec target{key->at(frame.address + frame.offset), frame.length};
    const bool pulls =
        payload.puller != nullptr && (payload.bytes == nullptr || placed >= kSmallestPulledWrite);
    if (pulls) {
      if (!commit_writes()) return frame.length;
      const transport::Pulled pulled = payload.puller->pull({&target, 1}, true);
      if (pulled.fault != Fault::kNone)
        refuse(pulled.fault == Fault::kTarget ? Refusal::kAccess : Refusal::kUnreadable);
      placed = pulled.bytes;
    }
    for (std::uint32_t done = 0; !pulls && done < placed;) {
      const std::uint32_t size = std::min<std::uint32_t>(placed - done, WriteBatch::kLargestWrite);
      if (!batch.has_room(size) && !commit_writes()) break;
      batch.add(*this, expected_, transport::start_of(target) + done, payload.bytes + done, size);
      done += size;
    }
    if (discarding_) return frame.length;
  }
  if ((offset_ += placed) < frame.total) {
    if (notifies) claim_receive(frame, *receive);
    return placed;
  }
  if (notifies && !commit_writes()) return frame.length;
  if (notifies) complete_receive(frame, IBV_WC_SUCCESS);
  finish_message();
  return placed;
}

void Responder::take_read(const Frame& frame, const std::byte* payload) {
  const Gap gap = payload != nullptr && frame.length == sizeof(Gap) ? load_bytes<Gap>(payload) : Gap{};
  if (gap.start > gap.end || gap.end > frame.total) return refuse(Refusal::kInvalidRequest);
  if (frame.total != 0 && check_access(frame, IBV_ACCESS_REMOTE_READ) == nullptr) return;
  responses_.push({frame.address, expected_, frame.key, frame.total, gap.skip(0), frame.extra, gap, false});
  finish_message();
  schedule();
}

void Responder::take_atomic(const Frame& frame, const std::byte* operands) {
  const bool stores = frame.op == Op::kAtomicWrite;
  const std::size_t operand_bytes = stores ? sizeof(std::uint64_t) : sizeof(SendRequest::Operands);
  if (operands == nullptr || frame.length != operand_bytes || frame.total != sizeof(std::uint64_t) ||
      !is_aligned_word(frame.address, nullptr)) {
    return refuse(Refusal::kInvalidRequest);
  }
  const Key* key = check_access(frame, stores ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_ATOMIC);
  if (key == nullptr) return;
  std::byte* word = key->at(frame.address);
  if (!is_aligned_word(frame.address, word)) return refuse(Refusal::kInvalidRequest);
  if (!is_word_writable(word)) return refuse(Refusal::kAccess);
  if (stores) {
    word_at(word).store(load_bytes<std::uint64_t>(operands));
  } else {
    const std::uint64_t old =
        apply_atomic(word, frame.op == Op::kCompareSwap, load_bytes<SendRequest::Operands>(operands));
    responses_.push({.address_or_value = old, .message = expected_, .size = sizeof(old), .is_value = true});
    schedule();
  }
  finish_message();
}

void Responder::finish_message() {
  ++expected_;
  offset_ = 0;
  if (!qp_.is_reliable()) return;
  owes_ack_ = true;
  if (!listed_for_ack_) channel_->owe_ack(qp_.number);
  listed_for_ack_ = true;
}

}  // namespace weft::device

// A channel's traffic. Its health and its end are in channel_health.cpp.

#include "device/channel.h"

#include "base/bytes.h"
#include "device/datagrams.h"
#include "device/engine.h"
#include "device/queue_pair.h"
#include "device/stats.h"

namespace weft::device {
namespace {

using namespace std::chrono_literals;
using transport::Frame;
using transport::Loan;
using transport::Op;

// A request and the flag or send that follows it are not yet a stream.
constexpr std::uint32_t kPostsSentAtOnce = 2;
constexpr std::uint32_t kPostsOfAStream = 8;
// Large, because a socket's pages are slow to reuse while the reader's core still has them cached.
constexpr std::size_t kWorthFlushing = 960 * 1024;
constexpr std::size_t kBulkInput = 128 * 1024;
// A peer that sends more than this at a time is streaming, and its acknowledgements must not wait.
constexpr std::uint32_t kMostFramesOfAQuestion = 4;
constexpr std::size_t kMostBytesOfAQuestion = 32 * 1024;
constexpr std::size_t kMostDirectBytesInARun = 4 << 20;
constexpr std::size_t kMostUnreliableBacklog = 1 << 20;
constexpr std::size_t kMostBacklog = 64 << 20;
constexpr Duration kLongestPause = 100ms;

bool is_request(Op op) { return op >= Op::kSend && op <= Op::kAtomicWrite; }

}  // namespace

Channel::Channel(Engine& engine, const transport::Route& route, PeerId id)
    : engine_(engine),
      route_(route),
      id_(id),
      health_alarm_(engine.reactor, [this] { check_health(); }),
      pause_alarm_(engine.reactor, [this] {
        resume();
        pause_spent_ = true;
        engine_.channels.note_pause();
      }) {}

void Channel::on_connected(std::unique_ptr<transport::Link> link) {
  link_ = std::move(link);
  direct_access_ = link_->direct_access();
  gathers_ = link_->gathers();
  const auto kind = static_cast<std::size_t>(link_->kind());
  bytes_sent_ = &process_stats().bytes_sent[kind];
  bytes_received_ = &process_stats().bytes_received[kind];
  engine_.inspector->on_connected(*this);
  on_room();
}

void Channel::on_room() {
  blocked_ = stuck_ = false;
  had_room_ = true;
  transmit();
}

std::uint32_t Channel::receive(const Frame& frame, transport::Payload payload) {
  const std::uint32_t done = tap ? tap->receive(frame, payload) : dispatch(frame, payload);
  if (done == kPause) return done;
  *bytes_received_ += done;
  total_received += done;
  input_bytes_ += done;
  ++input_frames_;
  return done;
}

std::uint32_t Channel::dispatch(const Frame& frame, transport::Payload payload) {
  if (frame.op == Op::kDatagram) return receive_datagram(engine_, *this, frame, payload);
  if (frame.op == Op::kControl) {
    require(payload.bytes != nullptr && frame.length <= ControlPlane::kLongestMessage, EPROTO,
            "it sent an impossible message");
    engine_.writes->commit();
    engine_.control.on_message(id_, {payload.bytes, frame.length});
    return frame.length;
  }
  QueuePair* qp = engine_.qps.find(frame.to_qp);
  const bool from_its_peer = qp != nullptr && qp->attributes.peer_qp == frame.from_qp;
  const bool replies = from_its_peer && qp->requester.channel() == this;
  if (is_request(frame.op)) {
    if (replies && frame.has(Frame::kCarriesAck)) qp->requester.on_ack(frame.extra);
    if (from_its_peer) return qp->responder.receive(*this, frame, payload);
    turn_away(frame);
  } else if (replies && frame.op == Op::kResponse) {
    return qp->requester.on_response(frame, payload);
  } else if (frame.op == Op::kNote) {
    require(backlog_bytes_ < kMostBacklog, EPROTO, "it sends notes and reads no answer");
    engine_.inspector->on_note(*this, frame, payload.bytes);
  } else if (replies) {
    dispatch_reply(*qp, frame, payload.bytes);
  }
  return frame.length;
}

void Channel::dispatch_reply(QueuePair& qp, const Frame& frame, const std::byte* payload) {
  if (frame.op == Op::kAck) qp.requester.on_ack(frame.message);
  if (frame.op == Op::kNak) qp.requester.on_refusal(frame);
  if (frame.op == Op::kReceivePosted) qp.requester.on_receive_posted(frame.attempt);
  if (frame.op == Op::kPermit && direct_access_ != nullptr && payload != nullptr &&
      frame.length == sizeof(Grant)) {
    permits_.add(*direct_access_, frame, load_bytes<Grant>(payload));
  }
}

void Channel::end_of_input() {
  engine_.writes->commit();
  // A program that answered the last message will probably answer this one, and so carry its acknowledgement.
  const bool question = input_frames_ <= kMostFramesOfAQuestion && input_bytes_ <= kMostBytesOfAQuestion;
  const bool awaits_answer = answered_ && question && engine_.reactor.program_is_active();
  if (input_bytes_ >= kBulkInput) engine_.reactor.note_bulk_input();
  input_frames_ = input_bytes_ = 0;
  end_burst();
  if (!acks_.empty()) answered_ = false;
  if (!ready_.empty() || !backlog_.empty()) give_turns();
  if (awaits_answer && unflushed_ == 0) {
    if (!acks_.empty()) engine_.channels.hold(*this);
  } else {
    send_acks();
    flush();
  }
  engine_.control.flush();
}

void Channel::after_post() {
  if (!ready_.empty()) give_turns();
  after_datagram();
}

void Channel::after_datagram() {
  answered_ = true;
  if (unflushed_ == 0) return;
  const bool streaming = ++burst_ > kPostsSentAtOnce || last_burst_ >= kPostsOfAStream;
  if (gathers_ && streaming && !std::exchange(ends_run_, false) && unflushed_ < kWorthFlushing)
    return engine_.channels.hold(*this);
  if (unflushed_ >= kWorthFlushing) engine_.reactor.note_stream();
  if (gathers_) send_acks();
  flush();
}

bool Channel::transmit() {
  end_burst();
  give_turns();
  send_acks();
  unflushed_ = 0;
  return (!link_ || link_->flush()) && backlog_.empty() && acks_.empty() && !(tap && tap->is_sending());
}

void Channel::flush() {
  if (std::exchange(unflushed_, 0) != 0) link_->flush();
}

void Channel::give_turns() {
  if (!backlog_.empty()) send_backlog();
  for (direct_bytes_ = 0; !blocked_ && !ready_.empty();) {
    // No link runs out of room for copies that we make ourselves, so they need a bound of their own.
    if (direct_bytes_ > kMostDirectBytesInARun) return engine_.channels.hold(*this);
    const std::uint32_t entry = ready_.front();
    ready_.pop();
    const auto responder_bit = static_cast<std::uint32_t>(Role::kResponder);
    QueuePair* qp = engine_.qps.find(entry & ~responder_bit);
    if (qp != nullptr && (entry & responder_bit) != 0) qp->responder.take_turn(*this);
    if (qp != nullptr && (entry & responder_bit) == 0) qp->requester.take_turn(*this);
  }
}

void Channel::send_acks() {
  for (; !acks_.empty(); acks_.pop()) {
    QueuePair* qp = engine_.qps.find(acks_.front());
    if (qp != nullptr && !qp->responder.send_ack(*this)) return;
  }
}

bool Channel::send_backlog() {
  while (!blocked_ && !backlog_.empty()) {
    Queued& first = backlog_.front();
    const iovec rest = transport::piece_of(std::span(first.payload).last(first.frame.length));
    const std::optional<std::uint32_t> taken =
        send_now(first.frame, {&rest, rest.iov_len == 0 ? 0U : 1U}, Loan::kNone);
    if (!taken) break;
    first.frame.advance(*taken);
    if (first.frame.length != 0) continue;
    backlog_bytes_ -= sizeof(Queued) + first.payload.size();
    backlog_.pop_front();
  }
  return backlog_.empty();
}

std::optional<std::uint32_t> Channel::send_unreliably(const Frame& frame, std::span<const iovec> payload) {
  if (!link_ && backlog_bytes_ < kMostUnreliableBacklog) {
    queue(frame, payload);
    return frame.length;
  }
  const std::optional<std::uint32_t> taken = send(frame, payload, Loan::kNone);
  if (!used_) note_use();
  return !taken && stuck_ ? frame.length : taken;
}

void Channel::queue(const Frame& frame, std::span<const iovec> payload) {
  Queued& queued = backlog_.emplace_back(Queued{frame, std::vector<std::byte>(frame.length)});
  transport::gather(queued.payload.data(), payload, frame.length);
  backlog_bytes_ += sizeof(Queued) + frame.length;
  engine_.channels.hold(*this);
}

void Channel::queue_control(std::span<const std::byte> message) {
  const iovec piece = transport::piece_of(message);
  queue({.op = Op::kControl, .length = static_cast<std::uint32_t>(message.size())}, {&piece, 1});
  control_awaited_until_ = Clock::now() + 12s;
}

void Channel::turn_away(const Frame& request) {
  if (request.has(Frame::kUnreliable)) return;
  require(backlog_bytes_ < kMostBacklog, EPROTO, "it sends requests and reads no answer");
  const Frame refusal{.op = Op::kNak,
                      .refusal = transport::Refusal::kNotReady,
                      .attempt = request.attempt,
                      .to_qp = request.from_qp,
                      .from_qp = request.to_qp};
  const bool repeats =
      !backlog_.empty() && std::ranges::equal(bytes_of(backlog_.back().frame), bytes_of(refusal));
  if (!repeats) queue(refusal);
}

void Channel::count_served() {
  if (direct_access_ == nullptr) return;
  const transport::DirectAccess::Traffic traffic = direct_access_->take_traffic();
  *bytes_sent_ += traffic.sent;
  *bytes_received_ += traffic.received;
  total_sent += traffic.sent;
  total_received += traffic.received;
}

bool Channel::pause() {
  if (pause_spent_) return false;
  paused_ = true;
  if (pause_alarm_.deadline() == kNever) pause_alarm_.set(Clock::now() + kLongestPause);
  engine_.channels.note_pause();
  return true;
}

void Channel::resume() {
  pause_spent_ = false;
  if (!std::exchange(paused_, false)) return;
  pause_alarm_.set(kNever);
  link_->resume();
}

}  // namespace weft::device

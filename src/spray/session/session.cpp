#include "spray/session/session.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/bytes.h"

namespace weft::spray {
namespace {

constexpr std::size_t kMostUnsentBytes = 512 * 1024;
constexpr std::size_t kLeastRoom = 32 * 1024;
// Beyond what a sender can reach. Checked first, so that a forger cannot make us derive key after key.
constexpr std::uint64_t kLongestJump = 16 * kNumberSpan;
// Copying so few bytes is cheaper than another part for the kernel to gather.
constexpr std::size_t kCopiedBytes = 512;

}  // namespace

const Profile& host_profile() {
  static constexpr Profile kProfile{.round_trip = kMillisecond,
                                    .noise = 2 * kMillisecond,
                                    .ack_delay = 500 * kMicrosecond,
                                    .ack_every_bytes = 240 * 1024,
                                    .stream_window_bytes = 16 << 20};
  return kProfile;
}

Session::Awake::Awake(const Session& session, const Profile& sized)
    : profile(sized),
      sender(profile, session.commons_.make_control(profile), session.paths_,
             session.outgoing_.session[0] + session.sent_.number, session.commons_.counters),
      receiver(profile, &session.commons_.credits) {
  sender.resume(session.sent_);
  receiver.resume(session.received_);
}

Session::Session(Commons& commons, const Terms& terms, const Profile& profile, std::uint16_t ports_per_rail,
                 std::size_t datagram_bytes)
    : commons_(commons),
      profile_(profile),
      outgoing_(terms.outgoing),
      peer_connection_(terms.peer_connection),
      paths_{static_cast<std::uint16_t>(terms.rails.size()), ports_per_rail},
      protection_(terms.protection) {
  set_datagram_bytes(datagram_bytes);
}

Session::~Session() {
  commons_.ciphers.forget(outgoing_);
  commons_.ciphers.forget(incoming());
}

Session::Awake& Session::wake() {
  Profile sized = profile_;
  sized.packet_bytes = static_cast<std::uint32_t>(datagram_bytes_ - overhead_bytes());
  return *(awake_ = std::make_unique<Awake>(*this, sized));
}

void Session::set_datagram_bytes(std::size_t bytes) {
  datagram_bytes_ = static_cast<std::uint16_t>(std::clamp(bytes, kSmallestDatagram, Burst::kMostBytes));
  if (awake_) awake_->profile.packet_bytes = static_cast<std::uint32_t>(datagram_bytes_ - overhead_bytes());
}

std::size_t Session::room() const {
  const auto left = [](std::uint64_t most, std::uint64_t used) { return most - std::min(most, used); };
  const std::size_t bytes =
      std::min(left(kMostUnsentBytes, unsent_bytes()),
               left(profile_.stream_window_bytes - MessageHeader::kLongestEncoding, outbox_.size()));
  return bytes < kLeastRoom ? 0 : bytes;
}

void Session::commit(MessageHeader header) {
  outbox_.commit(stamp(header));
  awake_->sender.extend(outbox_.end() - awake_->sender.end());
}

void Session::lend(MessageHeader header, std::span<const Bytes> payload, std::uint32_t lender) {
  outbox_.lend(stamp(header), payload, lender);
  awake_->sender.extend(outbox_.end() - awake_->sender.end());
}

const MessageHeader* Session::next_message(Time now) {
  const MessageHeader* header = inbox_.current();
  if (header == nullptr || outbox_.size() == 0) return header;
  awake_->sender.on_complete(now, widen(header->complete, awake_->sender.complete()).value_or(0));
  outbox_.forget_before(awake_->sender.complete());
  return header;
}

Session::Outcome Session::on_datagram(Time now, std::span<std::byte> datagram, bool marked,
                                      const Keeper& keeper) {
  if (datagram.size() < sizeof(PacketHeader)) return Outcome::kDropped;
  const auto header = load_bytes<PacketHeader>(datagram.data());
  const SeenNumbers& seen = awake().receiver.seen();
  const std::optional<std::uint64_t> number = widen(header.number, seen.end());
  if (!number || *number > seen.end() + kLongestJump || seen.contains(*number)) return Outcome::kDropped;
  if (header.path >= awake_->sender.paths().space().size()) return Outcome::kDropped;
  if (datagram.size() < header.length) {
    make_way_for(now, *number);
    awake_->receiver.on_trimmed(now, {.number = *number, .path = header.path});
    awake_->ack_at = now;
    return Outcome::kDropped;
  }
  if (datagram.size() != header.length || datagram.size() < overhead_bytes()) return Outcome::kDropped;
  if (protection_ != Protection::kTrusted &&
      !commons_.ciphers.open(incoming(), *number, protection_, datagram)) {
    return Outcome::kDropped;
  }

  awake_->rest_at = now + kRestAfter;
  Bytes body = datagram.subspan(sizeof(PacketHeader), datagram.size() - overhead_bytes());
  if (header.has(PacketHeader::kHasAck)) {
    const std::optional<Ack> ack = read_ack(body, awake_->sender.next_number(), awake_->sender.complete());
    if (!ack || !awake_->sender.on_ack(now, *ack)) return Outcome::kBroken;
    outbox_.forget_before(awake_->sender.complete());
  }
  if (header.has(PacketHeader::kPing)) ping_came_by_ = header.path;
  if (!body.empty()) return on_segment(now, header, *number, body, marked, keeper);
  awake_->receiver.on_control(*number);
  return header.has(PacketHeader::kClose) ? Outcome::kClosed : Outcome::kAccepted;
}

void Session::make_way_for(Time now, std::uint64_t number) {
  if (!awake_->receiver.must_ack_before(number)) return;
  awake_->full_acks.push_back(awake_->receiver.take_ack(now));
}

Session::Outcome Session::on_segment(Time now, const PacketHeader& header, std::uint64_t number, Bytes bytes,
                                     bool marked, const Keeper& keeper) {
  const std::uint64_t complete = awake_->receiver.complete();
  const std::optional<std::uint64_t> offset = widen(header.offset, complete);
  if (!offset) return Outcome::kBroken;
  const Segment segment{.number = number,
                        .offset = *offset,
                        .size = static_cast<std::uint16_t>(bytes.size()),
                        .path = header.path,
                        .ask = static_cast<Ask>(header.flags & PacketHeader::kAskBits),
                        .backlog = header.has(PacketHeader::kBacklog)};
  if (segment.end() > complete + profile_.stream_window_bytes) return Outcome::kBroken;
  // The reader has paused. The sender takes this for loss, and slows down.
  if (segment.end() > inbox_.consumed() + profile_.stream_window_bytes) return Outcome::kAccepted;

  make_way_for(now, number);
  const bool opens_gap = number > awake_->receiver.seen().end() && segment.offset > complete;
  // Kept before it is noted, so that running out of memory is only a loss.
  if (awake_->receiver.lacks(segment)) inbox_.add(segment.offset, bytes, keeper);
  awake_->receiver.on_segment(now, segment, marked);
  const bool closes_gap = awake_->receiver.complete() > std::max(segment.end(), complete);
  const bool urgent = opens_gap || closes_gap || awake_->receiver.urgency() == Receiver::Urgency::kNow;
  awake_->ack_at = std::min(awake_->ack_at, urgent ? now : now + profile_.ack_delay);
  return Outcome::kAccepted;
}

std::optional<Ack> Session::take_ack(Time now) {
  if (!awake_->full_acks.empty()) {
    const Ack ack = awake_->full_acks.front();
    awake_->full_acks.erase(awake_->full_acks.begin());
    return ack;
  }
  awake_->ack_at = kNever;
  if (awake_->receiver.urgency() == Receiver::Urgency::kNone) return std::nullopt;
  return awake_->receiver.take_ack(now);
}

// A window must be cut in enough bursts to keep every path busy.
std::size_t Session::burst_limit(const Burst& burst) const {
  constexpr double kBurstsPerWindow = 8;
  const std::size_t most = std::min(Burst::kMostBytes / datagram_bytes(), burst.most_datagrams());
  if (awake_->sender.paths().space().size() == 1) return most;
  const auto share = static_cast<std::size_t>(awake_->sender.window_bytes() / kBurstsPerWindow /
                                              awake_->profile.packet_bytes);
  return std::clamp<std::size_t>(share, 1, most);
}

bool Session::transmit(Time now, Burst& burst) {
  if (!awake_ && flags_due_ == 0) return false;
  const bool has_data = awake().sender.ready(now) && awake_->full_acks.empty();
  if (!has_data && awake_->full_acks.empty() && now < awake_->ack_at && flags_due_ == 0 && !ping_came_by_)
    return false;
  awake_->rest_at = now + kRestAfter;

  std::array<std::byte, kLongestAckBytes> encoded;
  const std::optional<Ack> ack = take_ack(now);
  Bytes ack_bytes(encoded.data(), ack ? write_ack(*ack, encoded.data()) : 0);
  const std::optional<Path> way_back = std::exchange(ping_came_by_, std::nullopt);
  if (!has_data) {
    const Path path = ack ? ack->path : way_back ? *way_back : awake_->sender.paths().choose(now);
    burst.start(path, datagram_bytes());
    write_packet(burst, {.number = awake_->sender.take_number(), .path = path}, ack_bytes);
    return true;
  }

  burst.start(awake_->sender.paths().choose(now), datagram_bytes());
  const std::size_t limit = burst_limit(burst);
  for (std::size_t count = 0;
       count < limit && burst.size() == count * datagram_bytes() && awake_->sender.ready(now); ++count) {
    const auto most_bytes = static_cast<std::uint32_t>(awake_->profile.packet_bytes - ack_bytes.size());
    write_packet(burst, awake_->sender.send(now, burst.path(), most_bytes, count == 0),
                 std::exchange(ack_bytes, {}));
  }
  return true;
}

void Session::write_packet(Burst& burst, const Segment& segment, Bytes ack) {
  const unsigned flags = static_cast<unsigned>(segment.ask) | (segment.backlog ? PacketHeader::kBacklog : 0) |
                         (ack.empty() ? 0 : PacketHeader::kHasAck) |
                         (segment.size == 0 ? std::exchange(flags_due_, 0) : 0);
  const PacketHeader header{
      .flags = static_cast<std::uint8_t>(flags),
      .path = segment.path,
      .length = static_cast<std::uint16_t>(overhead_bytes() + ack.size() + segment.size),
      .connection = peer_connection_,
      .number = static_cast<std::uint32_t>(segment.number),
      .offset = static_cast<std::uint32_t>(segment.offset)};
  // A tag must be made from a copy, for a program may change what it has lent.
  const bool sealed = protection_ != Protection::kTrusted;
  const auto add = [&](Bytes part) {
    if (!sealed && part.size() > kCopiedBytes) return burst.add(part);
    copy_bytes(burst.extend(part.size()), part.data(), part.size());
  };
  std::byte* start = burst.extend(sizeof(header));
  std::memcpy(start, &header, sizeof(header));
  add(ack);
  outbox_.visit({segment.offset, segment.end()}, add);
  if (!sealed) return;
  burst.extend(kTagBytes);
  commons_.ciphers.seal(outgoing_, segment.number, protection_, {start, header.length});
}

Time Session::deadline() const {
  return awake_ ? std::min({awake_->sender.deadline(), awake_->ack_at, awake_->rest_at}) : kNever;
}

void Session::on_timer(Time now) {
  if (!awake_) return;
  awake_->sender.on_timer(now);
  if (now >= awake_->rest_at) rest();
}

void Session::rest() {
  awake_->rest_at = kNever;
  awake_->receiver.rest();
  outbox_.rest();
  inbox_.rest();
  if (!awake_->sender.is_idle() || !awake_->receiver.is_idle() || !awake_->full_acks.empty() || ping_came_by_)
    return;
  sent_ = awake_->sender.bookmark();
  received_ = awake_->receiver.bookmark();
  awake_.reset();
}

}  // namespace weft::spray

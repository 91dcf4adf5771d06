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

Profile host_profile() {
  return {.round_trip = kMillisecond,
          .noise = 2 * kMillisecond,
          .ack_delay = 500 * kMicrosecond,
          .ack_every_bytes = 240 * 1024,
          .stream_window_bytes = 16 << 20};
}

Session::Session(Commons& commons, const Terms& terms, const Profile& profile, std::uint16_t ports_per_rail,
                 std::size_t datagram_bytes)
    : commons_(commons),
      profile_([&] {
        Profile sized = profile;
        sized.packet_bytes = static_cast<std::uint32_t>(datagram_bytes);
        return sized;
      }()),
      sender_(profile_, commons.make_control(profile_),
              {static_cast<std::uint16_t>(terms.rails.size()), ports_per_rail}, terms.outgoing.session[0],
              commons.counters),
      receiver_(profile_, &commons.credits),
      outgoing_(terms.outgoing),
      peer_connection_(terms.peer_connection),
      protection_(terms.protection) {
  set_datagram_bytes(datagram_bytes);
}

Session::~Session() {
  commons_.ciphers.forget(outgoing_);
  commons_.ciphers.forget(incoming());
}

void Session::set_datagram_bytes(std::size_t bytes) {
  profile_.packet_bytes =
      static_cast<std::uint32_t>(std::clamp(bytes, kSmallestDatagram, Burst::kMostBytes) - overhead_bytes());
}

std::size_t Session::room() const {
  const auto left = [](std::uint64_t most, std::uint64_t used) { return most - std::min(most, used); };
  const std::size_t bytes =
      std::min(left(kMostUnsentBytes, sender_.unsent_bytes()),
               left(profile_.stream_window_bytes - MessageHeader::kLongestEncoding, outbox_.size()));
  return bytes < kLeastRoom ? 0 : bytes;
}

void Session::commit(MessageHeader header) {
  outbox_.commit(stamp(header));
  sender_.extend(outbox_.end() - sender_.end());
}

void Session::lend(MessageHeader header, std::span<const Bytes> payload, std::uint32_t lender) {
  outbox_.lend(stamp(header), payload, lender);
  sender_.extend(outbox_.end() - sender_.end());
}

const MessageHeader* Session::next_message(Time now) {
  const MessageHeader* header = inbox_.current();
  if (header == nullptr || outbox_.size() == 0) return header;
  sender_.on_complete(now, widen(header->complete, sender_.complete()).value_or(0));
  outbox_.forget_before(sender_.complete());
  return header;
}

Session::Outcome Session::on_datagram(Time now, std::span<std::byte> datagram, bool marked,
                                      const Keeper& keeper) {
  if (datagram.size() < sizeof(PacketHeader)) return Outcome::kDropped;
  const auto header = load_bytes<PacketHeader>(datagram.data());
  const SeenNumbers& seen = receiver_.seen();
  const std::optional<std::uint64_t> number = widen(header.number, seen.end());
  if (!number || *number > seen.end() + kLongestJump || seen.contains(*number)) return Outcome::kDropped;
  if (header.path >= sender_.paths().space().size()) return Outcome::kDropped;
  if (datagram.size() < header.length) {
    make_way_for(now, *number);
    receiver_.on_trimmed(now, {.number = *number, .path = header.path});
    ack_at_ = now;
    return Outcome::kDropped;
  }
  if (datagram.size() != header.length || datagram.size() < overhead_bytes()) return Outcome::kDropped;
  if (protection_ != Protection::kTrusted &&
      !commons_.ciphers.open(incoming(), *number, protection_, datagram)) {
    return Outcome::kDropped;
  }

  rest_at_ = now + kRestAfter;
  Bytes body = datagram.subspan(sizeof(PacketHeader), datagram.size() - overhead_bytes());
  if (header.has(PacketHeader::kHasAck)) {
    const std::optional<Ack> ack = read_ack(body, sender_.next_number(), sender_.complete());
    if (!ack || !sender_.on_ack(now, *ack)) return Outcome::kBroken;
    outbox_.forget_before(sender_.complete());
  }
  if (header.has(PacketHeader::kPing)) ping_came_by_ = header.path;
  if (!body.empty()) return on_segment(now, header, *number, body, marked, keeper);
  receiver_.on_control(*number);
  return header.has(PacketHeader::kClose) ? Outcome::kClosed : Outcome::kAccepted;
}

void Session::make_way_for(Time now, std::uint64_t number) {
  if (!receiver_.must_ack_before(number)) return;
  full_acks_.push_back(receiver_.take_ack(now));
}

Session::Outcome Session::on_segment(Time now, const PacketHeader& header, std::uint64_t number, Bytes bytes,
                                     bool marked, const Keeper& keeper) {
  const std::uint64_t complete = receiver_.complete();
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
  const bool opens_gap = number > receiver_.seen().end() && segment.offset > complete;
  // Kept before it is noted, so that running out of memory is only a loss.
  if (receiver_.lacks(segment)) inbox_.add(segment.offset, bytes, keeper);
  receiver_.on_segment(now, segment, marked);
  const bool closes_gap = receiver_.complete() > std::max(segment.end(), complete);
  const bool urgent = opens_gap || closes_gap || receiver_.urgency() == Receiver::Urgency::kNow;
  ack_at_ = std::min(ack_at_, urgent ? now : now + profile_.ack_delay);
  return Outcome::kAccepted;
}

std::optional<Ack> Session::take_ack(Time now) {
  if (!full_acks_.empty()) {
    const Ack ack = full_acks_.front();
    full_acks_.erase(full_acks_.begin());
    return ack;
  }
  ack_at_ = kNever;
  if (receiver_.urgency() == Receiver::Urgency::kNone) return std::nullopt;
  return receiver_.take_ack(now);
}

// A window must be cut in enough bursts to keep every path busy.
std::size_t Session::burst_limit(const Burst& burst) const {
  constexpr double kBurstsPerWindow = 16;
  const std::size_t most = std::min(Burst::kMostBytes / datagram_bytes(), burst.most_datagrams());
  if (sender_.paths().space().size() == 1) return most;
  const auto share =
      static_cast<std::size_t>(sender_.window_bytes() / kBurstsPerWindow / profile_.packet_bytes);
  return std::clamp<std::size_t>(share, 1, most);
}

bool Session::transmit(Time now, Burst& burst) {
  const bool has_data = sender_.ready(now) && full_acks_.empty();
  if (!has_data && full_acks_.empty() && now < ack_at_ && flags_due_ == 0 && !ping_came_by_) return false;
  rest_at_ = now + kRestAfter;

  std::array<std::byte, kLongestAckBytes> encoded;
  const std::optional<Ack> ack = take_ack(now);
  Bytes ack_bytes(encoded.data(), ack ? write_ack(*ack, encoded.data()) : 0);
  const std::optional<Path> way_back = std::exchange(ping_came_by_, std::nullopt);
  if (!has_data) {
    const Path path = ack ? ack->path : way_back ? *way_back : sender_.paths().choose(now);
    burst.start(path, datagram_bytes());
    write_packet(burst, {.number = sender_.take_number(), .path = path}, ack_bytes);
    return true;
  }

  burst.start(sender_.paths().choose(now), datagram_bytes());
  const std::size_t limit = burst_limit(burst);
  for (std::size_t count = 0; count < limit && burst.size() == count * datagram_bytes() && sender_.ready(now);
       ++count) {
    const auto most_bytes = static_cast<std::uint32_t>(profile_.packet_bytes - ack_bytes.size());
    write_packet(burst, sender_.send(now, burst.path(), most_bytes, count == 0),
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

void Session::on_timer(Time now) {
  sender_.on_timer(now);
  if (now < rest_at_) return;
  rest_at_ = kNever;
  sender_.rest();
  receiver_.rest();
  outbox_.rest();
  inbox_.rest();
  full_acks_.shrink_to_fit();
}

}  // namespace weft::spray

#include "spray/session/wire.h"

#include <algorithm>
#include <cstring>

#include "base/bytes.h"

namespace weft::spray {
namespace {

struct AckBlock {
  enum Flag : std::uint8_t { kDuplicate = 1, kMarksFollow = 2, kTrimsFollow = 4 };

  std::uint32_t complete;
  std::uint32_t top;
  std::uint64_t arrived;
  std::uint32_t credit_bytes;
  std::uint16_t held_us;
  std::uint8_t latest;
  std::uint8_t flags;
};
static_assert(sizeof(AckBlock) == kShortestAckBytes);

template <WireValue Value>
bool take_value(Bytes& bytes, Value& value) {
  if (bytes.size() < sizeof(Value)) return false;
  value = load_bytes<Value>(bytes.data());
  bytes = bytes.subspan(sizeof(Value));
  return true;
}

}  // namespace

std::size_t write_ack(const Ack& ack, std::byte* out) {
  const AckBlock block{
      .complete = static_cast<std::uint32_t>(ack.complete),
      .top = static_cast<std::uint32_t>(ack.top),
      .arrived = ack.arrived,
      .credit_bytes = ack.credit_bytes,
      .held_us = static_cast<std::uint16_t>(std::min<Time>(ack.held_ns / kMicrosecond, UINT16_MAX)),
      .latest = ack.latest,
      .flags = static_cast<std::uint8_t>((ack.duplicate ? AckBlock::kDuplicate : 0) |
                                         (ack.marked != 0 ? AckBlock::kMarksFollow : 0) |
                                         (ack.trimmed != 0 ? AckBlock::kTrimsFollow : 0))};
  std::memcpy(out, &block, sizeof(block));
  std::size_t size = sizeof(block);
  for (const std::uint64_t map : {ack.marked, ack.trimmed}) {
    if (map == 0) continue;
    std::memcpy(out + size, &map, sizeof(map));
    size += sizeof(map);
  }
  return size;
}

std::optional<Ack> read_ack(Bytes& body, std::uint64_t near_number, std::uint64_t near_offset) {
  AckBlock block{};
  if (!take_value(body, block)) return std::nullopt;
  const auto complete = widen(block.complete, near_offset);
  const auto top = widen(block.top, near_number);
  if (!complete || !top) return std::nullopt;
  Ack ack{.complete = *complete,
          .top = *top,
          .arrived = block.arrived,
          .credit_bytes = block.credit_bytes,
          .held_ns = static_cast<std::uint32_t>(block.held_us * kMicrosecond),
          .latest = block.latest,
          .duplicate = (block.flags & AckBlock::kDuplicate) != 0};
  if ((block.flags & AckBlock::kMarksFollow) != 0 && !take_value(body, ack.marked)) return std::nullopt;
  if ((block.flags & AckBlock::kTrimsFollow) != 0 && !take_value(body, ack.trimmed)) return std::nullopt;
  return ack;
}

}  // namespace weft::spray

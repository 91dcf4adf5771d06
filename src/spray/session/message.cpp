#include "spray/session/message.h"

#include <bit>
#include <cstring>

#include "base/bytes.h"

namespace weft::spray {
namespace {

using Fields = std::array<std::uint32_t, MessageHeader::kWords + 2>;
using FieldMask = std::uint16_t;

}  // namespace

std::size_t encode_header(const MessageHeader& header, const MessageHeader& previous, std::byte* out) {
  const auto now = std::bit_cast<Fields>(header);
  const auto before = std::bit_cast<Fields>(previous);
  FieldMask changed = 0;
  std::size_t size = sizeof(changed);
  for (std::size_t index = 0; index < now.size(); ++index) {
    const std::uint32_t step = now[index] - before[index];
    if (step == 0) continue;
    changed |= 1U << index;
    // The sign goes to the lowest bit, so that a small step either way is short.
    std::uint32_t rest = step << 1 ^ (0 - (step >> 31));
    for (; rest >= 0x80; rest >>= 7) out[size++] = static_cast<std::byte>(rest | 0x80);
    out[size++] = static_cast<std::byte>(rest);
  }
  std::memcpy(out, &changed, sizeof(changed));
  return size;
}

std::size_t decode_header(Bytes bytes, MessageHeader& header) {
  if (bytes.size() < sizeof(FieldMask)) return 0;
  auto fields = std::bit_cast<Fields>(header);
  std::size_t size = sizeof(FieldMask);
  unsigned changed = load_bytes<FieldMask>(bytes.data()) & ((1U << fields.size()) - 1);
  for (; changed != 0; changed &= changed - 1) {
    std::uint32_t folded = 0;
    for (unsigned shift = 0; shift < 32; shift += 7) {
      if (size == bytes.size()) return 0;
      const auto group = static_cast<std::uint32_t>(bytes[size++]);
      folded |= (group & 0x7f) << shift;
      if (group < 0x80) break;
    }
    fields[std::countr_zero(changed)] += folded >> 1 ^ (0 - (folded & 1));
  }
  header = std::bit_cast<MessageHeader>(fields);
  return size;
}

}  // namespace weft::spray

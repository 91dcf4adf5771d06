#include "spray/session/outbox.h"

#include <algorithm>
#include <bit>

namespace weft::spray {

Outbox::Parts Outbox::draft(const MessageHeader& header) {
  std::array<std::byte, MessageHeader::kLongestEncoding> encoded;
  const std::size_t size = encode_header(header, previous_, encoded.data());
  reserve(size + header.payload_bytes);
  store(end_, {encoded.data(), size});
  draft_end_ = end_ + size + header.payload_bytes;
  return bytes({end_ + size, draft_end_});
}

Outbox::Parts Outbox::bytes(Range range) const {
  const std::size_t start = (range.begin - origin_) & (capacity_ - 1);
  const std::size_t first = std::min(range.size(), capacity_ - start);
  return {{{ring_.get() + start, first}, {ring_.get(), range.size() - first}}};
}

void Outbox::store(std::uint64_t offset, Bytes from) {
  for (const std::span<std::byte> part : bytes({offset, offset + from.size()})) {
    std::copy_n(from.data(), part.size(), part.data());
    from = from.subspan(part.size());
  }
}

void Outbox::reserve(std::size_t more) {
  constexpr std::size_t kSmallest = 1024;
  if (size() + more <= capacity_) return;
  const std::size_t capacity = std::bit_ceil(std::max(size() + more, kSmallest));
  auto ring = std::make_unique_for_overwrite<std::byte[]>(capacity);
  if (size() > 0) {
    std::byte* next = ring.get();
    for (const Bytes part : bytes({begin_, end_})) next = std::copy_n(part.data(), part.size(), next);
  }
  ring_ = std::move(ring);
  capacity_ = capacity;
  origin_ = begin_;
}

void Outbox::forget_before(std::uint64_t offset) {
  begin_ = offset;
  if (size() == 0) origin_ = begin_;  // The start of the ring is likeliest to be in the cache.
}

void Outbox::rest() {
  if (size() > 0) return;
  ring_.reset();
  capacity_ = 0;
}

}  // namespace weft::spray

#pragma once

#include <bit>
#include <cstddef>
#include <cstring>
#include <span>
#include <type_traits>

namespace weft {

// Wire structures are little-endian with no padding, and are copied whole.
static_assert(std::endian::native == std::endian::little);

template <typename Value>
concept WireValue = std::has_unique_object_representations_v<Value>;

template <WireValue Value>
std::span<const std::byte> bytes_of(const Value& value) {
  return std::as_bytes(std::span(&value, 1));
}

template <WireValue Value>
Value load_bytes(const std::byte* source) {
  Value value;
  std::memcpy(&value, source, sizeof(value));
  return value;
}

}  // namespace weft

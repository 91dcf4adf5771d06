#pragma once

#include <cstddef>
#include <span>

namespace weft {

// From the kernel's generator: fit for keys and nonces.
void fill_random(std::span<std::byte> bytes);

template <typename Value>
Value random_value() {
  Value value{};
  fill_random(std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

}  // namespace weft

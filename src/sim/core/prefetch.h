#pragma once

namespace weft::sim {

inline void prefetch(const void* address) {
  __builtin_prefetch(address);
  // GCC takes a function that only prefetches to have no effect, and removes the calls to it.
  asm volatile("");
}

template <typename Object>
void prefetch_all(const Object& object) {
  constexpr unsigned kCacheLineBytes = 64;
  for (unsigned offset = 0; offset < sizeof object; offset += kCacheLineBytes) {
    prefetch(reinterpret_cast<const char*>(&object) + offset);
  }
}

}  // namespace weft::sim

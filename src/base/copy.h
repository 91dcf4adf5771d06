#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/safe_copy.h"

// Copies of a program's data. None calls libc's memcpy, which a sanitizer in the program would intercept
// and then report as a race with the program's polling, as it never would a NIC's stores.
namespace weft {

void copy_many_bytes(std::byte* target, const std::byte* source, std::size_t size);

// Copies the first and the last kSize bytes, which covers any size from one to two times that.
template <std::size_t kSize>
void copy_both_ends(std::byte* target, const std::byte* source, std::size_t size) {
  __builtin_memcpy(target, source, kSize);
  __builtin_memcpy(target + size - kSize, source + size - kSize, kSize);
}

inline void copy_bytes(std::byte* target, const std::byte* source, std::size_t size) {
  if (size > 16) {
    copy_many_bytes(target, source, size);
  } else if (size >= 8) {
    copy_both_ends<8>(target, source, size);
  } else if (size >= 4) {
    copy_both_ends<4>(target, source, size);
  } else if (size >= 2) {
    copy_both_ends<2>(target, source, size);
  } else if (size == 1) {
    *target = *source;
  }
}

// Whoever sees the last word also sees the rest, and every earlier copy. No byte of that word is stored
// twice, since the program may already have changed it in between.
inline void copy_end_last(std::byte* target, const std::byte* source, std::size_t size) {
  if (size == 0) return;
  const std::size_t tail = tail_size(target, size);
  copy_bytes(target, source, size - tail);
  std::atomic_thread_fence(std::memory_order_release);
  target += size - tail;
  source += size - tail;
  if (tail == 8) {
    __builtin_memcpy(target, source, 8);
  } else if (tail == 4) {
    __builtin_memcpy(target, source, 4);
  } else if (tail == 2) {
    __builtin_memcpy(target, source, 2);
  } else {
    for (std::size_t index = 0; index < tail; ++index) {
      std::atomic_ref(target[index]).store(source[index], std::memory_order_release);
    }
  }
}

}  // namespace weft

#pragma once

#include <atomic>
#include <cstdint>

#include "base/clock.h"

// Present only in a program built with ThreadSanitizer, which sees our calls of malloc and memcpy but not
// our atomics, and would report races unless told of the lock.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void* address);
[[gnu::weak, gnu::visibility("default")]] void __tsan_release(void* address);
}

namespace weft {

inline void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// A mutex that costs one atomic instruction, and that a thread polling in a loop cannot keep from others.
class Lock {
 public:
  void lock() {
    if (!try_lock_unless_wanted()) lock_before(kNever);
  }
  bool try_lock_unless_wanted() { return waiters_.load(std::memory_order_relaxed) == 0 && try_lock(); }
  bool try_lock() {
    if (held_.exchange(1, std::memory_order_acquire) != 0) return false;
    if (__tsan_acquire != nullptr) __tsan_acquire(this);
    return true;
  }
  bool lock_before(Instant deadline);
  void unlock() {
    if (__tsan_release != nullptr) __tsan_release(this);
    held_.store(0, std::memory_order_release);
    // With no fence here a sleeper can be missed, so sleepers use a time-out.
    if (sleepers_.load(std::memory_order_relaxed) != 0) wake_one();
  }
  // For a forked child, where the threads that held or wanted the lock do not exist.
  void reset() { held_ = waiters_ = sleepers_ = 0; }

 private:
  void wake_one();

  std::atomic<std::uint32_t> held_ = 0;
  std::atomic<std::uint32_t> waiters_ = 0;
  std::atomic<std::uint32_t> sleepers_ = 0;
};

}  // namespace weft

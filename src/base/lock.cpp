#include "base/lock.h"

#include <linux/futex.h>

#include "base/syscall.h"

namespace weft {
namespace {

constexpr int kSpinsBeforeSleep = 40;
constexpr std::chrono::microseconds kLongestSleep(500);

}  // namespace

bool Lock::lock_before(Instant deadline) {
  // Those who came first may be asleep on this very core: give them a turn.
  if (waiters_.load(std::memory_order_relaxed) != 0) system_call(SYS_sched_yield);
  ++waiters_;
  bool acquired = false;
  for (int attempt = 0; !acquired; ++attempt) {
    if (held_.load(std::memory_order_relaxed) == 0) {
      acquired = try_lock();
    } else if (attempt < kSpinsBeforeSleep) {
      relax_cpu();
    } else if (deadline != kNever && Clock::now() > deadline) {
      break;
    } else {
      const timespec limit = to_timespec(kLongestSleep);
      ++sleepers_;
      system_call(SYS_futex, &held_, FUTEX_WAIT_PRIVATE, 1, &limit);
      --sleepers_;
    }
  }
  --waiters_;
  return acquired;
}

void Lock::wake_one() { system_call(SYS_futex, &held_, FUTEX_WAKE_PRIVATE, 1); }

}  // namespace weft

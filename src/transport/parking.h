#pragma once

#include <algorithm>
#include <cstdint>

namespace weft::transport {

// Whether the background thread should stop watching for data. Waking it for every message would slow a
// program that polls for them anyway, so then it is parked, and only looks in once a tick. A program that
// polls but also spins on memory would wait a tick each time; that makes the next parking harder to earn.
class Parking {
 public:
  static constexpr int kTickMs = 1;

  [[nodiscard]] bool parked() const { return parked_; }

  void on_poll(bool found_input) {
    ++polls_;
    finds_ += found_input ? 1 : 0;
  }

  // The watching thread was woken.
  void on_wake() {
    streak_ = polls_ > 0 ? streak_ + 1 : 0;
    parked_ = streak_ >= streak_needed_;
    polls_ = finds_ = 0;
  }

  void on_tick(bool found_input) {
    if (found_input && finds_ < kFindsOfABusyTick) {
      streak_needed_ = std::min(streak_needed_ * 4, kLongestStreak);
      unpark();
    } else if (polls_ == 0) {
      unpark();
    } else {
      streak_needed_ = std::max(streak_needed_ / 2, kShortestStreak);
    }
    polls_ = finds_ = 0;
  }

  void unpark() {
    parked_ = false;
    streak_ = 0;
    polls_ = 0;
  }

 private:
  static constexpr int kShortestStreak = 4;
  static constexpr int kLongestStreak = 2048;
  static constexpr std::uint64_t kFindsOfABusyTick = 4;

  std::uint64_t polls_ = 0;
  std::uint64_t finds_ = 0;
  int streak_ = 0;
  int streak_needed_ = kShortestStreak;
  bool parked_ = false;
};

}  // namespace weft::transport

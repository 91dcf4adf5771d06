#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace weft::transport {

// Whether the background thread should stop watching for data. Waking it for every message would slow a
// program that polls for them anyway, so then it is parked, and only looks in once a tick. A program that
// polls but also spins on memory would wait a tick each time; that makes the next parking harder to earn.
class Parking {
 public:
  static constexpr int kTickMs = 1;

  [[nodiscard]] bool parked() const { return parked_; }
  // Each tick displaces the program for a moment, so they thin out for as long as it stays attentive.
  [[nodiscard]] int tick_ms() const { return std::clamp(attentive_ms_ / 8, kTickMs, kLongestTickMs); }

  void on_poll(bool found_input) { pay_attention(found_input ? kFullAttention / 4 : 1); }
  // Bulk transfer gains much from parking and loses little by a tick, whatever the price.
  void on_stream() { pay_attention(kFullAttention * kHighestPrice); }

  // The watching thread was woken. It may have displaced the program, so one wake with no poll proves little.
  void on_wake() {
    const std::uint64_t attention = take_attention();
    const auto earned =
        static_cast<int>(std::min<std::uint64_t>(2 + attention / kFullAttention, kHighestPrice));
    credit_ = std::max(credit_ + (attention > 0 ? earned : -1), 0);
    parked_ = credit_ >= price_;
    attentive_ms_ = 0;
  }

  // For the parked thread, without the lock: whether the program has left it nothing to look for this tick.
  bool skip_tick() {
    if (attention_.load(std::memory_order_relaxed) - attention_seen_ < kFullAttention) return false;
    take_attention();
    price_ = std::max(price_ / 2, kLowestPrice);
    attentive_ms_ = std::min(attentive_ms_ + tick_ms(), 8 * kLongestTickMs);
    return true;
  }

  void on_tick(bool found_input) {
    const std::uint64_t attention = take_attention();
    const bool neglected = found_input && attention < kFullAttention;
    if (attention < kFullAttention) attentive_ms_ = 0;
    if (neglected) price_ = std::min(price_ * 4, kHighestPrice);
    if (neglected || attention == 0) unpark();
  }

  void unpark() {
    parked_ = false;
    credit_ = 0;
  }

 private:
  static constexpr int kLongestTickMs = 8;
  static constexpr int kLowestPrice = 6;
  static constexpr int kHighestPrice = 4096;
  // In empty polls. A program that waited for a tick has made fewer, and found input less than four times.
  static constexpr std::uint64_t kFullAttention = 512;

  void pay_attention(std::uint64_t amount) {
    attention_.store(attention_.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }
  std::uint64_t take_attention() {
    const std::uint64_t before = attention_seen_;
    return (attention_seen_ = attention_.load(std::memory_order_relaxed)) - before;
  }

  std::atomic<std::uint64_t> attention_ = 0;
  std::uint64_t attention_seen_ = 0;  // This and the next two are the background thread's alone.
  int attentive_ms_ = 0;
  int price_ = kLowestPrice;
  int credit_ = 0;
  bool parked_ = false;
};

}  // namespace weft::transport

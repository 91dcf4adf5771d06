#pragma once

#include <algorithm>
#include <cstdint>

#include "base/fifo.h"
#include "spray/packet.h"

namespace weft::spray {

// The packet numbers that have arrived. One too old to be remembered counts as seen, which is safe: if it
// was no replay, its sender will take it for lost.
class SeenNumbers {
 public:
  // All below `end` count as seen.
  explicit SeenNumbers(std::uint64_t end = 0) : floor_(end), end_(end) {}

  [[nodiscard]] std::uint64_t end() const { return end_; }  // One past the highest.

  [[nodiscard]] bool contains(std::uint64_t number) const {
    return number < floor_ || (word(number / 64) & bit(number)) != 0;
  }

  void add(std::uint64_t number) {
    if (number >= floor_ + kNumberSpan + 64) forget_before((number - kNumberSpan) / 64 * 64);
    const std::uint64_t index = number / 64 - floor_ / 64;
    while (words_.size() <= index) words_.push(0);
    words_[index] |= bit(number);
    end_ = std::max(end_, number + 1);
    if (words_.size() > 3 && words_[0] == ~std::uint64_t{0}) forget_before((floor_ / 64 + 1) * 64);
  }

  // Bit i says that top - i is remembered to have arrived.
  [[nodiscard]] std::uint64_t map_below(std::uint64_t top) const {
    const unsigned place = top % 64;
    const std::uint64_t earlier = place == 63 ? 0 : word(top / 64 - 1) << (place + 1);
    return word(top / 64) >> (63 - place) | earlier;
  }

  void release() {
    words_.release();
    floor_ = end_;
  }

 private:
  // The first number of a word is its highest bit, so that map_below() need only shift.
  static std::uint64_t bit(std::uint64_t number) { return std::uint64_t{1} << (63 - number % 64); }

  [[nodiscard]] std::uint64_t word(std::uint64_t index) const {
    index -= floor_ / 64;
    return index < words_.size() ? words_[index] : 0;
  }

  void forget_before(std::uint64_t number) {
    for (auto count = number / 64 - floor_ / 64; count > 0 && !words_.empty(); --count) words_.pop();
    floor_ = number;
  }

  Fifo<std::uint64_t> words_;
  std::uint64_t floor_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace weft::spray

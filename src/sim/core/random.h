#pragma once

#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

namespace weft::sim {

// The SplitMix64 finaliser: every input bit reaches every output bit.
constexpr std::uint64_t scramble(std::uint64_t value) {
  value = (value ^ (value >> 30)) * 0xBF58'476D'1CE4'E5B9;
  value = (value ^ (value >> 27)) * 0x94D0'49BB'1331'11EB;
  return value ^ (value >> 31);
}

// Maps a well-mixed value onto [0, bound) without dividing.
constexpr std::uint32_t reduce(std::uint64_t mixed, std::uint64_t bound) {
  return static_cast<std::uint32_t>(((mixed >> 32) * bound) >> 32);
}

// The standard distributions differ between libraries, so a seed would not name one run.
class Random {
 public:
  // Separate streams keep the traffic the same when the transport or the fabric changes.
  enum class Stream : std::uint64_t { kTraffic = 1, kFabric, kTransport };

  Random(std::uint64_t seed, Stream stream)
      : state_(scramble(scramble(seed) + static_cast<std::uint64_t>(stream))) {}

  std::uint64_t next() { return scramble(state_ += 0x9E37'79B9'7F4A'7C15); }
  std::uint32_t below(std::uint64_t bound) { return reduce(next(), bound); }
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  bool chance(double probability) { return uniform() < probability; }
  double exponential(double mean) { return -mean * std::log1p(-uniform()); }

  template <typename T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::uint64_t state_;
};

}  // namespace weft::sim

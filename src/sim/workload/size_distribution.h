#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sim/core/random.h"

namespace weft::sim {

// Flow sizes, as a cumulative distribution that is linear between its points.
class SizeDistribution {
 public:
  explicit SizeDistribution(std::uint64_t only_size_bytes);
  // Reads lines of a size and a cumulative share, which ends at either 1 or 100.
  SizeDistribution(const std::string& path, std::string_view origin);

  [[nodiscard]] double mean_bytes() const;
  [[nodiscard]] std::uint64_t draw(Random& random) const;

 private:
  struct Point {
    double bytes;
    double share;
  };
  std::vector<Point> points_;  // The shares run from 0 to 1.
};

}  // namespace weft::sim

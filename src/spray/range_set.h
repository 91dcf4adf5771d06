#pragma once

#include <cstdint>
#include <vector>

namespace weft::spray {

struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] std::uint64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

// Parts of a stream, in order and merged where they touch.
class RangeSet {
 public:
  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  [[nodiscard]] Range front() const { return ranges_.front(); }

  [[nodiscard]] bool covers(Range range) const;

  void add(Range range);
  void erase_before(std::uint64_t offset);
  void shrink() { ranges_.shrink_to_fit(); }

 private:
  std::vector<Range> ranges_;
};

}  // namespace weft::spray

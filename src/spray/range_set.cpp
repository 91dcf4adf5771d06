#include "spray/range_set.h"

#include <algorithm>

namespace weft::spray {

bool RangeSet::covers(Range range) const {
  const auto found = std::ranges::lower_bound(ranges_, range.end, {}, &Range::end);
  return found != ranges_.end() && found->begin <= range.begin;
}

void RangeSet::add(Range range) {
  const auto first = std::ranges::lower_bound(ranges_, range.begin, {}, &Range::end);
  if (first == ranges_.end() || first->begin > range.end) {
    ranges_.insert(first, range);
    return;
  }
  auto last = first + 1;
  while (last != ranges_.end() && last->begin <= range.end) ++last;
  *first = {std::min(first->begin, range.begin), std::max((last - 1)->end, range.end)};
  ranges_.erase(first + 1, last);
}

void RangeSet::erase_before(std::uint64_t offset) {
  if (empty() || ranges_.front().begin >= offset) return;
  ranges_.erase(ranges_.begin(), std::ranges::upper_bound(ranges_, offset, {}, &Range::end));
  if (!empty()) ranges_.front().begin = std::max(ranges_.front().begin, offset);
}

}  // namespace weft::spray

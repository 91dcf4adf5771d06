#include <gtest/gtest.h>

#include <set>

#include "pair.h"

namespace weft::spray::testing {
namespace {

TEST(SeenNumbers, AgreesWithASetWithinItsSpanAndCountsOlderOnesAsSeen) {
  Chance dice(1);
  SeenNumbers seen;
  std::set<std::uint64_t> truth;
  for (std::uint64_t next = 0; next < 3 * kNumberSpan; next += dice.below(30)) {
    const std::uint64_t number = next - std::min(next, dice.below(200));
    ASSERT_EQ(seen.contains(number), truth.contains(number)) << number;
    if (truth.insert(number).second) seen.add(number);
    const std::uint64_t bit = dice.below(std::min<std::uint64_t>(64, number + 1));
    ASSERT_EQ((seen.map_below(number) >> bit & 1) != 0, truth.contains(number - bit)) << number;
  }
  for (std::uint64_t old = 0; old < 1000; ++old) ASSERT_TRUE(seen.contains(old));
  EXPECT_EQ(seen.map_below(1000), 0);
}

TEST(RangeSet, MergesWhatTouchesAndErasesFromTheFront) {
  RangeSet set;
  for (const Range range : {Range{30, 40}, {10, 20}, {50, 60}, {20, 30}}) set.add(range);
  EXPECT_EQ(set.front(), (Range{10, 40}));
  EXPECT_TRUE(set.covers({15, 40}));
  EXPECT_FALSE(set.covers({35, 55}));
  set.erase_before(55);
  EXPECT_EQ(set.front(), (Range{55, 60}));
  set.erase_before(60);
  EXPECT_TRUE(set.empty());
}

TEST(Session, TakesAnotherCongestionControl) {
  const Profile profile{
      .packet_bytes = 1000, .round_trip = kMicrosecond, .noise = 1, .stream_window_bytes = 1 << 20};
  SenderCounters counters;
  Sender sender(profile, make_fixed_window(7000), {}, 0, counters);
  sender.extend(100'000);
  while (sender.ready(0)) sender.send(0, 0, 1000);
  EXPECT_EQ(sender.in_flight_bytes(), 7000);
}

}  // namespace
}  // namespace weft::spray::testing

#include "sim/core/event_queue.h"

#include <gtest/gtest.h>

#include <set>

#include "sim/core/random.h"

namespace weft::sim {
namespace {

// Delays run from nothing to hours, with many ties, and now and then thousands fall in one tick.
TEST(EventQueue, AgreesWithAnOrderedSet) {
  for (std::uint64_t seed = 1; seed <= 8; ++seed) {
    Random random(seed, Random::Stream::kFabric);
    EventQueue queue;
    std::set<std::pair<Time, std::uint32_t>> expected;
    std::uint32_t pushed = 0;
    const auto push = [&](Time time) {
      expected.emplace(time, pushed);
      queue.push({time, 0, 0, pushed++});
    };
    push(0);
    while (queue.advance()) {
      const Event event = queue.pop();
      ASSERT_EQ(std::pair(event.time, event.detail), *expected.begin()) << "seed " << seed;
      expected.erase(expected.begin());
      if (pushed > 20'000) continue;
      const bool burst = random.below(2000) == 0;
      for (std::uint32_t more = burst ? 1500 : 1 + random.below(5) / 4; more > 0; --more) {
        const std::uint64_t delay = random.next() >> (10 + random.below(54)) >> random.below(seed * 3);
        push(event.time + static_cast<Time>(burst ? 5000 + random.below(200) : delay >> 6));
      }
      if (pushed % 997 != 0) continue;
      std::size_t visited = 0;
      queue.for_each([&](const Event&) { ++visited; });
      ASSERT_EQ(visited, expected.size());
    }
    EXPECT_TRUE(expected.empty());
  }
}

}  // namespace
}  // namespace weft::sim

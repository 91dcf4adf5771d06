#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

#include "fault_run.h"

namespace weft::spray::testing {
namespace {

std::uint64_t number_from_environment(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

TEST(Faults, EveryByteArrivesOnceAndInItsPlace) {
  const std::uint64_t first = number_from_environment("SPRAY_FIRST_SEED", 1);
  const std::uint64_t count = number_from_environment("SPRAY_SEEDS", 500);
  FaultTally tally;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    ASSERT_NO_THROW(run_with_faults(seed, tally))
        << "replay with SPRAY_FIRST_SEED=" << seed << " SPRAY_SEEDS=1";
  }
  std::cout << tally.messages << " messages, " << tally.payload_bytes << " bytes, " << tally.faults
            << " faults, " << tally.resent_packets << " resends\n";
  if (count < 100) return;
  EXPECT_GT(tally.faults, 10 * count);
  EXPECT_GT(tally.resent_packets, 10 * count);
  EXPECT_GT(tally.bytes_placed_early, 1000 * count);
}

}  // namespace
}  // namespace weft::spray::testing

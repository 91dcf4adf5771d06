#pragma once

#include <cstdint>

namespace weft::spray::testing {

struct FaultTally {
  std::uint64_t messages = 0;
  std::uint64_t payload_bytes = 0;
  std::uint64_t faults = 0;
  std::uint64_t resent_packets = 0;
  std::uint64_t bytes_placed_early = 0;
};

// One seed picks the settings, the traffic and the faults. Then the faults stop, and the work must finish.
// Throws std::runtime_error with what went wrong.
void run_with_faults(std::uint64_t seed, FaultTally& tally);

}  // namespace weft::spray::testing

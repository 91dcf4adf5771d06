#pragma once

#include <cstdint>
#include <vector>

#include "sim/fabric/plan.h"

namespace weft::sim {

// InfiniBand's choice among the virtual lanes of each port: two tables, each served in turn by weight.
class LaneArbiter {
 public:
  explicit LaneArbiter(const FabricPlan& plan);

  // `ready` has a bit for each lane with a packet and the credits for it, and is not 0.
  unsigned pick(PortId port, std::uint32_t ready);
  // Counts the packet that the last pick led to.
  void charge(PortId port, std::uint32_t wire_bytes);

 private:
  struct Cursor {
    std::uint32_t entry = 0;
    std::int32_t blocks_left = 0;
  };
  struct Turns {
    Cursor high;
    Cursor low;
    std::uint64_t high_bytes = 0;  // Since the low table last had a packet.
    bool picked_high = false;
  };

  static unsigned serve(const std::vector<model::LaneWeight>& table, Cursor& cursor, std::uint32_t ready);

  const FabricPlan& plan_;
  std::uint32_t high_lanes_ = 0;
  std::uint32_t low_lanes_ = 0;
  std::uint64_t high_limit_bytes_;
  std::vector<Turns> turns_;
};

}  // namespace weft::sim

#include "sim/fabric/lane_arbiter.h"

#include <algorithm>

namespace weft::sim {

LaneArbiter::LaneArbiter(const FabricPlan& plan)
    : plan_(plan), turns_(plan.credits ? plan.topology.ports.size() : 0) {
  for (const model::LaneWeight& entry : plan.high_table) high_lanes_ |= 1U << entry.lane;
  for (const model::LaneWeight& entry : plan.low_table) low_lanes_ |= 1U << entry.lane;
  const std::uint64_t limit = plan.scenario.infiniband.high_limit;
  high_limit_bytes_ =
      limit == model::kUnboundedHighLimit ? UINT64_MAX : std::max<std::uint64_t>(limit * 4096, 1);
}

// An entry with any weight left may send a whole packet. One whose lane is not ready loses its turn.
unsigned LaneArbiter::serve(const std::vector<model::LaneWeight>& table, Cursor& cursor,
                            std::uint32_t ready) {
  while (cursor.blocks_left <= 0 || (ready >> table[cursor.entry].lane & 1) == 0) {
    cursor.entry = (cursor.entry + 1) % static_cast<std::uint32_t>(table.size());
    cursor.blocks_left = static_cast<std::int32_t>(table[cursor.entry].weight);
  }
  return table[cursor.entry].lane;
}

unsigned LaneArbiter::pick(PortId port, std::uint32_t ready) {
  Turns& turns = turns_[port];
  const bool low_is_due = turns.high_bytes >= high_limit_bytes_ && (ready & low_lanes_) != 0;
  turns.picked_high = (ready & high_lanes_) != 0 && !low_is_due;
  return turns.picked_high ? serve(plan_.high_table, turns.high, ready)
                           : serve(plan_.low_table, turns.low, ready);
}

// Weights count payload, so that a weight of 64 is one packet of 4 KiB.
void LaneArbiter::charge(PortId port, std::uint32_t wire_bytes) {
  Turns& turns = turns_[port];
  const std::uint32_t overhead = plan_.needs.overhead_bytes;
  const std::uint32_t bytes =
      std::clamp(wire_bytes, overhead + 1, overhead + plan_.needs.payload_bytes) - overhead;
  (turns.picked_high ? turns.high : turns.low).blocks_left -=
      static_cast<std::int32_t>(model::divide_up(bytes, model::kCreditBlockBytes));
  turns.high_bytes = turns.picked_high ? turns.high_bytes + bytes : 0;
}

}  // namespace weft::sim

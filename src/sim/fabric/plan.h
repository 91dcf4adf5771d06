#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "sim/transport/transport.h"

namespace weft::sim {

// How the fabric is set up: the scenario's settings, completed from what the transport needs.
//
// A lane is an Ethernet priority or an InfiniBand virtual lane. Only those that the traffic uses exist,
// numbered from 0 in their own order, which keeps a port's queues within a cache line or two.
class FabricPlan {
 public:
  struct PauseLimits {
    std::uint32_t xoff_bytes;  // 0 for a share of the free buffer.
    std::uint32_t xon_bytes;
    std::uint32_t headroom_bytes;
  };

  // Refuses settings that contradict each other.
  FabricPlan(const Scenario& scenario, const Topology& topology, const Workload& workload,
             const FabricNeeds& needs, bool infiniband);

  // For the packets that come in by this port.
  [[nodiscard]] PauseLimits pause_limits(PortId port) const;
  // All of a switch's lossless ports and priorities together.
  [[nodiscard]] std::uint64_t headroom_bytes(NodeId node) const;
  [[nodiscard]] std::uint64_t shared_pool_bytes(NodeId node) const;
  [[nodiscard]] std::uint32_t lane_buffer_blocks(PortId port) const;
  // For the packets that leave by a port that now runs at this rate. The limit is 0 if it is dynamic.
  [[nodiscard]] std::uint32_t queue_limit_bytes(PortId port, double gbps) const;
  [[nodiscard]] std::uint32_t scale_to(double gbps, std::uint64_t bytes_at_host_rate) const;

  const Scenario& scenario;
  const Topology& topology;
  FabricNeeds needs;
  bool credits;
  bool pfc = false;
  bool trimming = false;
  bool direct_signal = false;
  std::optional<EcnProfile> ecn;

  std::array<std::uint8_t, kServiceLevels> lane_of_priority{};
  std::vector<std::uint32_t> lane_numbers;  // What the user calls each lane.
  std::uint32_t lossless_lanes = 0;         // A bit for each.
  std::vector<model::LaneWeight> high_table;
  std::vector<model::LaneWeight> low_table;

 private:
  void choose_lanes(const Workload& workload);
  void plan_ethernet();
  void plan_infiniband();
};

}  // namespace weft::sim

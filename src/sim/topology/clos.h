#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "sim/topology/topology.h"

namespace weft::sim {

// A fat tree of one to three tiers. With fewer than three it is a single pod.
struct ClosShape {
  struct Tier {
    Cable cable;               // Of the links below it.
    std::uint32_t bundle = 1;  // Parallel links to each switch below.
    Time switch_delay = 0;
    std::uint32_t down_queue_bytes = 0;
    std::uint32_t up_queue_bytes = 0;
  };

  std::uint32_t tiers = 3;
  std::uint32_t rails = 1;  // Consecutive hosts go to this many different leaves.
  std::uint32_t hosts_per_leaf = 0;
  std::uint32_t leaves_per_pod = 0;
  std::uint32_t middles_per_pod = 0;
  std::uint32_t cores_per_middle = 0;
  std::array<Tier, 3> tier;

  [[nodiscard]] std::uint32_t leaves(std::uint32_t hosts) const;
  [[nodiscard]] std::uint32_t pods(std::uint32_t hosts) const;
  [[nodiscard]] double links(std::uint32_t hosts) const;
};

// The shape that switches of one radix give; hosts_per_leaf is 0 if so many hosts do not fit.
ClosShape fit_clos(std::uint32_t hosts, std::uint32_t tiers, std::uint32_t radix, double oversubscription,
                   std::uint32_t rails);

// Joins all the topology's hosts by new switches, whose names begin with the prefix.
void add_clos(Topology& topology, const ClosShape& shape, std::string_view prefix);

}  // namespace weft::sim

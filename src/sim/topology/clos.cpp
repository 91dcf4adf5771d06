#include "sim/topology/clos.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace weft::sim {
namespace {

std::uint32_t groups_of(std::uint32_t size, std::uint32_t total) { return (total + size - 1) / size; }

// Uplinks go to as few switches as have the ports for them.
std::uint32_t widest_bundle(std::uint32_t uplinks, std::uint32_t switches_below, std::uint32_t radix) {
  std::uint32_t bundle = std::min(uplinks, radix / switches_below);
  while (uplinks % bundle != 0) --bundle;
  return bundle;
}

}  // namespace

std::uint32_t ClosShape::leaves(std::uint32_t hosts) const {
  return groups_of(hosts_per_leaf * rails, hosts) * rails;
}

std::uint32_t ClosShape::pods(std::uint32_t hosts) const { return groups_of(leaves_per_pod, leaves(hosts)); }

double ClosShape::links(std::uint32_t hosts) const {
  const double above_leaves = static_cast<double>(leaves(hosts)) * tier[1].bundle;
  const double above_middles = static_cast<double>(pods(hosts)) * cores_per_middle * tier[2].bundle;
  return hosts + middles_per_pod * (above_leaves + above_middles);
}

ClosShape fit_clos(std::uint32_t hosts, std::uint32_t tiers, std::uint32_t radix, double oversubscription,
                   std::uint32_t rails) {
  const auto uplinks = static_cast<std::uint32_t>(radix / (oversubscription + 1));
  if (uplinks == 0) return {};
  ClosShape shape{.tiers = tiers, .rails = rails};
  shape.hosts_per_leaf = static_cast<std::uint32_t>(std::lround(uplinks * oversubscription));
  const std::uint32_t leaves = shape.leaves(hosts);
  if (tiers == 2) {
    if (leaves > radix) return {};
    shape.leaves_per_pod = leaves;
    shape.tier[1].bundle = widest_bundle(uplinks, leaves, radix);
    shape.middles_per_pod = uplinks / shape.tier[1].bundle;
    return shape;
  }
  shape.leaves_per_pod = radix / 2;
  shape.middles_per_pod = uplinks;
  if (shape.pods(hosts) > radix) return {};
  shape.tier[2].bundle = widest_bundle(radix / 2, shape.pods(hosts), radix);
  shape.cores_per_middle = radix / 2 / shape.tier[2].bundle;
  return shape;
}

void add_clos(Topology& topology, const ClosShape& shape, std::string_view prefix) {
  const auto add_tier = [&](std::size_t tier, std::string_view name, std::uint32_t count) {
    const auto first = static_cast<NodeId>(topology.nodes.size());
    for (std::uint32_t index = 0; index < count; ++index) {
      topology.add_node(fmt::format("{}{}{}", prefix, name, index), Topology::Kind::kSwitch,
                        shape.tier[tier].switch_delay);
    }
    return first;
  };
  const auto join_to = [&](std::size_t tier, NodeId lower, NodeId upper) {
    const ClosShape::Tier& above = shape.tier[tier];
    const std::uint32_t up_queue_bytes = tier == 0 ? 0 : shape.tier[tier - 1].up_queue_bytes;
    topology.links.insert(topology.links.end(), above.bundle,
                          {lower, upper, above.cable, up_queue_bytes, above.down_queue_bytes});
  };

  const std::uint32_t leaves = shape.leaves(topology.hosts);
  const std::uint32_t middles = shape.pods(topology.hosts) * shape.middles_per_pod;
  const NodeId first_leaf = add_tier(0, "leaf", leaves);
  const NodeId first_middle = add_tier(1, shape.tiers == 3 ? "agg" : "spine", middles);
  const NodeId first_core = add_tier(2, "core", shape.middles_per_pod * shape.cores_per_middle);

  for (NodeId host = 0; host < topology.hosts; ++host) {
    const std::uint32_t group = host / (shape.hosts_per_leaf * shape.rails);
    join_to(0, host, first_leaf + group * shape.rails + host % shape.rails);
  }
  for (std::uint32_t leaf = 0; leaf < leaves; ++leaf) {
    const NodeId first_in_pod = first_middle + leaf / shape.leaves_per_pod * shape.middles_per_pod;
    for (std::uint32_t index = 0; index < shape.middles_per_pod; ++index) {
      join_to(1, first_leaf + leaf, first_in_pod + index);
    }
  }
  for (std::uint32_t middle = 0; middle < middles; ++middle) {
    for (std::uint32_t index = 0; index < shape.cores_per_middle; ++index) {
      const std::uint32_t core = index * shape.middles_per_pod + middle % shape.middles_per_pod;
      join_to(2, first_middle + middle, first_core + core);
    }
  }
}

}  // namespace weft::sim

#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "sim/core/prefetch.h"
#include "sim/core/types.h"

namespace weft::sim {

// For each switch, the ports towards each leaf (a switch with hosts on it), which is a column here.
// Hosts of one leaf share a column and equal sets of ports are stored once, so the table stays in cache.
class ForwardingTable {
 public:
  static constexpr std::uint32_t kUnreachable = 0xFFFF;
  static constexpr double kBytesPerEntry = sizeof(std::uint32_t) + sizeof(std::uint16_t);

  // Makes every entry unreachable.
  void reset(NodeId first_switch, std::size_t switches, std::size_t columns);
  void set(NodeId at, std::uint32_t column, std::uint32_t hops, const std::vector<PortId>& ports);

  [[nodiscard]] std::span<const PortId> ports(NodeId at, std::uint32_t column) const {
    const PortId* set = &sets_[entries_[index(at, column)]];
    return {set + 1, *set};
  }
  void prefetch_entry(NodeId at, std::uint32_t column) const { prefetch(&entries_[index(at, column)]); }
  void prefetch_ports(NodeId at, std::uint32_t column) const {
    prefetch(&sets_[entries_[index(at, column)]]);
  }
  [[nodiscard]] std::uint32_t hops(NodeId at, std::uint32_t column) const { return hops_[index(at, column)]; }

 private:
  [[nodiscard]] std::size_t index(NodeId at, std::uint32_t column) const {
    return (at - first_switch_) * columns_ + column;
  }

  NodeId first_switch_ = 0;
  std::size_t columns_ = 0;
  std::vector<std::uint32_t> entries_;  // Offsets into sets_.
  std::vector<std::uint16_t> hops_;
  std::vector<PortId> sets_;  // Each is a count and then that many ports.
  std::map<std::vector<PortId>, std::uint32_t> known_sets_;
};

}  // namespace weft::sim

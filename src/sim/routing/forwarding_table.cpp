#include "sim/routing/forwarding_table.h"

#include <algorithm>

namespace weft::sim {

void ForwardingTable::reset(NodeId first_switch, std::size_t switches, std::size_t columns) {
  first_switch_ = first_switch;
  columns_ = columns;
  entries_.assign(switches * columns, 0);
  hops_.assign(switches * columns, kUnreachable);
  sets_ = {0};
  known_sets_.clear();
}

void ForwardingTable::set(NodeId at, std::uint32_t column, std::uint32_t hops,
                          const std::vector<PortId>& ports) {
  const std::size_t entry = index(at, column);
  hops_[entry] = static_cast<std::uint16_t>(std::min(hops, kUnreachable));
  // Neighbouring leaves are mostly reached the same way, which spares the search.
  if (column > 0 && std::ranges::equal(ports, this->ports(at, column - 1))) {
    entries_[entry] = entries_[entry - 1];
    return;
  }
  const auto [known, added] = known_sets_.try_emplace(ports, sets_.size());
  if (added) {
    sets_.push_back(static_cast<PortId>(ports.size()));
    sets_.insert(sets_.end(), ports.begin(), ports.end());
  }
  entries_[entry] = known->second;
}

}  // namespace weft::sim

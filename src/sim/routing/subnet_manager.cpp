#include "sim/routing/subnet_manager.h"

#include <algorithm>

#include "sim/core/errors.h"

namespace weft::sim {
namespace {

// For each port, how many earlier ports of its node lead to the same neighbour.
std::vector<std::uint32_t> places_in_bundles(const Topology& topology) {
  std::vector<std::uint32_t> places;
  std::vector<std::uint32_t> links_to(topology.nodes.size());
  for (NodeId node = 0; node < topology.nodes.size(); ++node) {
    const auto own =
        std::span(topology.ports).first(topology.end_port(node)).subspan(topology.first_port(node));
    for (const Topology::Port& port : own) places.push_back(links_to[port.peer_node]++);
    for (const Topology::Port& port : own) links_to[port.peer_node] = 0;
  }
  return places;
}

}  // namespace

SubnetManager::SubnetManager(const Topology& topology) : topology_(topology) {
  find_subnets();
  assign_lids();
}

void SubnetManager::find_subnets() {
  const auto is_router = [&](NodeId node) { return topology_.nodes[node].kind == Topology::Kind::kRouter; };
  subnet_of_.assign(topology_.nodes.size(), kNone);
  for (NodeId seed = topology_.hosts; seed < topology_.nodes.size(); ++seed) {
    has_routers_ |= is_router(seed);
    if (is_router(seed) || subnet_of_[seed] != kNone) continue;
    subnet_of_[seed] = static_cast<std::uint32_t>(members_.size());
    std::vector<NodeId>& members = members_.emplace_back(1, seed);
    for (std::size_t next = 0; next < members.size(); ++next) {
      for (PortId port = topology_.first_port(members[next]); port < topology_.end_port(members[next]);
           ++port) {
        const NodeId peer = topology_.ports[port].peer_node;
        if (peer < topology_.hosts || is_router(peer) || subnet_of_[peer] != kNone) continue;
        subnet_of_[peer] = subnet_of_[seed];
        members.push_back(peer);
      }
    }
  }
  for (PortId id = 0; id < topology_.ports.size(); ++id) {
    if (is_router(topology_.ports[id].node) && subnet_of_[topology_.ports[id].peer_node] == kNone) {
      refuse("topology.routers", "InfiniBand routers connect to switches only, unlike {}",
             topology_.port_name(id));
    }
  }
}

// A leaf's hosts get consecutive LIDs, so that pick() spreads them. Switches and routers follow.
void SubnetManager::assign_lids() {
  lids_.assign(topology_.host_ports(), 0);
  for (std::vector<NodeId>& members : members_) {
    std::ranges::sort(members);
    std::uint32_t last_lid = 0;
    std::uint32_t others = 0;
    for (const NodeId member : members) {
      ++others;
      for (PortId id = topology_.first_port(member); id < topology_.end_port(member); ++id) {
        const Topology::Port& port = topology_.ports[id];
        if (port.peer_node < topology_.hosts) {
          lids_[port.peer] = ++last_lid;
        } else if (subnet_of_[port.peer_node] == kNone) {
          ++others;
        }
      }
    }
    if (last_lid + others > kUnicastLids) {
      refuse("topology", "an InfiniBand subnet has {} LIDs, and this one needs {}; split it with routers",
             kUnicastLids, last_lid + others);
    }
    if (topology_.nodes[members.front()].kind == Topology::Kind::kScaleUpSwitch) continue;
    ++subnets_;
    lids_assigned_ += last_lid + others;
  }
  for (PortId port = 0; port < lids_.size(); ++port) {
    if (lids_[port] != 0) continue;
    lids_[port] = port < topology_.ports[port].peer ? 1 : 2;  // Back to back.
    ++lids_assigned_;
  }
}

std::string SubnetManager::gid(PortId host_port) const {
  const std::uint32_t subnet = subnet_of_[topology_.ports[host_port].peer_node];
  const std::uint32_t guid = host_port + 1;
  return fmt::format("fec0:0:0:{:x}:0:0:{:x}:{:x}", subnet == kNone ? 0 : subnet, guid >> 16, guid & 0xFFFF);
}

// One computation of all routes.
struct SubnetManager::Sweep {
  SubnetManager& manager;
  const Topology& topology;
  const std::vector<bool>& link_works;
  ForwardingTable& table;
  std::vector<std::uint32_t> rank = std::vector<std::uint32_t>(topology.nodes.size());  // 0 is the top.
  std::vector<std::vector<NodeId>> ranked = manager.members_;  // Each subnet's switches, from the top.
  std::vector<std::uint32_t> hops = std::vector<std::uint32_t>(topology.nodes.size(), kNone);
  std::vector<PortId> ports = {};
  // Consecutive LIDs must go to different switches before they go to parallel links of one, or the LIDs
  // that a switch is given would all pick the same link onwards.
  std::vector<std::uint32_t> place_in_bundle = places_in_bundles(topology);

  template <typename Visit>
  void for_each_link(NodeId node, Visit visit) const {
    for (PortId id = topology.first_port(node); id < topology.end_port(node); ++id) {
      const Topology::Port& port = topology.ports[id];
      if (port.peer_node >= topology.hosts && link_works[port.link]) visit(id, port.peer_node);
    }
  }

  template <typename Visit>
  void for_each_in_subnet(NodeId node, Visit visit) const {
    for_each_link(node, [&](PortId port, NodeId peer) {
      if (manager.subnet_of_[peer] != kNone) visit(port, peer);
    });
  }

  // Appends what a breadth-first search reaches from the nodes at and after `next`.
  void search(std::vector<NodeId>& found, std::size_t next, std::vector<bool>& seen) const {
    for (std::size_t index = next; index < found.size(); ++index) seen[found[index]] = true;
    for (; next < found.size(); ++next) {
      for_each_in_subnet(found[next], [&](PortId, NodeId peer) {
        if (!seen[peer]) found.push_back(peer);
        seen[peer] = true;
      });
    }
  }

  // Where packets enter and leave a subnet.
  [[nodiscard]] bool is_edge(NodeId node, bool routers_count) const {
    for (PortId id = topology.first_port(node); id < topology.end_port(node); ++id) {
      const NodeId peer = topology.ports[id].peer_node;
      if (peer < topology.hosts || (routers_count && manager.subnet_of_[peer] == kNone)) return true;
    }
    return false;
  }

  void set_ranks(std::uint32_t subnet, std::vector<NodeId> from_top) {
    for (std::uint32_t index = 0; index < from_top.size(); ++index) rank[from_top[index]] = index;
    ranked[subnet] = std::move(from_top);
  }

  // Ranks by distance from the hosts, which gives a tree all its roots. In other graphs, and in badly
  // damaged trees, that can leave hosts without a route; ranking from a single root never does.
  void rank_subnet(std::uint32_t subnet) {
    const std::vector<NodeId>& members = manager.members_[subnet];
    std::vector<NodeId> order;
    std::ranges::copy_if(members, std::back_inserter(order),
                         [&](NodeId node) { return is_edge(node, false); });
    std::vector<bool> seen(topology.nodes.size());
    search(order, 0, seen);
    std::ranges::copy_if(members, std::back_inserter(order), [&](NodeId node) { return !seen[node]; });
    std::ranges::reverse(order);
    set_ranks(subnet, order);
    if (joins_all_edges(subnet)) return;

    std::vector<NodeId> rooted;
    seen.assign(seen.size(), false);
    for (const NodeId root : order) {
      if (seen[root]) continue;
      rooted.push_back(root);
      search(rooted, rooted.size() - 1, seen);
    }
    set_ranks(subnet, rooted);
  }

  bool joins_all_edges(std::uint32_t subnet) {
    std::vector<NodeId> edges = ranked[subnet];
    std::erase_if(edges, [&](NodeId node) { return !is_edge(node, true); });
    // An edge with no link left is cut off whatever the ranks are.
    std::erase_if(edges, [&](NodeId node) {
      bool linked = false;
      for_each_in_subnet(node, [&](PortId, NodeId) { linked = true; });
      return !linked;
    });
    return std::ranges::all_of(edges, [&](NodeId target) {
      for (const NodeId node : ranked[subnet]) hops[node] = kNone;
      hops[target] = 0;
      route_subnet(subnet, kNone);
      return std::ranges::all_of(edges, [&](NodeId node) { return hops[node] != kNone; });
    });
  }

  // Routes `node` by those of its neighbours that are above it, or below it, and already have a route.
  void route_via(NodeId node, bool above, std::uint32_t column) {
    if (hops[node] != kNone) return;
    ports.clear();
    for_each_in_subnet(node, [&](PortId port, NodeId peer) {
      if (hops[peer] == kNone || (rank[peer] < rank[node]) != above || hops[peer] + 1 > hops[node]) return;
      if (hops[peer] + 1 < hops[node]) ports.clear();
      hops[node] = hops[peer] + 1;
      ports.push_back(port);
    });
    if (column == kNone || hops[node] == kNone) return;
    std::ranges::sort(ports, {}, [&](PortId port) { return std::pair(place_in_bundle[port], port); });
    table.set(node, column, hops[node], ports);
  }

  // Extends the routes that some of a subnet's switches have to the rest. A switch that can get there by
  // descending must do so, because its table cannot tell whether a packet has descended already.
  void route_subnet(std::uint32_t subnet, std::uint32_t column) {
    const std::vector<NodeId>& order = ranked[subnet];
    for (std::size_t index = order.size(); index-- > 0;) route_via(order[index], false, column);
    for (const NodeId node : order) route_via(node, true, column);
  }

  // Gives a node the ports that lead to neighbours which `wanted` accepts.
  template <typename Wanted>
  void route_directly(NodeId node, std::uint32_t column, Wanted wanted) {
    ports.clear();
    for_each_link(node, [&](PortId port, NodeId peer) {
      if (!wanted(peer)) return;
      ports.push_back(port);
      hops[node] = std::min(hops[node], hops[peer] + 1);
    });
    if (!ports.empty()) table.set(node, column, hops[node], ports);
  }

  void route_column(NodeId leaf, std::uint32_t column) {
    std::ranges::fill(hops, kNone);
    hops[leaf] = 0;
    table.set(leaf, column, 0, {});
    std::vector<std::uint32_t> reached = {manager.subnet_of_[leaf]};
    for (std::size_t next = 0; next < reached.size(); ++next) {
      const std::uint32_t subnet = reached[next];
      route_subnet(subnet, column);
      std::vector<NodeId> routers;
      for (const NodeId node : ranked[subnet]) {
        if (hops[node] == kNone) continue;
        for_each_link(node, [&](PortId, NodeId router) {
          if (manager.subnet_of_[router] != kNone || hops[router] != kNone) return;
          route_directly(router, column, [&](NodeId peer) {
            return manager.subnet_of_[peer] == subnet && hops[peer] != kNone;
          });
          routers.push_back(router);
        });
      }
      // Destinations take turns among parallel routers.
      for (std::size_t turn = 0; turn < routers.size(); ++turn) {
        enter_subnets_behind(routers[(column + turn) % routers.size()], column, reached);
      }
    }
  }

  void enter_subnets_behind(NodeId router, std::uint32_t column, std::vector<std::uint32_t>& reached) {
    for_each_link(router, [&](PortId, NodeId gateway) {
      if (std::ranges::find(reached, manager.subnet_of_[gateway]) != reached.end()) return;
      reached.push_back(manager.subnet_of_[gateway]);
      route_directly(gateway, column, [&](NodeId peer) { return peer == router; });
    });
  }

  // A switch's stride is the number of ways by which the switches below it have already split the LIDs.
  void set_strides(std::uint32_t subnet) {
    const std::vector<NodeId>& order = ranked[subnet];
    std::vector<NodeId> above;
    for (std::size_t index = order.size(); index-- > 0;) {
      const NodeId node = order[index];
      above.clear();
      for_each_in_subnet(node, [&](PortId, NodeId peer) {
        if (rank[peer] < rank[node]) above.push_back(peer);
      });
      std::ranges::sort(above);
      above.erase(std::unique(above.begin(), above.end()), above.end());
      const auto stride = static_cast<std::uint32_t>(
          std::min<std::size_t>(manager.strides_[node] * above.size(), kUnicastLids));
      for (const NodeId peer : above) manager.strides_[peer] = std::max(manager.strides_[peer], stride);
    }
  }
};

void SubnetManager::sweep(const std::vector<bool>& link_works, const std::vector<NodeId>& leaves,
                          ForwardingTable& table) {
  Sweep sweep{*this, topology_, link_works, table};
  strides_.assign(topology_.nodes.size(), 1);
  for (std::uint32_t subnet = 0; subnet < members_.size(); ++subnet) {
    sweep.rank_subnet(subnet);
    sweep.set_strides(subnet);
  }
  for (std::uint32_t column = 0; column < leaves.size(); ++column) sweep.route_column(leaves[column], column);
}

}  // namespace weft::sim

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sim/routing/forwarding_table.h"
#include "sim/topology/topology.h"

namespace weft::sim {

// The managers of all of an InfiniBand fabric's subnets, which are the parts that routers separate.
//
// Routes within a subnet are up*/down*: switches are ranked, and no route climbs after it has descended,
// so buffers cannot wait for each other in a cycle. Between subnets a packet goes to a router, which
// forwards by the subnet prefix of its GID.
class SubnetManager {
 public:
  static constexpr std::uint32_t kUnicastLids = 0xBFFF;

  // Finds the subnets and assigns LIDs. Refuses a subnet that needs more than there are.
  explicit SubnetManager(const Topology& topology);

  // Fills the table, whose columns are these leaves, with routes over the links that work.
  void sweep(const std::vector<bool>& link_works, const std::vector<NodeId>& leaves, ForwardingTable& table);

  // Which of several equal ports a switch uses for a LID. This is d-mod-k: in a full fat tree, each link
  // down carries the traffic of just one destination.
  [[nodiscard]] std::uint32_t pick(NodeId at, PortId destination, std::size_t ports) const {
    return static_cast<std::uint32_t>((lids_[destination] - 1) / strides_[at] % ports);
  }

  // Neither counts scale-up switches, which are routed like subnets but are not InfiniBand.
  [[nodiscard]] std::uint32_t subnets() const { return subnets_; }
  [[nodiscard]] std::uint32_t lids_assigned() const { return lids_assigned_; }
  [[nodiscard]] bool has_routers() const { return has_routers_; }
  [[nodiscard]] std::uint32_t lid(PortId host_port) const { return lids_[host_port]; }
  [[nodiscard]] std::string gid(PortId host_port) const;

 private:
  struct Sweep;

  void find_subnets();
  void assign_lids();

  const Topology& topology_;
  std::vector<std::uint32_t> subnet_of_;      // By node; kNone for hosts and routers.
  std::vector<std::vector<NodeId>> members_;  // The switches of each subnet.
  std::vector<std::uint32_t> lids_;           // By host port.
  std::uint32_t subnets_ = 0;
  std::uint32_t lids_assigned_ = 0;
  bool has_routers_ = false;
  std::vector<std::uint32_t> strides_;  // By node.
};

}  // namespace weft::sim

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sim/core/memory_budget.h"
#include "sim/topology/topology.h"

namespace weft::sim {

// One message. It begins at `start`, or when its gate lets it through if that is later.
struct Flow {
  NodeId source;
  NodeId destination;
  std::uint64_t bytes;
  Time start = 0;
  std::uint8_t priority = kDefaultPriority;
  // Flows of one connection share a queue pair: they have the same ends and priority, and keep their order.
  std::uint32_t connection = kNone;
  std::uint32_t gate = kNone;
};

struct Gate {
  std::uint32_t count = 0;     // Triggers it waits for before it lets all its flows through.
  bool one_at_a_time = false;  // Instead, each trigger lets the next flow through.
};

struct Trigger {
  enum class When : std::uint8_t { kArrived, kAcknowledged };
  FlowId flow;
  When when;
  std::uint32_t gate;
};

struct Collective {
  std::uint32_t ranks;
  std::uint64_t bytes;
  double bus_factor;  // Bus bandwidth over algorithm bandwidth.
};

// The flows of one [[traffic]] or [[flow]], which the results also sum up on their own.
struct Group {
  std::string name;
  std::string origin;
  FlowId first = 0;
  FlowId end = 0;
  std::optional<Collective> collective;
};

struct Workload {
  std::vector<Flow> flows;
  std::vector<Gate> gates;
  std::vector<Trigger> triggers;
  std::vector<Group> groups;
  std::uint32_t connections = 0;
  std::vector<PortId> failed_links;  // A traffic file of htsim's may take links out.

  // Call before adding so many flows.
  void claim_flows(MemoryBudget& budget, double count) const;
  // Gives a flow that names no connection one of its own.
  FlowId add(Flow flow);
  std::uint32_t add_gate(Gate gate = {});
  // Makes the gate wait for one more trigger.
  void wait_for(FlowId flow, Trigger::When when, std::uint32_t gate);
};

Workload build_workload(const Scenario& scenario, const Topology& topology, MemoryBudget& budget);

}  // namespace weft::sim

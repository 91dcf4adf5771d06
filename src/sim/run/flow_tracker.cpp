#include "sim/run/flow_tracker.h"

#include <algorithm>
#include <numeric>

#include "sim/core/errors.h"

namespace weft::sim {
namespace {

Time ideal_time(const Flow& flow, const Path& path, const FabricNeeds& packets) {
  const std::uint64_t wire_bytes =
      flow.bytes + model::divide_up(flow.bytes, packets.payload_bytes) * packets.overhead_bytes;
  const auto first_bytes = static_cast<std::uint32_t>(
      std::min<std::uint64_t>(wire_bytes, packets.payload_bytes + packets.overhead_bytes));
  return path.round_trip(first_bytes, packets.ack_wire_bytes) +
         transmit_time(static_cast<double>(wire_bytes - first_bytes), path.slowest_gbps * path.rails);
}

}  // namespace

template <typename Item, typename KeyOf>
FlowTracker::Buckets::Buckets(std::size_t keys, const std::vector<Item>& all, KeyOf key_of) : ends(keys + 1) {
  for (const Item& item : all) {
    if (item.*key_of != kNone) ++ends[item.*key_of];
  }
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0U);
  items.resize(ends.back());
  for (std::uint32_t index = 0; index < all.size(); ++index) {
    if (all[index].*key_of != kNone) items[ends[all[index].*key_of]++] = index;
  }
}

FlowTracker::FlowTracker(const Workload& workload, const FabricPlan& plan, const Routes& routes,
                         Fabric& fabric, Transport& transport)
    : workload_(workload),
      fabric_(fabric),
      transport_(transport),
      records_(workload.flows.size()),
      triggers_by_flow_(workload.flows.size(), workload.triggers, &Trigger::flow),
      flows_by_gate_(workload.gates.size(), workload.flows, &Flow::gate),
      firings_(workload.gates.size()) {
  for (const Group& group : workload.groups) {
    for (FlowId id = group.first; id < group.end; ++id) {
      const Flow& flow = workload.flows[id];
      const Path path = routes.path(flow.source, flow.destination);
      if (path.rails == 0) {
        refuse(group.origin, "no path leads from {} to {}", plan.topology.nodes[flow.source].name,
               plan.topology.nodes[flow.destination].name);
      }
      records_[id].ideal = ideal_time(flow, path, plan.needs);
      total_bytes_ += static_cast<double>(flow.bytes);
      if (flow.gate == kNone) release(id);
    }
  }
  if (!busy()) refuse(workload.groups.front().origin, "every flow waits for another, so none can begin");
}

void FlowTracker::release(FlowId flow) {
  const Time at = std::max(fabric_.now(), workload_.flows[flow].start);
  ++unfinished_;
  first_start_ = std::min(first_start_, at);
  last_activity_ = std::max(last_activity_, at);
  fabric_.schedule_start(at, flow);
}

void FlowTracker::start(FlowId flow) {
  records_[flow].start = fabric_.now();
  transport_.start(fabric_.now(), flow);
}

void FlowTracker::delivered(FlowId flow, std::uint64_t bytes) {
  delivered_bytes_ += bytes;
  last_activity_ = std::max(last_activity_, fabric_.now());
  const std::uint64_t total = records_[flow].delivered_bytes += bytes;
  if (total < workload_.flows[flow].bytes) return;
  if (total > workload_.flows[flow].bytes) throw std::logic_error("a transport delivered some bytes twice");
  fire(flow, Trigger::When::kArrived);
}

void FlowTracker::acknowledged(FlowId flow) {
  if (records_[flow].delivered_bytes != workload_.flows[flow].bytes || records_[flow].done()) {
    throw std::logic_error("a transport completed a flow too early, or twice");
  }
  records_[flow].finish = fabric_.now();
  fire(flow, Trigger::When::kAcknowledged);
  end_one();
}

void FlowTracker::failed(FlowId flow) {
  records_[flow].failed = true;
  end_one();
}

void FlowTracker::end_one() {
  if (--unfinished_ == 0) fabric_.stop();
}

void FlowTracker::fire(FlowId flow, Trigger::When when) {
  for (const std::uint32_t index : triggers_by_flow_[flow]) {
    const Trigger& trigger = workload_.triggers[index];
    if (trigger.when != when) continue;
    const Gate& gate = workload_.gates[trigger.gate];
    const std::span<const FlowId> waiting = flows_by_gate_[trigger.gate];
    const std::uint32_t firings = ++firings_[trigger.gate];
    if (gate.one_at_a_time) {
      if (firings <= waiting.size()) release(waiting[firings - 1]);
    } else if (firings == gate.count) {
      for (const FlowId next : waiting) release(next);
    }
  }
}

}  // namespace weft::sim

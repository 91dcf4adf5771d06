#include "sim/run/summarise.h"

#include <algorithm>
#include <numeric>

namespace weft::sim {
namespace {

// By nearest rank, so that it is a value that occurred.
std::size_t rank_of(double share, std::size_t count) {
  return std::clamp<std::size_t>(static_cast<std::size_t>(std::ceil(share * static_cast<double>(count))), 1,
                                 count);
}

// Sorts the values.
Spread spread_of(std::vector<double>& values) {
  if (values.empty()) return {};
  std::ranges::sort(values);
  return {std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size()),
          values.front(), values[rank_of(0.5, values.size()) - 1], values[rank_of(0.99, values.size()) - 1],
          values.back()};
}

FlowSummary summary_of(std::span<const FlowRecord> records, Time run_end, std::vector<double>& fcts_us) {
  FlowSummary summary{.flows = records.size()};
  std::vector<double> slowdowns;
  fcts_us.clear();
  Time first = run_end;
  Time last = 0;
  for (const FlowRecord& record : records) {
    summary.failed += record.failed ? 1 : 0;
    summary.delivered_bytes += record.delivered_bytes;
    first = std::min(first, record.start);
    last = std::max(last, std::min(record.finish, run_end));
    if (!record.done()) continue;
    fcts_us.push_back(to_us(record.finish - record.start));
    slowdowns.push_back(fcts_us.back() / to_us(std::max<Time>(record.ideal, 1)));
  }
  summary.done = fcts_us.size();
  summary.duration = last - first;
  summary.fct_us = spread_of(fcts_us);
  summary.slowdown = spread_of(slowdowns);
  return summary;
}

}  // namespace

double FlowSummary::algorithm_bandwidth() const {
  return collective && done == flows ? rate_gbps(static_cast<double>(collective->bytes), duration) / 8 : 0;
}

double FlowSummary::bus_bandwidth() const {
  return collective ? algorithm_bandwidth() * collective->bus_factor : 0;
}

std::uint64_t Result::drops() const {
  return std::accumulate(fabric.drops.begin(), fabric.drops.end(), std::uint64_t{0});
}

void summarise_setup(const FabricPlan& plan, const Routes& routes, Result::Setup& setup) {
  const Topology& topology = plan.topology;
  setup.topology = topology.description;
  setup.hosts = topology.hosts;
  setup.switches = topology.nodes.size() - topology.hosts;
  setup.links = topology.links.size();
  setup.host_gbps = topology.host_gbps();
  setup.packets = plan.needs;
  setup.credits = plan.credits;
  setup.pfc = plan.pfc;
  setup.trimming = plan.trimming;
  setup.direct_signal = plan.direct_signal;
  setup.adaptive_routing = plan.scenario.switches.adaptive_routing;
  setup.ecn = plan.ecn;
  setup.pause_limits = plan.pause_limits(topology.ports[0].peer);
  setup.switch_headroom_bytes = plan.headroom_bytes(topology.ports[0].peer_node);
  setup.switch_pool_bytes = plan.shared_pool_bytes(topology.ports[0].peer_node);
  if (const SubnetManager* manager = routes.subnet_manager()) {
    setup.subnets = std::max(manager->subnets(), 1U);
    setup.lids = manager->lids_assigned();
  }
}

void summarise_flows(const Workload& workload, const std::vector<FlowRecord>& records, Result& result) {
  std::vector<double> fcts_us;
  for (const Group& group : workload.groups) {
    const auto own = std::span(records).subspan(group.first, group.end - group.first);
    FlowSummary& summary = result.groups.emplace_back(summary_of(own, result.end, fcts_us));
    summary.name = group.name;
    summary.collective = group.collective;
  }
  result.all = summary_of(records, result.end, fcts_us);

  // Every hundredth, and every thousandth of the tail.
  std::size_t last_rank = 0;
  for (int thousandths = 0; thousandths <= 1000 && !fcts_us.empty();
       thousandths += thousandths < 990 ? 10 : 1) {
    const std::size_t rank = rank_of(thousandths / 1000.0, fcts_us.size());
    if (rank == std::exchange(last_rank, rank)) continue;
    result.fct_curve.emplace_back(fcts_us[rank - 1],
                                  static_cast<double>(rank) / static_cast<double>(records.size()));
  }
}

void summarise_fabric(const Fabric& fabric, Result& result) {
  const FabricState& state = fabric.state();
  const Topology& topology = state.plan.topology;
  result.fabric = state.counters;
  if (state.plan.pfc && result.fabric.peak_headroom_bytes == 0) {
    result.fabric.peak_headroom_limit_bytes = result.setup.pause_limits.headroom_bytes;
  }
  result.bytes_under_way = fabric.bytes_under_way();
  for (const Lane& lane : state.lanes) {
    result.peak_queue_bytes = std::max<std::uint64_t>(result.peak_queue_bytes, lane.peak_bytes);
  }

  std::vector<std::pair<Time, PortId>> blocked;
  for (PortId port = 0; port < state.ports.size(); ++port) {
    if (const Time time = state.blocked_time(port, state.now); time > 0) blocked.emplace_back(-time, port);
  }
  result.ports_ever_blocked = blocked.size();
  std::ranges::sort(blocked);
  blocked.resize(std::min<std::size_t>(blocked.size(), 10));
  for (const auto& [negated, port] : blocked)
    result.most_blocked.push_back({topology.port_name(port), -negated});

  if (const std::optional<Deadlock>& deadlock = fabric.deadlock()) {
    Result::NamedDeadlock named{deadlock->since, deadlock->lane};
    for (const PortId port : deadlock->cycle)
      named.switches.push_back(topology.nodes[topology.ports[port].node].name);
    result.deadlock = std::move(named);
  }
}

void list_flows(const Workload& workload, const std::vector<FlowRecord>& records, const Topology& topology,
                const Routes& routes, Result& result) {
  result.flows.reserve(records.size());
  for (FlowId flow = 0; flow < records.size(); ++flow)
    result.flows.push_back({workload.flows[flow], records[flow]});
  for (NodeId host = 0; host < topology.hosts; ++host) {
    const SubnetManager* manager = routes.subnet_manager();
    result.host_names.push_back(topology.nodes[host].name);
    result.host_lids.push_back(manager != nullptr ? std::to_string(manager->lid(topology.first_port(host)))
                                                  : "");
    result.host_gids.push_back(manager != nullptr ? manager->gid(topology.first_port(host)) : "");
  }
}

}  // namespace weft::sim

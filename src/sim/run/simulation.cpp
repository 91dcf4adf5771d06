#include "sim/run/simulation.h"

#include <algorithm>
#include <stdexcept>

#include "sim/run/faults.h"
#include "sim/run/flow_tracker.h"
#include "sim/run/sampler.h"
#include "sim/run/summarise.h"

namespace weft::sim {
namespace {

// Claims the packets on the wires and in modest queues, but no more than the traffic has, and returns the
// bytes. It goes by rough sizes, so that a run is refused before its routes are worked out.
double claim_packets(const Topology& topology, const Workload& workload, std::uint32_t mtu_bytes,
                     MemoryBudget& budget) {
  constexpr double kQueuedPerPort = 16;
  constexpr std::size_t kUsualHeaderBytes = 32;
  double room = 0;
  for (const Topology::Link& link : topology.links) {
    room += 2 * (kQueuedPerPort + bytes_in(link.cable.delay(), link.cable.gbps) / mtu_bytes);
  }
  double traffic = 0;
  for (const Flow& flow : workload.flows)
    traffic += static_cast<double>(model::divide_up(flow.bytes, mtu_bytes));
  const double packets = std::ceil(std::min(room, traffic));
  budget.claim(packets, PacketPool::bytes_each(kUsualHeaderBytes), "packets under way");
  return packets * PacketPool::bytes_each(kUsualHeaderBytes);
}

// Runs the fabric from one thing that happens outside it to the next.
struct Clockwork {
  const Scenario& scenario;
  const RunOptions& options;
  Fabric& fabric;
  FlowTracker& tracker;
  Faults& faults;
  Sampler& sampler;
  Time patience;  // With no delivery for this long, a run has stalled.
  std::uint64_t ticks = 0;

  Result::Outcome run() {
    for (;;) {
      faults.apply_due(fabric);
      if (fabric.now() >= scenario.stop_at) return Result::Outcome::kStopped;
      if (fabric.now() == sampler.next_time()) tick();
      if (fabric.now() - std::max(tracker.last_activity(), faults.last_time()) > patience) {
        return Result::Outcome::kStalled;
      }
      const Time limit = std::min({sampler.next_time(), faults.next_time(), scenario.stop_at});
      if (fabric.run_until(limit, tracker)) continue;
      if (!tracker.busy()) return Result::Outcome::kFinished;
      if (faults.next_time() == kNever) return Result::Outcome::kStalled;
      fabric.skip_to(limit);
    }
  }

  void tick() {
    sampler.sample();
    constexpr Time kTicksPerSearch = 32;
    if (++ticks % kTicksPerSearch == 0)
      fabric.look_for_deadlock(fabric.now() - kTicksPerSearch * sampler.interval());
    if (!options.progress) return;
    options.progress(std::max(tracker.share_delivered(), to_us(fabric.now()) / to_us(scenario.stop_at)));
  }
};

void check_conservation(const Result& result) {
  const FabricCounters& counters = result.fabric;
  if (counters.sent_bytes !=
      counters.received_bytes + counters.dropped_bytes + counters.trimmed_bytes + result.bytes_under_way) {
    throw std::logic_error("the simulated fabric did not conserve bytes");
  }
}

}  // namespace

Result simulate(const Scenario& scenario, const RunOptions& options) {
  Result result{.title = scenario.title, .description = scenario.description, .seed = scenario.seed};
  const TransportKind& kind = options.kind != nullptr ? *options.kind : find_transport(scenario.transport);
  result.setup.transport = kind.name;
  result.setup.cc = find_congestion_control(kind, scenario.transport);

  MemoryBudget budget(options.memory_bytes != 0 ? options.memory_bytes : available_memory_bytes());
  const Topology topology = build_topology(scenario, budget);
  const Workload workload = build_workload(scenario, topology, budget);
  Faults faults(scenario, topology, workload);
  if (options.timeline) Sampler::claim_memory(budget, topology);
  const double packet_bytes = claim_packets(topology, workload, scenario.transport.mtu_bytes, budget);
  Routes routes(topology, kind.infiniband ? Routes::Style::kSubnetManager : Routes::Style::kShortestPaths,
                budget);
  const Path longest = routes.longest_path();
  const auto transport = kind.make({scenario, result.setup.cc, topology, routes, workload, longest, budget});
  const FabricPlan plan(scenario, topology, workload, transport->needs(), kind.infiniband);
  budget.claim(static_cast<double>(topology.ports.size() * plan.lane_numbers.size()),
               sizeof(Lane) + sizeof(LaneHistory), "queues");

  Fabric fabric(plan, routes, *transport);
  // How far the queues grow is what the run is to find out, so they may have all that is left.
  fabric.limit_packets((packet_bytes + budget.left_bytes()) /
                       PacketPool::bytes_each(plan.needs.header_space_bytes));
  FlowTracker tracker(workload, plan, routes, fabric, *transport);
  transport->attach(fabric.network(), tracker);
  summarise_setup(plan, routes, result.setup);
  result.setup.round_trip =
      longest.round_trip(plan.needs.payload_bytes + plan.needs.overhead_bytes, plan.needs.ack_wire_bytes);
  if (options.check_only) return result;

  Sampler sampler(fabric.state(), workload, tracker.records(), tracker.first_start(), options.timeline);
  const Time patience = kSecond + 20 * scenario.transport.timeout.value_or(0) + 100 * result.setup.round_trip;
  result.outcome = Clockwork{scenario, options, fabric, tracker, faults, sampler, patience}.run();
  result.end = fabric.now();
  fabric.look_for_deadlock(fabric.now());

  sampler.finish(result);
  summarise_flows(workload, tracker.records(), result);
  summarise_fabric(fabric, result);
  if (options.flows) list_flows(workload, tracker.records(), topology, routes, result);
  result.transport = transport->counters();
  result.reroutes = faults.reroutes();
  if (result.outcome == Result::Outcome::kFinished && result.all.done < result.all.flows) {
    result.outcome = result.all.failed > 0 ? Result::Outcome::kFailed : Result::Outcome::kStalled;
  }
  check_conservation(result);
  return result;
}

}  // namespace weft::sim

#include <bit>
#include <functional>
#include <unordered_map>

#include "sim/core/errors.h"
#include "sim/workload/generators.h"

namespace weft::sim {
namespace {

using Algorithm = TrafficEntry::Algorithm;

// Steps in each of which every rank sends the same amount to one peer.
struct Phase {
  std::uint32_t steps;
  std::uint64_t bytes;
  std::function<NodeId(NodeId)> peer;
};

// An all-gather is these phases backwards, and an allreduce is the one followed by the other.
std::vector<Phase> reduce_scatter_phases(const Generation& job) {
  const std::uint32_t ranks = job.hosts();
  const std::uint64_t bytes = job.traffic.bytes;
  const std::uint32_t local = job.topology.gpus_per_host;
  const Algorithm algorithm =
      job.traffic.algorithm.value_or(local > 1 ? Algorithm::kHierarchical : Algorithm::kRing);
  if (algorithm == Algorithm::kRing) {
    return {{ranks - 1, model::divide_up(bytes, ranks), [=](NodeId rank) { return (rank + 1) % ranks; }}};
  }
  if (algorithm == Algorithm::kHierarchical) {
    if (ranks % local != 0) refuse(job.traffic.origin, "{} ranks do not fill hosts of {} GPUs", ranks, local);
    const auto next_in_host = [=](NodeId rank) { return rank - rank % local + (rank + 1) % local; };
    const auto next_on_rail = [=](NodeId rank) { return (rank + local) % ranks; };
    return {{local - 1, model::divide_up(bytes, local), next_in_host},
            {ranks / local - 1, model::divide_up(bytes, ranks), next_on_rail}};
  }
  if (!std::has_single_bit(ranks)) {
    refuse(job.traffic.origin, "halving-doubling needs a power of two of ranks, not {}", ranks);
  }
  std::vector<Phase> phases;
  for (std::uint32_t distance = 1; distance < ranks; distance *= 2) {
    phases.push_back(
        {1, model::divide_up(bytes, 2 * distance), [=](NodeId rank) { return rank ^ distance; }});
  }
  return phases;
}

class Schedule {
 public:
  explicit Schedule(const Generation& job) : job_(job) {}

  void claim(double steps) const {
    job_.workload.claim_flows(job_.budget, steps * job_.hosts() * job_.traffic.connections);
  }

  // Splits one transfer over the connections between the two ranks, which are kept for later steps.
  void transfer(NodeId source, NodeId destination, std::uint64_t bytes, std::uint32_t gate) {
    Workload& workload = job_.workload;
    const std::uint32_t stripes = job_.traffic.connections;
    const auto [known, added] =
        first_connection_.try_emplace(std::uint64_t{source} << 32 | destination, workload.connections);
    if (added) workload.connections += stripes;
    for (std::uint32_t stripe = 0; stripe < stripes; ++stripe) {
      Flow flow = job_.flow(source, destination, model::divide_up(bytes, stripes));
      flow.connection = known->second + stripe;
      flow.gate = gate;
      workload.add(flow);
    }
  }

  // A rank goes on once what it sent and what it was sent in the step before have both arrived.
  void step(const Phase& phase) {
    Workload& workload = job_.workload;
    const auto begin = static_cast<FlowId>(workload.flows.size());
    const auto first_gate = static_cast<std::uint32_t>(workload.gates.size());
    const bool waits = previous_begin_ != kNone;
    for (NodeId rank = 0; rank < job_.hosts(); ++rank) {
      transfer(rank, phase.peer(rank), phase.bytes, waits ? workload.add_gate() : kNone);
    }
    for (FlowId flow = previous_begin_; flow < begin; ++flow) {
      workload.wait_for(flow, Trigger::When::kArrived, first_gate + workload.flows[flow].source);
      workload.wait_for(flow, Trigger::When::kArrived, first_gate + workload.flows[flow].destination);
    }
    previous_begin_ = begin;
  }

 private:
  const Generation& job_;
  std::unordered_map<std::uint64_t, std::uint32_t> first_connection_;
  FlowId previous_begin_ = kNone;
};

void add_all_to_all(const Generation& job) {
  const std::uint32_t ranks = job.hosts();
  const std::uint32_t parallel = job.traffic.parallel;
  const std::uint32_t stripes = job.traffic.connections;
  Workload& workload = job.workload;
  Schedule schedule(job);
  schedule.claim(ranks - 1);
  for (NodeId rank = 0; rank < ranks; ++rank) {
    for (std::uint32_t shift = 1; shift < ranks; ++shift) {
      std::uint32_t gate = kNone;
      if (parallel != 0 && shift > parallel) {
        gate = workload.add_gate();
        const auto earlier = static_cast<FlowId>(workload.flows.size()) - parallel * stripes;
        for (FlowId flow = earlier; flow < earlier + stripes; ++flow) {
          workload.wait_for(flow, Trigger::When::kAcknowledged, gate);
        }
      }
      schedule.transfer(rank, (rank + shift) % ranks, model::divide_up(job.traffic.bytes, ranks), gate);
    }
  }
}

}  // namespace

void add_collective(const Generation& job) {
  using Pattern = TrafficEntry::Pattern;
  const auto pattern = job.traffic.pattern;
  const double ranks = job.hosts();
  job.workload.groups.back().collective = {job.hosts(), job.traffic.bytes,
                                           (pattern == Pattern::kAllReduce ? 2 : 1) * (ranks - 1) / ranks};
  if (pattern == Pattern::kAllToAll) return add_all_to_all(job);

  const std::vector<Phase> scatter = reduce_scatter_phases(job);
  std::vector<Phase> phases;
  if (pattern != Pattern::kAllGather) phases = scatter;
  if (pattern != Pattern::kReduceScatter) phases.insert(phases.end(), scatter.rbegin(), scatter.rend());
  double steps = 0;
  for (const Phase& phase : phases) steps += phase.steps;
  Schedule schedule(job);
  schedule.claim(steps);
  for (const Phase& phase : phases) {
    for (std::uint32_t step = 0; step < phase.steps; ++step) schedule.step(phase);
  }
}

}  // namespace weft::sim

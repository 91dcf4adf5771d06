#include "sim/run/sampler.h"

#include <algorithm>
#include <map>

namespace weft::sim {

Sampler::Sampler(const FabricState& state, const Workload& workload, const std::vector<FlowRecord>& records,
                 Time origin, bool recording)
    : state_(state),
      records_(records),
      origin_(origin),
      // Over fewer packets than this, a rate would be mostly rounding.
      interval_(std::max(kMicrosecond / 2, transmit_time(16.0 * state.plan.needs.largest_wire_bytes,
                                                         state.plan.topology.host_gbps()))),
      recording_(recording) {
  if (recording) choose_watches(workload);
}

void Sampler::claim_memory(MemoryBudget& budget, const Topology& topology) {
  budget.claim(static_cast<double>(topology.ports.size()),
               static_cast<double>(sizeof(PortTotals) * kMostSamples) / kSamplesPerFrame, "ports to draw");
}

// Each group gets a line, unless there is only one, and it has so few connections that each can.
void Sampler::choose_watches(const Workload& workload) {
  constexpr std::size_t kMostLines = 12;
  const bool by_connection = workload.groups.size() == 1 && workload.connections <= kMostLines;
  const Topology& topology = state_.plan.topology;
  std::map<std::uint32_t, Watch> chosen;
  for (std::uint32_t index = 0; index < std::min(workload.groups.size(), kMostLines); ++index) {
    const Group& group = workload.groups[index];
    for (FlowId id = group.first; id < group.end; ++id) {
      const Flow& flow = workload.flows[id];
      Watch& watch = chosen[by_connection ? flow.connection : index];
      if (watch.flows.empty()) {
        watch.name = by_connection
                         ? topology.nodes[flow.source].name + " to " + topology.nodes[flow.destination].name
                         : group.name;
      }
      watch.flows.push_back(id);
    }
  }
  if (chosen.size() == 1) return;  // It would repeat the total.
  for (auto& [key, watch] : chosen) watches_.push_back(std::move(watch));
}

Sampler::Sample Sampler::look(bool with_ports) const {
  Sample sample{.time = state_.now};
  if (!recording_) return sample;
  if (with_ports) sample.link_works = state_.link_works;
  for (const FlowRecord& record : records_) sample.delivered_bytes += record.delivered_bytes;
  for (const Watch& watch : watches_) {
    std::uint64_t& bytes = sample.watched_bytes.emplace_back();
    for (const FlowId flow : watch.flows) bytes += records_[flow].delivered_bytes;
  }
  for (PortId port = 0; port < state_.ports.size(); ++port) {
    const Time blocked = state_.blocked_time(port, state_.now);
    sample.blocked += blocked;
    sample.longest_queue_bytes = std::max(sample.longest_queue_bytes, state_.queued_bytes(port));
    if (with_ports) {
      sample.ports.push_back(
          {static_cast<float>(to_us(blocked)), static_cast<float>(state_.ports[port].sent_bytes)});
    }
  }
  return sample;
}

void Sampler::sample() {
  samples_.push_back(look(samples_.size() % kSamplesPerFrame == 0));
  if (samples_.size() <= kMostSamples) return;
  for (std::size_t index = 1; 2 * index < samples_.size(); ++index) {
    samples_[index] = std::move(samples_[2 * index]);
    if (index % kSamplesPerFrame != 0) samples_[index].ports = std::vector<PortTotals>();
  }
  samples_.resize(kMostSamples / 2 + 1);
  interval_ *= 2;
}

void Sampler::finish(Result& result) {
  if (!recording_) return;
  // A sliver of an interval would give a wild rate, so it joins the one before.
  if (samples_.size() > 1 && state_.now - samples_.back().time < interval_ / 2) samples_.pop_back();
  samples_.push_back(look(true));
  result.timeline = timeline();
  result.map = map();
}

Timeline Sampler::timeline() const {
  Timeline timeline;
  for (const Watch& watch : watches_) timeline.flows.push_back({watch.name});
  for (std::size_t index = 1; index < samples_.size(); ++index) {
    const Sample& before = samples_[index - 1];
    const Sample& after = samples_[index];
    const Time span = std::max<Time>(after.time - before.time, 1);
    const auto rate = [&](std::uint64_t from, std::uint64_t to) {
      return rate_gbps(static_cast<double>(to - from), span);
    };
    timeline.time_us.push_back(to_us(after.time));
    timeline.goodput_gbps.push_back(rate(before.delivered_bytes, after.delivered_bytes));
    timeline.longest_queue_bytes.push_back(static_cast<double>(after.longest_queue_bytes));
    timeline.blocked_ports.push_back(to_us(after.blocked - before.blocked) / to_us(span));
    for (std::size_t watch = 0; watch < watches_.size(); ++watch) {
      timeline.flows[watch].gbps.push_back(rate(before.watched_bytes[watch], after.watched_bytes[watch]));
    }
  }
  return timeline;
}

FabricMap Sampler::map() const {
  const Topology& topology = state_.plan.topology;
  FabricMap map{.hosts = topology.hosts};
  for (const Topology::Node& node : topology.nodes) map.nodes.push_back(node.name);
  for (const Topology::Link& link : topology.links) map.links.emplace_back(link.lower, link.upper);

  // A large fabric gets fewer frames, to keep the page small.
  constexpr std::size_t kMostDigits = 200'000;
  const std::size_t frames = std::clamp<std::size_t>(kMostDigits / topology.ports.size(), 4, kMostSamples);
  const std::size_t stride = kSamplesPerFrame * model::divide_up(samples_.size(), frames * kSamplesPerFrame);
  for (std::size_t index = 0; index + 1 < samples_.size(); index += stride) {
    map.frames.push_back(frame(samples_[index], samples_[std::min(index + stride, samples_.size() - 1)]));
  }
  return map;
}

FabricMap::Frame Sampler::frame(const Sample& before, const Sample& after) const {
  const Topology& topology = state_.plan.topology;
  const Time span = std::max<Time>(after.time - before.time, 1);
  const auto digit = [](double ninths) {
    return static_cast<char>('0' + std::clamp(static_cast<int>(ninths), 0, 9));
  };
  FabricMap::Frame frame{to_us(after.time), std::string(topology.ports.size(), '0'),
                         std::string(topology.ports.size(), '0')};
  for (PortId id = 0; id < topology.ports.size(); ++id) {
    const Topology::Port& port = topology.ports[id];
    const std::size_t place =
        2 * std::size_t{port.link} + (topology.links[port.link].lower == port.node ? 0 : 1);
    const double blocked_us = after.ports[id].blocked_us - before.ports[id].blocked_us;
    const double gbps = rate_gbps(after.ports[id].sent_bytes - before.ports[id].sent_bytes, span);
    frame.blocked[place] = digit(std::ceil(9 * blocked_us / to_us(span)));  // The briefest pause shows.
    frame.busy[place] = digit(std::round(9 * gbps / topology.cable(id).gbps));
  }
  for (std::uint32_t link = 0; link < after.link_works.size(); ++link) {
    if (!after.link_works[link]) frame.failed_links.push_back(link);
  }
  return frame;
}

}  // namespace weft::sim

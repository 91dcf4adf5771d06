#include "sim/run/faults.h"

#include <algorithm>
#include <set>

#include "sim/core/errors.h"

namespace weft::sim {

using Action = EventEntry::Action;

Faults::Faults(const Scenario& scenario, const Topology& topology, const Workload& workload) {
  for (const PortId port : workload.failed_links) steps_.push_back({0, Change::kLinkDown, port});
  for (const EventEntry& event : scenario.events) {
    if (!event.action) refuse(event.origin, "this event needs an `action`");
    const bool for_host = event.action == Action::kStall || event.action == Action::kResume;
    if (event.host.empty() == for_host || event.link.empty() != for_host) {
      refuse(event.origin, "stall and resume take a `host`; fail, slow and restore take a `link`");
    }
    if (event.gbps.has_value() != (event.action == Action::kSlow) || (event.one_way && !event.gbps)) {
      refuse(event.origin, "slow needs a `rate`, and only slow takes a `rate` or `one_way`");
    }
    if (for_host) {
      steps_.push_back({event.at, event.action == Action::kStall ? Change::kStall : Change::kResume,
                        topology.host(event.host, event.origin)});
    } else {
      add_link_event(event, topology);
    }
  }
  add_reroutes(scenario.switches.reroute_delay);
  std::ranges::stable_sort(steps_, {}, &Step::at);
}

void Faults::add_link_event(const EventEntry& event, const Topology& topology) {
  std::vector<PortId> ports = topology.match(event.link, event.origin);
  if (event.count > ports.size())
    refuse(event.origin, "only {} links match, not {}", ports.size(), event.count);
  if (event.count != 0) ports.resize(event.count);
  for (const PortId port : ports) {
    if (event.action == Action::kFail) {
      steps_.push_back({event.at, Change::kLinkDown, port});
      continue;
    }
    if (event.action == Action::kRestore) steps_.push_back({event.at, Change::kLinkUp, port});
    const double gbps = event.gbps.value_or(topology.cable(port).gbps);
    steps_.push_back({event.at, Change::kRate, port, gbps});
    if (!event.one_way) steps_.push_back({event.at, Change::kRate, topology.ports[port].peer, gbps});
  }
}

// What has failed at time zero was routed around before the run.
void Faults::add_reroutes(Time delay) {
  std::set<Time> times;
  for (const Step& step : steps_) {
    if (step.change == Change::kLinkDown || step.change == Change::kLinkUp) {
      times.insert(step.at == 0 ? 0 : step.at + delay);
    }
  }
  for (const Time at : times) steps_.push_back({at, Change::kReroute});
}

void Faults::apply_due(Fabric& fabric) {
  while (next_time() <= fabric.now()) {
    const Step& step = steps_[next_++];
    switch (step.change) {
      case Change::kLinkDown:
      case Change::kLinkUp:
        fabric.set_link_works(step.subject, step.change == Change::kLinkUp);
        break;
      case Change::kRate:
        fabric.set_rate(step.subject, step.gbps);
        break;
      case Change::kStall:
        fabric.stall(step.subject);
        break;
      case Change::kResume:
        fabric.resume(step.subject);
        break;
      case Change::kReroute:
        fabric.reroute();
        ++reroutes_;
    }
  }
}

}  // namespace weft::sim

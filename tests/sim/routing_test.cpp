#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "sim/runs.h"

namespace weft::sim {
namespace {

using Waits = std::vector<std::set<PortId>>;  // For each port, the ports that its packets may take next.

// Follows every choice from every host to every other, and fails if one leads nowhere.
Waits waits_of(const Topology& topology, const Routes& routes) {
  Waits waits(topology.ports.size());
  for (PortId destination = 0; destination < topology.host_ports(); ++destination) {
    std::vector<PortId> open;
    std::vector<bool> seen(topology.ports.size());
    for (PortId source = 0; source < topology.host_ports(); ++source) open.push_back(source);
    while (!open.empty()) {
      const PortId port = open.back();
      open.pop_back();
      if (port == destination || topology.ports[port].peer == destination || seen[port]) continue;
      seen[port] = true;
      const auto choices = routes.choices(topology.ports[port].peer_node, destination);
      EXPECT_FALSE(choices.empty()) << topology.port_name(port) << " to h" << destination;
      waits[port].insert(choices.begin(), choices.end());
      open.insert(open.end(), choices.begin(), choices.end());
    }
  }
  return waits;
}

bool has_cycle(Waits waits) {
  for (bool changed = true; changed;) {
    changed = false;
    for (std::set<PortId>& next : waits) {
      changed |= std::erase_if(next, [&](PortId port) { return waits[port].empty(); }) > 0;
    }
  }
  return std::ranges::any_of(waits, [](const std::set<PortId>& next) { return !next.empty(); });
}

// A random tree, which keeps it connected, and then links that close cycles.
Topology random_graph(Random& random) {
  const std::uint32_t switches = 4 + random.below(12);
  Topology topology;
  topology.add_hosts(10);
  for (std::uint32_t index = 0; index < switches; ++index) {
    topology.add_node(fmt::format("s{}", index), Topology::Kind::kSwitch);
    if (index > 0) topology.links.push_back({10 + index, 10 + random.below(index)});
  }
  for (NodeId host = 0; host < 10; ++host) topology.links.push_back({host, 10 + random.below(switches)});
  for (int extra = 0; extra < 6; ++extra) {
    const NodeId from = random.below(switches);
    topology.links.push_back({10 + from, 10 + (from + 1 + random.below(switches - 1)) % switches});
  }
  topology.number_ports("test");
  return topology;
}

TEST(SubnetManager, RoutesAnyGraphWithoutACycleAlsoAfterFailures) {
  int cyclic_shortest_paths = 0;
  for (std::uint64_t seed = 1; seed <= 150; ++seed) {
    Random random(seed, Random::Stream::kFabric);
    MemoryBudget budget(1 << 30);
    const Topology topology = random_graph(random);
    cyclic_shortest_paths +=
        has_cycle(waits_of(topology, Routes(topology, Routes::Style::kShortestPaths, budget))) ? 1 : 0;
    Routes routes(topology, Routes::Style::kSubnetManager, budget);
    ASSERT_FALSE(has_cycle(waits_of(topology, routes))) << "seed " << seed;
    std::vector<bool> works(topology.links.size(), true);
    works[works.size() - 1] = works[works.size() - 2] = false;
    routes.recompute(works);
    ASSERT_FALSE(has_cycle(waits_of(topology, routes))) << "seed " << seed;
  }
  EXPECT_GT(cyclic_shortest_paths, 5);  // So the graphs are hard ones, and a cycle can be seen.
}

TEST(SubnetManager, NoTwoFlowsOfAShiftShareALinkInAFatTree) {
  for (const char* topology :
       {"fat-tree:128", "leaf-spine:128 topology.radix=32", "fat-tree:128 topology.radix=16"}) {
    for (const int shift : {1, 21, 64}) {
      std::string settings = fmt::format("transport.name=infiniband topology.kind={}", topology);
      for (int host = 0; host < 128; ++host) {
        settings += fmt::format(" flow.{0}.from={1} flow.{0}.to={2} flow.{0}.size=200kB", host + 1, host,
                                (host + shift) % 128);
      }
      EXPECT_LT(run_with(settings).all.slowdown.max, 1.15) << topology << " shift " << shift;
    }
  }
}

TEST(SubnetManager, RoutersJoinAChainOfSubnetsThatReuseLids) {
  std::string settings =
      "transport.name=infiniband topology.kind=graph:4 topology.switches=a,b,b2,c topology.routers=r,r2,q "
      "traffic.pattern=all-to-all:400kB";
  int link = 0;
  for (const char* ends :
       {"h0,a", "h1,b", "h2,b2", "h3,c", "b,b2", "a,r", "r,b", "a,r2", "r2,b2", "b2,q", "q,c"}) {
    settings += fmt::format(" link.{}.between={}", ++link, ends);
  }
  const Result result =
      run_with(settings + " event.at=3us event.action=fail event.link=a,r", {.flows = true});
  EXPECT_EQ(result.outcome, Result::Outcome::kFinished);
  EXPECT_EQ(result.setup.subnets, 3);
  EXPECT_THAT(result.host_lids, testing::ElementsAre("1", "1", "2", "1"));
  EXPECT_EQ(result.host_gids[3], "fec0:0:0:2:0:0:0:4");
}

}  // namespace
}  // namespace weft::sim

#include "sim/runs.h"

namespace weft::sim {
namespace {

Topology topology_of(const std::string& settings) {
  MemoryBudget budget(1 << 30);
  return build_topology(scenario_of(settings), budget);
}

TEST(Topology, TreesHaveTheUsualCountsAndKeepToTheirRadix) {
  struct Case {
    const char* settings;
    std::size_t switches;
    std::size_t links;
    std::uint32_t radix;
  };
  for (const auto& [settings, switches, links, radix] : {
           Case{"topology.kind=fat-tree:128", 80, 384, 8},
           Case{"topology.kind=fat-tree:8192", 1280, 24576, 32},
           Case{"topology.kind=leaf-spine:2048", 96, 4096, 64},
           Case{"topology.kind=leaf-spine:1024 topology.radix=64", 48, 2048, 64},
           Case{"topology.kind=leaf-spine:192 topology.radix=16 topology.oversubscription=3:1", 20, 256, 16},
           Case{"topology.kind=fat-tree:192 topology.radix=8 topology.oversubscription=3", 56, 320, 8},
           Case{"topology.kind=rail:1024", 48 + 128, 3072, 64},
           Case{"topology.kind=multi-plane:1024", 4 * 48 + 128, 9216, 64},
           Case{"topology.kind=rail:4096", 128 + 128 + 64 + 512, 16384, 64},
       }) {
    const Topology topology = topology_of(settings);
    EXPECT_EQ(topology.nodes.size() - topology.hosts, switches) << settings;
    EXPECT_EQ(topology.links.size(), links) << settings;
    for (NodeId node = 0; node < topology.nodes.size(); ++node) {
      ASSERT_LE(topology.end_port(node) - topology.first_port(node), radix) << settings;
    }
  }
}

TEST(Topology, AnAiFabricPrefersScaleUpThenTheRailThenTheSpine) {
  MemoryBudget budget(1 << 30);
  const Topology topology =
      topology_of("topology.kind=multi-plane:256 topology.rate=200G topology.scale_up_rate=1800G");
  const Routes routes(topology, Routes::Style::kShortestPaths, budget);
  EXPECT_EQ(routes.path(0, 7).slowest_gbps, 1800);
  EXPECT_EQ(routes.path(0, 7).rails, 1);
  EXPECT_EQ(routes.path(3, 251).delay, 2 * kMicrosecond);
  EXPECT_EQ(routes.path(3, 251).rails, 4);
  EXPECT_EQ(routes.path(3, 252).delay, 4 * kMicrosecond);
}

TEST(Topology, OversubscriptionBoundsWhatLeavesALeaf) {
  const Result result = run_with(
      "topology.kind=leaf-spine:8 topology.radix=5 topology.oversubscription=4 transport.cc=none "
      "flow.from=0,1 flow.to=4 flow.size=2MB flow.2.from=2,3 flow.2.to=5 flow.2.size=2MB");
  EXPECT_WITHIN(0.02, result.all.goodput_gbps(), 100.0 * 4096 / 4178);
}

}  // namespace
}  // namespace weft::sim

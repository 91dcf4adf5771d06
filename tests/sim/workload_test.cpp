#include <fmt/core.h>

#include <set>

#include "sim/runs.h"
#include "support/scratch_dir.h"

namespace weft::sim {
namespace {

Workload workload_of(const std::string& settings) {
  MemoryBudget budget(1 << 30);
  const Scenario scenario = scenario_of(settings);
  return build_workload(scenario, build_topology(scenario, budget), budget);
}

TEST(Workload, APermutationUsesEachHostOnceEachWay) {
  std::set<NodeId> sources;
  std::set<NodeId> destinations;
  for (const Flow& flow :
       workload_of("topology.kind=star:50 traffic.pattern=permutation:1k traffic.hosts=40").flows) {
    EXPECT_NE(flow.source, flow.destination);
    EXPECT_TRUE(sources.insert(flow.source).second && destinations.insert(flow.destination).second);
  }
  EXPECT_EQ(sources.size(), 40);
  EXPECT_EQ(sources, destinations);
}

TEST(Workload, ADistributionIsOfferedAtItsLoad) {
  const test::ScratchDir folder;
  for (const char* text : {"0 0\n1000 50\n100000 100\n", "0 0\n1000 0.5\n1000 0.5\n100000 1.0",
                           "Web search\r\nbytes,percent\r\n0,0\r\n1000, 50\r\n,\r\n100000;100\r\n",
                           "\"bytes\",\"share\"\n\"0\",\"0%\"\n\"1000\",\"50%\"\n\"100000\",\"100%\"\n"}) {
    const Workload workload =
        workload_of("topology.kind=star:64 traffic.duration=5ms traffic.pattern=load:60%:" +
                    folder.write("sizes.txt", text));
    double bytes = 0;
    double small = 0;
    for (const Flow& flow : workload.flows) {
      bytes += static_cast<double>(flow.bytes);
      small += flow.bytes <= 1000 ? 1 : 0;
    }
    EXPECT_WITHIN(0.02, rate_gbps(bytes, 5 * kMillisecond), 0.6 * 64 * 100);
    EXPECT_WITHIN(0.02, small, 0.5 * static_cast<double>(workload.flows.size()));
  }
}

TEST(Workload, AFlowWaitsForAllThatItNames) {
  const Result result = run_with(
      "topology.kind=star:5 flow.name=a flow.from=0 flow.to=1 flow.size=1MB flow.2.name=b flow.2.from=2 "
      "flow.2.to=3 "
      "flow.2.size=2MB flow.3.from=3 flow.3.to=4 flow.3.size=1k flow.3.after=a,b",
      {.flows = true});
  // It starts when the later one has arrived, one way before that one's sender knows.
  EXPECT_NEAR(to_us(result.flows[1].record.finish - result.flows[2].record.start), 2, 0.02);
}

TEST(Workload, DepthBoundsTheMessagesUnderWay) {
  const Result result = run_with(
      "topology.kind=pair topology.delay=50us flow.from=0 flow.to=1 flow.size=4096 flow.messages=400 "
      "flow.depth=4");
  EXPECT_WITHIN(0.01, result.all.goodput_gbps(), 4 * 4096 * 8 / 100.34e3);
}

// With nothing in its way, bus bandwidth is the rate of a link, whatever the collective or the algorithm.
TEST(Collective, BusBandwidthIsThatOfALink) {
  for (const char* traffic : {"allreduce:32MiB", "all-gather:32MiB", "reduce-scatter:32MiB",
                              "allreduce:32MiB traffic.algorithm=halving-doubling",
                              "all-gather:32MiB traffic.algorithm=halving-doubling", "all-to-all:32MiB",
                              "all-to-all:32MiB traffic.parallel=1"}) {
    const Result result =
        run_with(fmt::format("topology.kind=star:8 transport.cc=none traffic.pattern={}", traffic));
    EXPECT_WITHIN(0.025, result.groups[0].bus_bandwidth(), 12.5 * 4096 / 4178) << traffic;
  }
}

TEST(Collective, ARingAllreduceTakesTwoRoundsOfSteps) {
  const Result result = run_with("topology.kind=star:16 traffic.pattern=allreduce:16 transport.header=99");
  EXPECT_EQ(result.all.flows, 16 * 30);
  // Each step but the first waits for an acknowledgement to leave, and the last is acknowledged itself.
  EXPECT_NEAR(to_us(result.all.duration), 30 * (2 + 2 * 0.008) + 29 * 0.00792 + 2 + 2 * 0.00792, 0.001);
  EXPECT_DOUBLE_EQ(result.groups[0].bus_bandwidth(), result.groups[0].algorithm_bandwidth() * 30 / 16);
}

TEST(Collective, AHierarchicalAllreduceUsesScaleUpAndEveryPlane) {
  const std::string allreduce =
      "topology.kind=multi-plane:32 transport.cc=none traffic.pattern=allreduce:16MiB ";
  const double wire_bits = 16.0 * (1 << 20) * 8 * 4178 / 4096;
  for (const int connections : {1, 4}) {
    const double expected_ns =
        2 * (wire_bits * 7 / 8 / 3600 + 7 * 500 + wire_bits / 8 * 3 / 4 / (100 * connections) + 3 * 2330);
    EXPECT_WITHIN(
        0.03, to_ns(run_with(fmt::format("{}traffic.connections={}", allreduce, connections)).all.duration),
        expected_ns);
  }
}

}  // namespace
}  // namespace weft::sim

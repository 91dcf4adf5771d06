#include <fmt/core.h>

#include "sim/runs.h"

// The simulator against arithmetic that it does not use itself, and against htsim's published results.
namespace weft::sim {
namespace {

constexpr double kRoceUs = 4178 * 8 / 100e3;  // A full packet at 100G.

TEST(ClosedForm, LoneFlowOfEachTransport) {
  struct Case {
    const char* transport;
    double header_bytes;
    double ack_bytes;
  };
  for (const auto& [transport, header, ack] :
       {Case{"roce", 82, 86}, Case{"irn", 98, 86}, Case{"dctcp", 90, 90}, Case{"infiniband", 28, 32}}) {
    for (const int packets : {1, 500}) {
      const Result result = run_with(
          fmt::format("topology.kind=fat-tree:128 flow.from=0 flow.to=127 flow.size={} transport.name={}",
                      packets * 4096, transport));
      // Six links of 1 us each way, and five switches that store and forward.
      const double expected_us = ((packets + 5) * (4096 + header) + 6 * ack) * 8 / 100e3 + 12;
      EXPECT_WITHIN(0.001, result.all.fct_us.max, expected_us) << transport << packets;
      EXPECT_NEAR(result.all.slowdown.max, 1, 0.001) << transport << packets;
    }
  }
}

TEST(ClosedForm, FecSwitchDelayAndLengthAddUp) {
  const Result result = run_with(
      "topology.kind=star:2 topology.length=100m topology.fec_delay=100ns topology.switch_delay=600ns "
      "transport.op=send flow.from=0 flow.to=1 flow.size=4096");
  EXPECT_NEAR(result.all.fct_us.max, 4 * (0.49 + 0.1) + 2 * 0.6 + 2 * kRoceUs + 2 * 86 * 8 / 100e3, 1e-6);
}

TEST(ClosedForm, IncastKeepsTheLastLinkFull) {
  for (const int senders : {8, 64}) {
    const std::string incast =
        fmt::format("topology.kind=fat-tree:128 traffic.pattern=incast:{}:2048000 ", senders);
    EXPECT_WITHIN(0.002, run_with(incast + "transport.cc=none").all.fct_us.max,
                  senders * 500 * kRoceUs + 13.7);
    EXPECT_WITHIN(0.002, run_with(incast + "transport.name=infiniband").all.fct_us.max,
                  senders * 500 * 4124 * 8 / 100e3 + 13.7);
  }
}

// Each loss costs the K packets of one round trip: goodput falls by (1 - p) / (1 + p (K - 1)).
TEST(ClosedForm, GoBackN) {
  const double packet_us = kRoceUs / 4;
  for (const auto& [delay_us, loss] : {std::pair{5.0, 1e-3}, {5.0, 1e-2}, {1.0, 3e-2}}) {
    const Result result = run_with(fmt::format(
        "topology.kind=pair topology.rate=400G topology.delay={}us topology.loss={} transport.cc=none "
        "flow.from=0 flow.to=1 flow.size=100GB stop_at=100ms",
        delay_us, loss));
    const double slots = 1 + std::ceil((2 * delay_us + packet_us) / packet_us);
    EXPECT_WITHIN(0.02, result.all.goodput_gbps(),
                  400.0 * 4096 / 4178 * (1 - loss) / (1 + loss * (slots - 1)));
  }
}

TEST(ClosedForm, BitErrorsHitLongPacketsInProportion) {
  const Result result = run_with(
      "topology.kind=pair topology.bit_error_rate=1e-6 transport.recovery=selective transport.cc=none "
      "transport.timeout=10us flow.from=0 flow.to=1 flow.size=1GB");
  const double expected =
      static_cast<double>(result.fabric.data_packets) * (1 - std::pow(1 - 1e-6, 8 * 4178)) +
      static_cast<double>(result.fabric.control_packets) * (1 - std::pow(1 - 1e-6, 8 * 86));
  EXPECT_WITHIN(0.04, static_cast<double>(drops_of(result, Drop::kCorrupted)), expected);
}

// As many whole packets as the credits cover go in each loop of the credits.
TEST(ClosedForm, Credits) {
  for (const auto& [metres, buffer_bytes] :
       {std::pair{50, 131072}, {1000, 131072}, {10000, 131072}, {1000, 16640}}) {
    const Result result = run_with(
        fmt::format("topology.kind=pair topology.rate=NDR topology.length={}m transport.name=infiniband "
                    "infiniband.lane_buffer={} flow.from=0 flow.to=1 flow.size=100MB",
                    metres, buffer_bytes));
    const int packets = buffer_bytes / (65 * 64);
    const double loop_ns = 2 * 4.9 * metres + 500 + 4124 * 8 / 400.0;
    EXPECT_WITHIN(0.005, result.all.goodput_gbps(),
                  std::min(400.0 * 4096 / 4124, packets * 4096 * 8 / loop_ns));
  }
}

// One seed's mean varies by several percent with the hash, in htsim as here.
Spread over_twenty_seeds(const std::string& traffic) {
  Spread spread;
  for (int seed = 1; seed <= 20; ++seed) {
    const Result result = run_with(fmt::format(
        "topology.kind=fat-tree:128 traffic.pattern={} transport.cc=none seed={}", traffic, seed));
    EXPECT_EQ(result.drops(), 0);
    spread.mean += result.all.fct_us.mean / 20;
    spread.max += result.all.fct_us.max / 20;
  }
  return spread;
}

// The figures are those of htsim_roce at commit 40ccb05, with PFC alone. Its permutations are not ours.
TEST(Htsim, PermutationMeans) {
  EXPECT_WITHIN(0.10, over_twenty_seeds("permutation:2MB").mean, 475.1);
  const Result large =
      run_with("topology.kind=fat-tree:1024 traffic.pattern=permutation:2MB transport.cc=none");
  EXPECT_WITHIN(0.10, large.all.fct_us.mean, 526.4);
  EXPECT_EQ(large.drops(), 0);
}

TEST(Htsim, Incasts) {
  for (const auto& [senders, mean_us, max_us] : {std::tuple{32, 4155.2, 5219.4}, {64, 8121.1, 10425.2}}) {
    const Spread spread = over_twenty_seeds(fmt::format("incast:{}:2MB", senders));
    EXPECT_WITHIN(0.02, spread.mean, mean_us);
    EXPECT_WITHIN(0.02, spread.max, max_us);
  }
}

TEST(Dcqcn, TwoFlowsConvergeToEqualSharesOfAFullLink) {
  for (const auto& [cc, gbps] :
       {std::pair{"dcqcn", 25}, {"dcqcn", 100}, {"dcqcn", 400}, {"dcqcn-paper", 40}, {"dcqcn-paper", 100}}) {
    const Result result = run_with(
        fmt::format(
            "topology.kind=star:3 topology.rate={} transport.cc={} stop_at=100ms flow.from=1 flow.to=0 "
            "flow.size=1TB flow.2.from=2 flow.2.to=0 flow.2.size=1TB flow.2.start=2ms",
            gbps, cc),
        {.timeline = true});
    const Timeline& timeline = result.timeline;
    const double early = mean_between(timeline, timeline.flows[0].gbps, 50e3, 100e3);
    const double late = mean_between(timeline, timeline.flows[1].gbps, 50e3, 100e3);
    EXPECT_GT(early + late, 0.9 * gbps) << cc << gbps;
    EXPECT_NEAR(early / (early + late), 0.5, 0.05) << cc << gbps;
    EXPECT_EQ(result.fabric.pauses, 0) << cc << gbps;
  }
}

TEST(Dcqcn, ThresholdsScaleWithEachLink) {
  const std::string flows = "topology.kind=star:3 traffic.pattern=incast:2:1GB stop_at=20ms ";
  const auto usual_queue_bytes = [&](const std::string& more) {
    const Timeline timeline = run_with(flows + more, {.timeline = true}).timeline;
    return mean_between(timeline, timeline.longest_queue_bytes, 10e3, 20e3);
  };
  EXPECT_EQ(
      run_with(flows + "topology.rate=800G", {.check_only = true}).setup.ecn.value_or(EcnProfile{}).min_bytes,
      8 * 400'000);
  // The hosts send at 100G in both, and only the rate of the link that is full differs.
  EXPECT_LT(usual_queue_bytes("event.action=slow event.link=leaf0,h0 event.rate=25G"),
            0.5 * usual_queue_bytes(""));
}

}  // namespace
}  // namespace weft::sim

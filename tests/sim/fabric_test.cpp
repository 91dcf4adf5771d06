#include "sim/runs.h"

namespace weft::sim {
namespace {

const std::string kSmallIncast = "topology.kind=star:9 traffic.pattern=incast:8:4MB ";
const std::string kOneFlow = "topology.kind=leaf-spine:8 flow.from=0 flow.to=7 flow.size=10MB ";

TEST(Switch, PfcAndDcqcnAreSwitchedIndependently) {
  const std::string small_buffer = kSmallIncast + "switch.buffer=8MB transport.timeout=1ms ";
  for (const bool pfc : {false, true}) {
    for (const bool dcqcn : {false, true}) {
      const Result result = run_with(small_buffer + (pfc ? "pfc.enabled=on" : "pfc.enabled=off") +
                                     (dcqcn ? " transport.cc=dcqcn" : " transport.cc=none"));
      EXPECT_EQ(result.fabric.pauses > 0, pfc);
      EXPECT_EQ(result.drops() > 0, !pfc);
      EXPECT_EQ(result.transport.congestion_notices > 0, dcqcn);
      EXPECT_EQ(result.all.done, 8);
    }
  }
}

TEST(Switch, AHigherPriorityGoesFirst) {
  const Result result = run_with(
      "topology.kind=star:3 transport.cc=none flow.from=1 flow.to=0 flow.size=2MB flow.priority=0 "
      "flow.2.from=2 flow.2.to=0 flow.2.size=2MB flow.2.priority=6");
  EXPECT_LT(result.groups[1].slowdown.max, 1.01);
  EXPECT_GT(result.groups[0].slowdown.max, 1.9);
}

TEST(Switch, APauseStopsOnlyItsOwnPriority) {
  const std::string flows =
      "topology.kind=leaf-spine:8 topology.radix=5 topology.oversubscription=4 transport.cc=none stop_at=1ms "
      "event.action=stall event.host=0 flow.from=4 flow.to=0 flow.size=1GB "
      "flow.2.from=5 flow.2.to=1 flow.2.size=1MB flow.2.start=500us ";
  EXPECT_EQ(run_with(flows + "flow.2.priority=3").groups[1].delivered_bytes, 0);
  EXPECT_LT(run_with(flows + "flow.2.priority=2").groups[1].slowdown.max, 1.01);
}

TEST(Switch, OnlyTheListedPrioritiesAreLossless) {
  const Result result = run_with(kSmallIncast + "transport.cc=none pfc.priorities=4 stop_at=1ms");
  EXPECT_EQ(result.fabric.pauses, 0);
  EXPECT_GT(drops_of(result, Drop::kQueueFull), 0);
}

// One queue settles where it holds alpha times what is left: alpha / (1 + alpha) of the buffer.
TEST(Switch, ALoneQueueTakesItsShareOfTheBuffer) {
  const Result result = run_with(
      kSmallIncast + "transport.cc=none pfc.enabled=off switch.buffer=3MB switch.alpha=2 stop_at=1ms");
  EXPECT_WITHIN(0.01, static_cast<double>(result.peak_queue_bytes), 2e6);
}

TEST(Switch, TrimmingReplacesDropsAndTimeouts) {
  const std::string lossy = kSmallIncast + "transport.name=irn transport.cc=none switch.queue=50kB ";
  const Result dropping = run_with(lossy);
  const Result trimming = run_with(lossy + "switch.trimming=on");
  EXPECT_GT(dropping.transport.timeouts, 0);
  EXPECT_EQ(trimming.drops() + trimming.transport.timeouts, 0);
  EXPECT_EQ(trimming.transport.resent_packets, trimming.fabric.trims);
  EXPECT_LE(trimming.peak_queue_bytes, 50'000);
}

TEST(Switch, TheDirectSignalBeatsTheWayRoundByTheReceiver) {
  const std::string far_receiver =
      "topology.kind=star:4 link.between=h3,leaf0 link.delay=200us flow.from=0,1,2 flow.to=3 flow.size=20MB ";
  const Result direct = run_with(far_receiver + "switch.direct_signal=on");
  EXPECT_GT(direct.fabric.direct_signals, 0);
  EXPECT_LT(direct.peak_queue_bytes, run_with(far_receiver).peak_queue_bytes / 3);
}

TEST(Switch, TrimmedHeadersLeaveRoomForData) {
  const Result result = run_with(
      "topology.kind=star:201 topology.delay=0 traffic.pattern=incast:20kB transport.name=dctcp "
      "transport.mtu=1024 "
      "switch.queue=100kB switch.trimming=on transport.cc=none transport.window=2048 stop_at=5ms");
  EXPECT_GT(result.fabric.trims, 1000);
  EXPECT_EQ(result.outcome, Result::Outcome::kFinished);
}

TEST(Switch, HeadroomIsReportedForOnePortAmongThoseOfSeveralRates) {
  const FabricCounters counters = run_example("victim-flow").front().fabric;
  EXPECT_LE(counters.peak_headroom_bytes, counters.peak_headroom_limit_bytes);
  EXPECT_GT(counters.peak_headroom_bytes, counters.peak_headroom_limit_bytes * 9 / 10);
}

TEST(Switch, QueuesThatOutgrowTheMemoryEndTheRun) {
  const std::string flood = kSmallIncast + "transport.cc=none transport.mtu=64 pfc.xoff=1MB";
  run_with(flood, {.memory_bytes = 1 << 20, .check_only = true});
  EXPECT_THROW(run_with(flood, {.memory_bytes = 1 << 20}), TooLarge);
}

TEST(Switch, AdaptiveRoutingCostsResendsOnlyWhereGoBackNIsAskedFor) {
  for (const std::string transport : {"roce", "infiniband"}) {
    const std::string settings =
        "topology.kind=fat-tree:16 traffic.pattern=permutation:1MB switch.routing=adaptive transport.name=" +
        transport;
    const Result usual = run_with(settings);
    EXPECT_EQ(usual.transport.resent_packets, 0) << transport;
    const Result in_order = run_with(settings + " transport.recovery=go-back-n");
    EXPECT_GT(in_order.transport.resent_packets, 1000) << transport;
    EXPECT_GT(in_order.all.fct_us.max, 2 * usual.all.fct_us.max) << transport;
  }
}

TEST(Dctcp, HoldsTheQueueNearItsThreshold) {
  const Result result =
      run_with("topology.kind=star:5 traffic.pattern=incast:4:20MB transport.name=dctcp", {.timeline = true});
  EXPECT_WITHIN(0.15, mean_between(result.timeline, result.timeline.longest_queue_bytes, 1000, 5000), 300e3);
  EXPECT_GT(result.all.goodput_gbps(), 97);
  EXPECT_EQ(result.drops(), 0);
}

TEST(Irn, KeepsOneBdpUnderWay) {
  const Result result = run_with(kSmallIncast + "transport.name=irn transport.cc=none");
  EXPECT_WITHIN(0.15, static_cast<double>(result.peak_queue_bytes),
                7.5 * bytes_in(result.setup.round_trip, 100));
}

TEST(Link, SlowsDownAndRecovers) {
  const Result result =
      run_with(kOneFlow +
               "transport.cc=none event.at=200us event.action=slow event.link=leaf3,h7 "
               "event.rate=25G event.2.at=600us event.2.action=restore event.2.link=leaf3,h7");
  EXPECT_WITHIN(0.01, result.all.fct_us.max, run_with(kOneFlow).all.fct_us.max + 300);
}

TEST(Link, ThatFailedBeforeTheRunCostsNothing) {
  for (const std::string transport : {"transport.name=roce", "transport.name=infiniband"}) {
    for (const std::string spine : {" event.link=leaf0,spine0", " event.link=leaf0,spine1"}) {
      const Result result =
          run_with(std::string(kOneFlow).append(transport).append(spine).append(" event.action=fail"));
      EXPECT_EQ(result.drops(), 0);
      EXPECT_LT(result.all.slowdown.max, 1.001);
    }
  }
}

TEST(Link, ThatNeverReturnsFailsItsFlowAndWhatWaitsForIt) {
  const Result result = run_with(
      kOneFlow +
      "flow.name=a flow.2.from=1 flow.2.to=2 flow.2.size=1 flow.2.after=a "
      "transport.timeout=1ms transport.retries=3 event.at=100us event.action=fail event.link=leaf3,spine*");
  EXPECT_EQ(result.outcome, Result::Outcome::kFailed);
  EXPECT_EQ(result.all.failed, 1);
  EXPECT_EQ(result.all.done, 0);
  EXPECT_EQ(result.transport.timeouts, 4);
  EXPECT_GT(drops_of(result, Drop::kNoRoute), 0);
}

TEST(Link, ThatReturnsCarriesTrafficAgain) {
  const Result result =
      run_with(kOneFlow +
               "transport.timeout=1ms event.at=100us event.action=fail event.link=leaf3,spine* "
               "event.2.at=3ms event.2.action=restore event.2.link=leaf3,spine*");
  EXPECT_EQ(result.outcome, Result::Outcome::kFinished);
  EXPECT_EQ(result.reroutes, 2);
  EXPECT_GT(result.end, 4 * kMillisecond);
}

TEST(Link, AFailedPlaneIsLeftForAnother) {
  const Result result = run_with(
      "topology.kind=multi-plane:16 topology.planes=2 flow.from=0 flow.to=8 flow.size=10MB "
      "transport.timeout=2ms "
      "event.at=100us event.action=fail event.link=h8,p0-*");
  EXPECT_EQ(result.outcome, Result::Outcome::kFinished);
  EXPECT_GT(result.drops(), 0);
}

TEST(Infiniband, DefaultCreditsKeepUpWithFastLinksAndScaleUp) {
  const std::string fabric =
      "topology.kind=rail:16 topology.rate=800G transport.name=infiniband flow.size=100MB flow.from=0 ";
  const Result across = run_with(fabric + "flow.to=8");
  EXPECT_LT(across.all.slowdown.max, 1.02);
  EXPECT_EQ(across.setup.subnets, 1);
  EXPECT_LT(run_with(fabric + "flow.to=1 infiniband.lane_buffer=16KiB").all.slowdown.max, 1.01);
}

TEST(Infiniband, ServiceLevelsOfOneLaneShareItsQueue) {
  const std::string flows =
      "topology.kind=star:3 transport.name=infiniband infiniband.high_limit=255 flow.from=1 flow.to=0 "
      "flow.size=2MB flow.priority=0 flow.2.from=2 flow.2.to=0 flow.2.size=2MB flow.2.priority=15 ";
  EXPECT_LT(run_with(flows).groups[0].slowdown.max, 1.01);
  EXPECT_GT(run_with(flows + "infiniband.lanes=0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0").groups[0].slowdown.max, 1.9);
}

}  // namespace
}  // namespace weft::sim

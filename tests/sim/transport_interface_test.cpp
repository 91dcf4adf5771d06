#include <set>

#include "sim/runs.h"

namespace weft::sim {
namespace {

struct Seen {
  std::set<std::uint32_t> rails;
  std::uint64_t signals = 0;
  Time longest_queue = 0;
};

// The least that a spraying transport does: one flow, over every rail and path, resending what was trimmed.
class Scatter final : public Transport {
 public:
  static inline Seen seen;

  explicit Scatter(const TransportSetup& setup) : flow_(setup.workload.flows.front()) {
    seen = {};
    for (std::uint64_t packet = 0; packet < flow_.bytes / 4000; ++packet) unsent_.insert(packet);
    unacknowledged_ = unsent_.size();
  }

  [[nodiscard]] FabricNeeds needs() const override {
    return {.header_space_bytes = sizeof(Header),
            .payload_bytes = 4000,
            .overhead_bytes = 100,
            .largest_wire_bytes = 4100,
            .ack_wire_bytes = 100,
            .trimming = true,
            .direct_signal = true,
            .queue_bytes = 100'000};
  }
  void attach(Network& network, FlowObserver& observer) override {
    network_ = &network;
    observer_ = &observer;
  }
  void start(Time now, FlowId /*flow*/) override {
    channel_ = network_->open({flow_.source, flow_.destination, flow_.priority, 7});
    network_->set_timer(now + kMicrosecond, 0);
  }
  void on_timer(Time /*now*/, std::uint32_t /*token*/) override { network_->wake(channel_); }

  bool poll(Time /*now*/, std::uint32_t tag, std::uint32_t rail, Envelope& envelope,
            HeaderSpace header) override {
    EXPECT_EQ(tag, 7);
    if (unsent_.empty()) return false;
    seen.rails.insert(rail);
    const std::uint64_t packet = unsent_.extract(unsent_.begin()).value();
    envelope = {0, 4100, static_cast<std::uint16_t>(packet), true};
    header.put(Header{{}, packet});
    return true;
  }

  void receive(Time /*now*/, const Arrival& arrival) override {
    const auto& header = arrival.header.as<Header>();
    if (arrival.direct_signal) {
      EXPECT_EQ(arrival.host, flow_.source);
      EXPECT_TRUE(arrival.trimmed && arrival.last_hop);
      ++seen.signals;
      seen.longest_queue = std::max(seen.longest_queue, arrival.queue_delay);
      unsent_.insert(header.packet);
      network_->wake(channel_);
    } else if (!arrival.envelope.data) {
      if (--unacknowledged_ == 0) observer_->acknowledged(0);
    } else if (!arrival.trimmed) {
      observer_->delivered(0, 4000);
      network_->send(arrival.way_back, kControlPriority, {0, 100, arrival.envelope.entropy}).put(header);
    }
  }
  [[nodiscard]] TransportCounters counters() const override { return {}; }

 private:
  struct Header {
    std::array<std::uint64_t, 20> padding;
    std::uint64_t packet;
  };

  const Flow& flow_;
  std::set<std::uint64_t> unsent_;
  std::size_t unacknowledged_;
  Network* network_ = nullptr;
  FlowObserver* observer_ = nullptr;
  ChannelId channel_ = 0;
};

Result run_scatter(const std::string& settings) {
  const TransportKind kind{
      "scatter", {"none"}, false, [](const TransportSetup& setup) -> std::unique_ptr<Transport> {
        return std::make_unique<Scatter>(setup);
      }};
  return run_with(settings, {.kind = &kind});
}

TEST(TransportInterface, OneFlowFillsEveryPlane) {
  const Result result = run_scatter("topology.kind=multi-plane:64 flow.from=0 flow.to=63 flow.size=40MB");
  EXPECT_THAT(Scatter::seen.rails, testing::ElementsAre(0, 1, 2, 3));
  EXPECT_WITHIN(0.02, result.all.goodput_gbps(), 4 * 100.0 * 4000 / 4100);
}

TEST(TransportInterface, ADirectSignalNamesTheTrimmedPacket) {
  const Result result =
      run_scatter("topology.kind=star:2 link.between=h1,* link.rate=50G flow.from=0 flow.to=1 flow.size=4MB");
  EXPECT_EQ(result.outcome, Result::Outcome::kFinished);
  EXPECT_GT(result.fabric.trims, 100);
  EXPECT_EQ(Scatter::seen.signals, result.fabric.trims);
  EXPECT_WITHIN(0.05, to_us(Scatter::seen.longest_queue), 8.0);  // Half the queue, at half the rate.
}

}  // namespace
}  // namespace weft::sim

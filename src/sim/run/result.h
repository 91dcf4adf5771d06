#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sim/fabric/state.h"
#include "sim/transport/transport.h"

namespace weft::sim {

struct FlowRecord {
  Time start = kNever;
  Time finish = kNever;  // When the sender had the last acknowledgement.
  Time ideal = 0;        // How long it would take alone in the fabric.
  std::uint64_t delivered_bytes = 0;
  bool failed = false;

  [[nodiscard]] bool done() const { return finish != kNever; }
};

struct Spread {
  double mean = 0;
  double min = 0;
  double p50 = 0;
  double p99 = 0;
  double max = 0;
};

// Of all flows, or of one group of them.
struct FlowSummary {
  std::string name;
  std::uint64_t flows = 0;
  std::uint64_t done = 0;
  std::uint64_t failed = 0;
  std::uint64_t delivered_bytes = 0;
  Time duration = 0;  // From the first start to the last finish, or to the end of the run.
  Spread fct_us;
  Spread slowdown;
  std::optional<Collective> collective;

  [[nodiscard]] double goodput_gbps() const {
    return rate_gbps(static_cast<double>(delivered_bytes), duration);
  }
  // As nccl-tests defines them, in GB/s.
  [[nodiscard]] double algorithm_bandwidth() const;
  [[nodiscard]] double bus_bandwidth() const;
};

// Each point describes the interval that ends at its time, but for the queue, which is a snapshot.
struct Timeline {
  struct Series {
    std::string name;
    std::vector<double> gbps;
  };
  std::vector<double> time_us;
  std::vector<double> goodput_gbps;
  std::vector<double> longest_queue_bytes;
  std::vector<double> blocked_ports;  // On average.
  std::vector<Series> flows;
};

struct FabricMap {
  // A digit for each direction of each link, first from `lower` to `upper`: ninths of the interval.
  struct Frame {
    double until_us;
    std::string blocked;
    std::string busy;
    std::vector<std::uint32_t> failed_links;
  };
  std::uint32_t hosts = 0;
  std::vector<std::string> nodes;
  std::vector<std::pair<NodeId, NodeId>> links;
  std::vector<Frame> frames;
};

struct FlowRow {
  Flow flow;
  FlowRecord record;
};

struct Result {
  enum class Outcome { kFinished, kFailed, kStopped, kStalled };

  struct NamedDeadlock {
    Time since;
    std::uint32_t lane;
    std::vector<std::string> switches;  // Each waits for the next, and the last for the first.
  };
  struct BlockedPort {
    std::string name;
    Time time;
  };
  struct Setup {
    std::string topology;
    std::uint64_t hosts = 0;
    std::uint64_t switches = 0;
    std::uint64_t links = 0;
    double host_gbps = 0;
    Time round_trip = 0;  // Of the longest path, with nothing queued.
    std::string transport;
    std::string cc;
    FabricNeeds packets;
    bool credits = false;
    bool pfc = false;
    bool trimming = false;
    bool direct_signal = false;
    bool adaptive_routing = false;
    std::optional<EcnProfile> ecn;
    FabricPlan::PauseLimits pause_limits{};  // Of the port that faces the first host.
    std::uint64_t switch_headroom_bytes = 0;
    std::uint64_t switch_pool_bytes = 0;
    std::uint32_t subnets = 0;
    std::uint32_t lids = 0;
  };

  std::string label;
  std::string variant;
  std::vector<std::pair<std::string, std::string>> swept;
  std::string title;
  std::string description;
  std::uint64_t seed = 0;
  Setup setup;

  Outcome outcome = Outcome::kFinished;
  Time end = 0;
  FlowSummary all;
  std::vector<FlowSummary> groups;
  std::vector<std::pair<double, double>> fct_curve;  // Microseconds, and the share of all flows done by then.
  FabricCounters fabric;
  TransportCounters transport;
  std::uint64_t bytes_under_way = 0;
  std::uint64_t peak_queue_bytes = 0;
  std::uint64_t reroutes = 0;
  std::uint64_t ports_ever_blocked = 0;
  std::vector<BlockedPort> most_blocked;
  std::optional<NamedDeadlock> deadlock;

  // Only when asked for.
  Timeline timeline;
  FabricMap map;
  std::vector<FlowRow> flows;           // In the order of `groups`.
  std::vector<std::string> host_names;  // By NodeId.
  std::vector<std::string> host_lids;   // With the GIDs, of each InfiniBand host's first port.
  std::vector<std::string> host_gids;

  [[nodiscard]] std::uint64_t drops() const;
};

}  // namespace weft::sim

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sim/run/result.h"

namespace weft::sim {

// Looks at the fabric at even intervals. Nobody knows how long a run will be, so whenever there are too
// many samples, every other one goes and the interval doubles. Samples hold totals, which survive that.
class Sampler {
 public:
  // It keeps the same pace whether or not it records, because the run's own checks follow that pace.
  Sampler(const FabricState& state, const Workload& workload, const std::vector<FlowRecord>& records,
          Time origin, bool recording);

  static void claim_memory(MemoryBudget& budget, const Topology& topology);

  [[nodiscard]] Time next_time() const { return origin_ + static_cast<Time>(samples_.size()) * interval_; }
  [[nodiscard]] Time interval() const { return interval_; }
  void sample();
  // Takes a last sample, and writes up all of them.
  void finish(Result& result);

 private:
  static constexpr std::size_t kMostSamples = 256;
  static constexpr std::size_t kSamplesPerFrame = 4;

  struct PortTotals {
    float blocked_us;
    float sent_bytes;
  };
  struct Sample {
    Time time = 0;
    std::uint64_t delivered_bytes = 0;
    std::uint64_t longest_queue_bytes = 0;
    Time blocked = 0;
    std::vector<std::uint64_t> watched_bytes;
    std::vector<PortTotals> ports;  // Empty unless a frame of the map may end here.
    std::vector<bool> link_works;
  };
  struct Watch {
    std::string name;
    std::vector<FlowId> flows;
  };

  void choose_watches(const Workload& workload);
  [[nodiscard]] Sample look(bool with_ports) const;
  [[nodiscard]] Timeline timeline() const;
  [[nodiscard]] FabricMap map() const;
  [[nodiscard]] FabricMap::Frame frame(const Sample& before, const Sample& after) const;

  const FabricState& state_;
  const std::vector<FlowRecord>& records_;
  Time origin_;
  Time interval_;
  bool recording_;
  std::vector<Watch> watches_;
  std::vector<Sample> samples_;
};

}  // namespace weft::sim

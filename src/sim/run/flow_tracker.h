#pragma once

#include <cstdint>
#include <vector>

#include "sim/fabric/fabric.h"
#include "sim/run/result.h"

namespace weft::sim {

// Starts each flow when its time and its gate allow, records its fate, and stops the fabric after the last.
class FlowTracker final : public FlowObserver, public Fabric::FlowStarter {
 public:
  // Refuses a flow whose ends are not connected.
  FlowTracker(const Workload& workload, const FabricPlan& plan, const Routes& routes, Fabric& fabric,
              Transport& transport);

  void start(FlowId flow) override;
  void delivered(FlowId flow, std::uint64_t bytes) override;
  void acknowledged(FlowId flow) override;
  void failed(FlowId flow) override;

  [[nodiscard]] const std::vector<FlowRecord>& records() const { return records_; }
  // False once no flow is running or due to start.
  [[nodiscard]] bool busy() const { return unfinished_ > 0; }
  [[nodiscard]] Time first_start() const { return first_start_; }
  // The last delivery, or a start that is still to come.
  [[nodiscard]] Time last_activity() const { return last_activity_; }
  [[nodiscard]] double share_delivered() const {
    return static_cast<double>(delivered_bytes_) / total_bytes_;
  }

 private:
  // Lists of numbers, one for each key, in one array.
  struct Buckets {
    std::vector<std::uint32_t> ends;
    std::vector<std::uint32_t> items;

    template <typename Item, typename KeyOf>
    Buckets(std::size_t keys, const std::vector<Item>& all, KeyOf key_of);
    [[nodiscard]] std::span<const std::uint32_t> operator[](std::size_t key) const {
      return std::span(items).first(ends[key]).subspan(key == 0 ? 0 : ends[key - 1]);
    }
  };

  void release(FlowId flow);
  void fire(FlowId flow, Trigger::When when);
  void end_one();

  const Workload& workload_;
  Fabric& fabric_;
  Transport& transport_;
  std::vector<FlowRecord> records_;
  Buckets triggers_by_flow_;
  Buckets flows_by_gate_;
  std::vector<std::uint32_t> firings_;  // By gate.
  std::uint64_t unfinished_ = 0;
  Time first_start_ = kNever;
  Time last_activity_ = 0;
  std::uint64_t delivered_bytes_ = 0;
  double total_bytes_ = 0;
};

}  // namespace weft::sim

#pragma once

#include <algorithm>
#include <cstdint>

#include "sim/transport/congestion_control.h"
#include "sim/transport/transport.h"

namespace weft::sim {

// DCTCP's window (RFC 8257), counted in packets. It starts at line rate, as is usual on a NIC.
class Dctcp final : public CongestionControl {
 public:
  // A step at 30 kB for each 10 Gb/s.
  static EcnProfile ecn(double line_gbps) {
    const auto threshold_bytes = static_cast<std::uint64_t>(3000 * line_gbps);
    return {threshold_bytes, threshold_bytes, 1};
  }

  explicit Dctcp(double first_window_packets) : window_(first_window_packets) {}

  void on_ack(const Ack& ack) override {
    acknowledged_ += ack.packets;
    if (ack.marked) marked_ += ack.packets;
    if (ack.acknowledged_psn > round_end_ && acknowledged_ > 0) {
      alpha_ += kGain * (static_cast<double>(marked_) / static_cast<double>(acknowledged_) - alpha_);
      acknowledged_ = marked_ = 0;
      round_end_ = ack.next_psn;
    }
    if (ack.marked) return cut(1 - alpha_ / 2, ack.acknowledged_psn, ack.next_psn);
    // A window that is not being used has proved nothing, and does not grow.
    const auto in_use = static_cast<double>(ack.next_psn - ack.acknowledged_psn + ack.packets);
    if (2 * in_use < window_) return;
    window_ += static_cast<double>(ack.packets) / (window_ < slow_start_until_ ? 1 : window_);
  }

  void on_loss(std::uint64_t acknowledged_psn, std::uint64_t next_psn) override {
    cut(0.5, acknowledged_psn, next_psn);
  }

  void on_timeout() override {
    slow_start_until_ = std::max(window_ / 2, slow_start_until_ / 2);
    window_ = 1;
  }

  [[nodiscard]] std::uint64_t window_packets() const override { return static_cast<std::uint64_t>(window_); }

 private:
  static constexpr double kGain = 1.0 / 16;

  // At most once for each window of packets.
  void cut(double factor, std::uint64_t acknowledged_psn, std::uint64_t next_psn) {
    if (acknowledged_psn < next_cut_psn_) return;
    window_ = slow_start_until_ = std::max(window_ * factor, 1.0);
    next_cut_psn_ = next_psn + 1;
  }

  double window_;
  double slow_start_until_ = 0;
  double alpha_ = 1;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t marked_ = 0;
  std::uint64_t round_end_ = 0;
  std::uint64_t next_cut_psn_ = 0;
};

}  // namespace weft::sim

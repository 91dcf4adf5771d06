#pragma once

#include <cstdint>

#include "sim/transport/congestion_control.h"
#include "sim/transport/transport.h"

namespace weft::sim {

// Steps are shares of the line rate, and thresholds grow with it, so one profile serves every link.
struct DcqcnProfile {
  // As published by Zhu et al. for 40G.
  static DcqcnProfile paper(double line_gbps);
  // As Mellanox's NICs behave, after the model of the HPCC authors for 100G.
  static DcqcnProfile nic(double line_gbps);
  void change(const DcqcnSettings& settings, double line_gbps);

  EcnProfile ecn;
  bool like_nic;
  double g;
  Time notice_interval;
  Time alpha_interval;
  Time increase_interval;
  std::uint64_t increase_bytes;
  std::uint32_t recovery_steps;
  double additive_share;
  double hyper_share;
  double min_share;
};

// The sender's half of DCQCN. Its timers are not events: they are caught up with whenever it is asked.
class Dcqcn final : public CongestionControl {
 public:
  Dcqcn(const DcqcnProfile& profile, double line_gbps) : profile_(profile), line_gbps_(line_gbps) {}

  Time on_send(Time now, std::uint32_t wire_bytes) override;
  void on_notice(Time now) override;

 private:
  void catch_up(Time now);
  void increase();

  const DcqcnProfile& profile_;
  double line_gbps_;
  double rate_ = 1;  // Both are shares of the line rate.
  double target_ = 1;
  double alpha_ = 1;
  Time last_cut_ = -1;
  std::uint32_t timer_steps_ = 0;
  std::uint32_t byte_steps_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace weft::sim

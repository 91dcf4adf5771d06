#include "sim/transport/dcqcn.h"

#include <algorithm>

namespace weft::sim {
namespace {

EcnProfile scaled_ecn(double min_bytes, double max_bytes, double probability, double scale) {
  return {static_cast<std::uint64_t>(min_bytes * scale), static_cast<std::uint64_t>(max_bytes * scale),
          probability};
}

}  // namespace

DcqcnProfile DcqcnProfile::paper(double line_gbps) {
  return {.ecn = scaled_ecn(5e3, 200e3, 0.01, line_gbps / 40),
          .like_nic = false,
          .g = 1.0 / 256,
          .notice_interval = 50 * kMicrosecond,
          .alpha_interval = 55 * kMicrosecond,
          .increase_interval = 55 * kMicrosecond,
          .increase_bytes = static_cast<std::uint64_t>(10e6 * line_gbps / 40),
          .recovery_steps = 5,
          .additive_share = 0.04 / 40,
          .hyper_share = 0.2 / 40,
          .min_share = 0.001};
}

DcqcnProfile DcqcnProfile::nic(double line_gbps) {
  return {.ecn = scaled_ecn(400e3, 1600e3, 0.2, line_gbps / 100),
          .like_nic = true,
          .g = 1.0 / 256,
          .notice_interval = 4 * kMicrosecond,
          .alpha_interval = kMicrosecond,
          .increase_interval = 300 * kMicrosecond,
          .increase_bytes = UINT64_MAX,
          .recovery_steps = 1,
          .additive_share = 0.02 / 100,
          .hyper_share = 0.2 / 100,
          .min_share = 0.01};
}

void DcqcnProfile::change(const DcqcnSettings& settings, double line_gbps) {
  g = settings.g.value_or(g);
  notice_interval = settings.notice_interval.value_or(notice_interval);
  increase_interval = settings.increase_interval.value_or(increase_interval);
  if (settings.additive_gbps) additive_share = *settings.additive_gbps / line_gbps;
  if (settings.hyper_gbps) hyper_share = *settings.hyper_gbps / line_gbps;
  if (settings.min_gbps) min_share = std::min(1.0, *settings.min_gbps / line_gbps);
}

Time Dcqcn::on_send(Time now, std::uint32_t wire_bytes) {
  if (rate_ == 1) return 0;
  catch_up(now);
  bytes_ += wire_bytes;
  if (bytes_ >= profile_.increase_bytes) {
    bytes_ = 0;
    ++byte_steps_;
    increase();
  }
  return transmit_time(wire_bytes, rate_ * line_gbps_);
}

void Dcqcn::on_notice(Time now) {
  const bool first = last_cut_ < 0;
  if (!first) {
    // Notices from the receiver keep their distance, give or take queueing; those from switches do not.
    if (now - last_cut_ < profile_.notice_interval * 3 / 4) return;
    catch_up(now);
    const Time calm_periods = (now - last_cut_) / profile_.alpha_interval;
    alpha_ *= std::pow(1 - profile_.g, static_cast<double>(calm_periods));
  }
  if (!profile_.like_nic || timer_steps_ > 0) target_ = rate_;
  rate_ = std::max(rate_ * (1 - alpha_ / 2), profile_.min_share);
  alpha_ = (1 - profile_.g) * alpha_ + profile_.g;
  last_cut_ = now;
  timer_steps_ = byte_steps_ = 0;
  bytes_ = 0;
}

void Dcqcn::catch_up(Time now) {
  while (rate_ < 1 && now >= last_cut_ + (timer_steps_ + 1) * profile_.increase_interval) {
    ++timer_steps_;
    increase();
  }
}

void Dcqcn::increase() {
  const std::uint32_t recovery = profile_.recovery_steps;
  const auto [fewer, more] = std::minmax(timer_steps_, byte_steps_);
  if (profile_.like_nic && more > recovery + 1) {
    target_ += profile_.hyper_share;
  } else if (fewer > recovery) {
    target_ += (fewer - recovery) * profile_.hyper_share;
  } else if (more > recovery) {
    target_ += profile_.additive_share;
  }
  target_ = std::min(target_, 1.0);
  rate_ = (rate_ + target_) / 2;
}

}  // namespace weft::sim

#pragma once

#include <cstdint>
#include <limits>

#include "sim/core/types.h"

namespace weft::sim {

// Holds one connection back, by a rate, a window or both. This base class holds nothing back.
class CongestionControl {
 public:
  struct Ack {
    std::uint64_t packets;  // That it acknowledges for the first time.
    bool marked;
    std::uint64_t acknowledged_psn;  // All before this have arrived.
    std::uint64_t next_psn;          // All before this have been sent.
  };

  virtual ~CongestionControl() = default;

  // Returns how long the next packet must wait after this one begins.
  virtual Time on_send(Time /*now*/, std::uint32_t /*wire_bytes*/) { return 0; }
  virtual void on_notice(Time /*now*/) {}
  virtual void on_ack(const Ack& /*ack*/) {}
  virtual void on_loss(std::uint64_t /*acknowledged_psn*/, std::uint64_t /*next_psn*/) {}
  virtual void on_timeout() {}
  [[nodiscard]] virtual std::uint64_t window_packets() const {
    return std::numeric_limits<std::uint64_t>::max();
  }
};

}  // namespace weft::sim

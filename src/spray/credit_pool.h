#pragma once

#include <algorithm>
#include <cstdint>

#include "spray/packet.h"

namespace weft::spray {

// The bytes that may be on their way to one endpoint, shared equally by the senders that have a backlog.
// A sender can only guess how many others there are in an incast; the receiver can count them.
class CreditPool {
 public:
  explicit CreditPool(std::uint64_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  void set_capacity(std::uint64_t bytes) { capacity_bytes_ = bytes; }
  void join() { ++senders_; }
  void leave() { --senders_; }
  [[nodiscard]] std::uint32_t share_bytes() const {
    return static_cast<std::uint32_t>(
        std::clamp<std::uint64_t>(capacity_bytes_ / std::max(senders_, 1U), 1, Ack::kNoCreditLimit));
  }

 private:
  std::uint64_t capacity_bytes_;
  std::uint32_t senders_ = 0;
};

}  // namespace weft::spray

#pragma once

#include <array>
#include <string>

#include "transport/shm/hub.h"

namespace weft::device {

// A process's counters, which outlast each opening of the device.
class Stats {
 public:
  using ByTransport = std::array<std::uint64_t, transport::kKindNames.size()>;

  // The process has one line in the file. It is rewritten in place, so that it is nearly current even if the
  // process is killed. Where that cannot be done, as on a pipe, it waits for the last call.
  void write(const std::string& path, const transport::shm::Hub* hub, bool last) noexcept;
  // The hub is about to be destroyed.
  void keep(const transport::shm::Hub& hub);

  ByTransport bytes_sent{};
  ByTransport bytes_received{};
  // Multicast has a carrier of its own, whichever transport is chosen.
  std::uint64_t multicast_sent = 0;
  std::uint64_t multicast_received = 0;

 private:
  [[nodiscard]] std::string line(const transport::shm::Hub* hub) const;

  transport::shm::Tally earlier_;
  long position_ = -1;
  bool streamed_ = false;
};

Stats& process_stats();

}  // namespace weft::device

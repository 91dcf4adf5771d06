#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "base/fd.h"
#include "spray/session/inbox.h"

namespace weft::transport::udp {

// Where datagrams are received. It is a memory file, so that the kernel can copy straight out of it into a
// program's memory, and a datagram that came early waits in place.
class ReceivePool {
 public:
  // Datagrams of one sender, end to end, as receive offload joins them.
  struct Arrival {
    std::span<std::byte> bytes;
    std::size_t datagram_bytes;
    bool marked;
    const spray::Keeper& keeper;  // Empty when the pool runs low, so that its bytes are copied instead.
    const sockaddr* from;
    socklen_t from_size;
  };

  static constexpr std::size_t kBatch = 8;

  ReceivePool();

  // The number of arrivals, or minus the errno.
  long receive(int socket, std::size_t most = kBatch);
  // Once for each, and good until the next of either call unless its keeper is copied.
  [[nodiscard]] Arrival arrival(std::size_t index);

  [[nodiscard]] int file() const { return file_.get(); }
  // Where in the file these bytes lie; negative if they are elsewhere.
  [[nodiscard]] std::ptrdiff_t position_of(const std::byte* bytes) const;

 private:
  static constexpr std::size_t kSlabBytes = 64 * 1024;
  static constexpr std::size_t kSlabs = 256;
  // Datagrams that come singly are packed end to end, as offload would have done, so that one system call
  // places many, and those behind a gap do not take a slab each.
  static constexpr std::size_t kSmallestPacked = 512;
  static constexpr std::size_t kLargestPacked = 9 * 1024;

  struct Slot {
    std::size_t slab = 0;
    iovec piece{};
    sockaddr_in6 from{};
    alignas(cmsghdr) std::array<std::byte, 2 * CMSG_SPACE(sizeof(int))> control{};
  };

  void arm(std::size_t index);
  void rearm();
  void reclaim();
  // Trades a slab that is in use for a free one.
  void renew(std::size_t& slab);
  std::span<std::byte> pack(spray::Bytes bytes);

  Fd file_;
  Mapping memory_;
  std::vector<spray::Keeper> keepers_;  // By slab. One that is shared is in use.
  std::vector<std::size_t> free_;
  std::vector<std::size_t> lent_;
  std::array<Slot, kBatch> slots_;
  std::array<mmsghdr, kBatch> messages_{};
  std::size_t filled_ = 0;
  std::size_t packing_slab_ = kBatch;
  std::size_t packed_bytes_ = 0;
  bool can_lend_ = true;
  const spray::Keeper no_keeper_;
};

}  // namespace weft::transport::udp

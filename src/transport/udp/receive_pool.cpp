#include "transport/udp/receive_pool.h"

#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/mman.h>

#include <cstring>
#include <utility>

#include "base/copy.h"
#include "base/syscall.h"

namespace weft::transport::udp {

ReceivePool::ReceivePool()
    : file_(make_memory_file("weft-spray", kSlabs * kSlabBytes)),
      memory_(file_, kSlabs * kSlabBytes, PROT_READ | PROT_WRITE) {
  free_.reserve(kSlabs);
  lent_.reserve(kSlabs);
  for (std::size_t slab = 0; slab < kSlabs; ++slab) keepers_.push_back(std::make_shared<char>());
  for (std::size_t slab = kSlabs; --slab > packing_slab_;) free_.push_back(slab);
  for (std::size_t index = 0; index < kBatch; ++index) {
    slots_[index].slab = index;
    arm(index);
  }
}

void ReceivePool::arm(std::size_t index) {
  Slot& slot = slots_[index];
  slot.piece = {memory_.data() + slot.slab * kSlabBytes, kSlabBytes};
  messages_[index].msg_hdr = {&slot.from, sizeof(slot.from),   &slot.piece,
                              1,          slot.control.data(), slot.control.size()};
}

void ReceivePool::reclaim() {
  std::erase_if(lent_, [&](std::size_t slab) {
    if (keepers_[slab].use_count() == 1) free_.push_back(slab);
    return keepers_[slab].use_count() == 1;
  });
}

// The same few slabs serve for as long as nothing has to wait, so the rest are never even touched.
void ReceivePool::renew(std::size_t& slab) {
  if (keepers_[slab].use_count() == 1) return;
  reclaim();
  lent_.push_back(std::exchange(slab, free_.back()));
  free_.pop_back();
}

void ReceivePool::rearm() {
  for (std::size_t index = 0; index < filled_; ++index) {
    renew(slots_[index].slab);
    arm(index);
  }
  filled_ = 0;
  if (free_.size() <= 2 * kBatch) reclaim();
  // Each arrival may use up one slab, and the packing slab may be owed one.
  can_lend_ = free_.size() > 2 * kBatch;
}

std::span<std::byte> ReceivePool::pack(spray::Bytes bytes) {
  if (packed_bytes_ + bytes.size() > kSlabBytes || keepers_[packing_slab_].use_count() == 1) {
    renew(packing_slab_);
    packed_bytes_ = 0;
  }
  std::byte* place = memory_.data() + packing_slab_ * kSlabBytes + packed_bytes_;
  copy_bytes(place, bytes.data(), bytes.size());
  packed_bytes_ += bytes.size();
  return {place, bytes.size()};
}

long ReceivePool::receive(int socket, std::size_t most) {
  if (filled_ > 0) rearm();
  long count = most > 1 ? system_call(SYS_recvmmsg, socket, messages_.data(), most, 0, nullptr)
                        : system_call(SYS_recvmsg, socket, &messages_[0].msg_hdr, 0);
  if (most == 1 && count >= 0) messages_[0].msg_len = static_cast<unsigned>(std::exchange(count, 1));
  filled_ = static_cast<std::size_t>(std::max(count, 0L));
  return count;
}

ReceivePool::Arrival ReceivePool::arrival(std::size_t index) {
  const Slot& slot = slots_[index];
  msghdr& message = messages_[index].msg_hdr;
  const std::size_t size = messages_[index].msg_len;
  const bool packs = can_lend_ && size >= kSmallestPacked && size <= kLargestPacked;
  std::span<std::byte> bytes(static_cast<std::byte*>(slot.piece.iov_base), size);
  if (packs) bytes = pack(bytes);
  Arrival arrival{.bytes = bytes,
                  .datagram_bytes = size,
                  .marked = false,
                  .keeper = can_lend_ ? keepers_[packs ? packing_slab_ : slot.slab] : no_keeper_,
                  .from = reinterpret_cast<const sockaddr*>(&slot.from),
                  .from_size = message.msg_namelen};
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr; part = CMSG_NXTHDR(&message, part)) {
    int value = 0;  // IPv4 gives its type of service as one byte.
    std::memcpy(&value, CMSG_DATA(part), std::min(sizeof(value), part->cmsg_len - CMSG_LEN(0)));
    if (part->cmsg_level == IPPROTO_UDP) {
      arrival.datagram_bytes = static_cast<std::size_t>(value);
    } else {
      arrival.marked = IPTOS_ECN(value) == IPTOS_ECN_CE;
    }
  }
  return arrival;
}

std::ptrdiff_t ReceivePool::position_of(const std::byte* bytes) const {
  const auto position =
      reinterpret_cast<std::uintptr_t>(bytes) - reinterpret_cast<std::uintptr_t>(memory_.data());
  return position < memory_.size() ? static_cast<std::ptrdiff_t>(position) : -1;
}

}  // namespace weft::transport::udp

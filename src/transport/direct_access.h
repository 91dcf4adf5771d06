#pragma once

#include <linux/futex.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace weft::transport {

// Where a range of one process's memory lies in the file that its peer can map.
struct Ticket {
  std::uint64_t segment = 0;
  std::uint64_t segment_size = 0;
  std::uint64_t start = 0;  // Within the segment.
  std::uint64_t size = 0;
  std::uint64_t era = 0;  // Revoking ends an era, and with it every ticket given so far.
};

// The shared words by which a requester gets into a responder's memory. Each side writes a line of its own.
struct Gate {
  // Added to the era by a responder that has given up waiting for the requester to leave.
  static constexpr std::uint64_t kAbandoned = std::uint64_t{1} << 32;

  alignas(128) std::atomic<std::uint64_t> era;
  alignas(128) std::atomic<std::uint32_t> inside;
  std::atomic<std::uint64_t> bytes_written, bytes_read;
};

// Lets a requester carry out an operation in the responder's memory by itself.
class DirectAccess {
 public:
  struct Traffic {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
  };
  struct Offer {
    Ticket ticket;
    const std::byte* first = nullptr;
  };

  // The responder's side: a part of `allowed` that the peer can map and that overlaps `wanted`, if any.
  virtual std::optional<Offer> offer(std::span<const std::byte> allowed,
                                     std::span<const std::byte> wanted) = 0;
  // What either side has moved this way since the previous call. For statistics only.
  virtual Traffic take_traffic() = 0;

  // The requester's side; the rest needs an open() that worked. Null for a ticket that cannot be used.
  virtual std::byte* open(const Ticket& ticket) = 0;
  // Changes whenever what open() gave becomes useless.
  [[nodiscard]] std::uint64_t era() const { return gate_->era + (*unmappings_ << 48); }

  // These bracket every access. Entering fails if the era has ended. With the responder's store to the era
  // and its load of `inside`, it is Dekker's pattern: one of the two sides sees the other's store.
  bool enter(std::uint64_t wanted_era) {
    gate_->inside = 1;
    if (era() == wanted_era && peer_lives()) return true;
    gate_->inside.store(0, std::memory_order_release);
    return false;
  }
  // Fails if the access may not have counted: the peer has died, or has taken its memory away.
  bool leave(std::uint64_t entered_era, bool wrote, std::uint64_t bytes) {
    std::atomic<std::uint64_t>& count = wrote ? gate_->bytes_written : gate_->bytes_read;
    count.store(count.load(std::memory_order_relaxed) + bytes, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_release);
    gate_->inside.store(0, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return (era() ^ entered_era) < Gate::kAbandoned && peer_lives();
  }

 protected:
  ~DirectAccess() = default;

  Gate* gate_ = nullptr;
  const std::atomic<std::uint32_t>* peer_life_ = nullptr;  // A robust futex that it holds.
  const std::uint64_t* unmappings_ = nullptr;

 private:
  [[nodiscard]] bool peer_lives() const {
    return (peer_life_->load(std::memory_order_acquire) & FUTEX_OWNER_DIED) == 0;
  }
};

}  // namespace weft::transport

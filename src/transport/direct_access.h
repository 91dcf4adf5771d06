#pragma once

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

// Lets a requester carry out an operation in the responder's memory by itself.
class DirectAccess {
 public:
  struct Bytes {
    std::uint64_t written = 0;
    std::uint64_t read = 0;
  };
  struct Offer {
    Ticket ticket;
    const std::byte* first = nullptr;
  };

  // The responder's side: the part of `allowed` around `wanted` that the peer can map, if any.
  virtual std::optional<Offer> offer(std::span<const std::byte> allowed,
                                     std::span<const std::byte> wanted) = 0;

  // The requester's side. Null for a ticket that cannot be used.
  virtual std::byte* open(const Ticket& ticket) = 0;
  // Changes whenever what open() gave becomes useless. Never 0.
  [[nodiscard]] virtual std::uint64_t era() const = 0;
  // Brackets every access. Entering fails if the era has ended. Leaving fails if the peer has died, or has
  // given up waiting for us and taken its memory away, so that the access may not have counted.
  virtual bool enter(std::uint64_t era) = 0;
  virtual bool leave(Bytes moved) = 0;
  // What the peer says it has done in our memory since the previous call. For statistics only.
  virtual Bytes take_served() = 0;

 protected:
  ~DirectAccess() = default;
};

}  // namespace weft::transport

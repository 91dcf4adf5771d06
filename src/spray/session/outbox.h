#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "spray/range_set.h"
#include "spray/session/message.h"

namespace weft::spray {

// The bytes of the outgoing stream that the peer may still need.
class Outbox {
 public:
  // A range of a ring is in two parts, of which the second is mostly empty.
  using Parts = std::array<std::span<std::byte>, 2>;

  [[nodiscard]] std::uint64_t end() const { return end_; }
  [[nodiscard]] std::uint64_t size() const { return end_ - begin_; }

  // Gives the place for the payload. The message joins the stream only by commit(), which must come before
  // any other change.
  Parts draft(const MessageHeader& header);
  void commit(const MessageHeader& header) {
    previous_ = header;
    end_ = draft_end_;
  }

  [[nodiscard]] Parts bytes(Range range) const;
  void forget_before(std::uint64_t offset);
  // Gives back the memory, if it is empty.
  void rest();

 private:
  void reserve(std::size_t more);
  void store(std::uint64_t offset, Bytes from);

  std::unique_ptr<std::byte[]> ring_;
  std::size_t capacity_ = 0;
  std::uint64_t origin_ = 0;  // An offset that lies at the ring's start.
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
  std::uint64_t draft_end_ = 0;
  MessageHeader previous_;
};

}  // namespace weft::spray

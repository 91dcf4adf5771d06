#pragma once

#include <atomic>

#include "verbs/harness/peer.h"

namespace weft::test {

// What one process has checked, over all its threads.
struct Tally {
  std::atomic<std::uint64_t> messages = 0;
  std::atomic<std::uint64_t> bytes = 0;
};

// The other process has gone, and all our work on it has completed one way or the other.
struct PeerGone {};

// One end of a connection on which both ends send, write, read and add at once. They draw sizes and places
// from one seed, so each knows every byte that must arrive. A wrong byte, a hang, or an error while the peer
// lives throws std::runtime_error.
class Exchange {
 public:
  // The ends are 0 and 1.
  Exchange(const Device& device, const Line& line, int end, std::uint64_t seed, Tally& tally);
  void run_round();

 private:
  struct Slice {
    std::size_t from = 0;  // In the pattern.
    std::size_t to = 0;    // In a landing area.
    std::size_t size = 0;
  };
  enum Area : std::uint8_t { kSent, kRead, kWritten, kAlsoWritten, kAreas };

  [[nodiscard]] Slice draw(int end, Area area) const;
  [[nodiscard]] ibv_sge landing(Area area, const Slice& slice) const;
  void await_sends();
  void await_receive(std::size_t size);
  void check(Area area, const Slice& slice);
  [[noreturn]] void on_error(ibv_wc_status status) const;

  const Line& line_;
  int end_;
  std::uint64_t seed_;
  Tally& tally_;
  std::uint32_t round_ = 0;
  Buffer source_;
  Buffer landings_;
  Buffer words_;
  Qp qp_;
  Remote peer_source_;
  Remote peer_landings_;
  Remote peer_words_;
};

// Swaps a value with the other process, or throws PeerGone.
template <typename Value>
Value swap_or_gone(const Line& line, const Value& value) {
  try {
    return line.swap(value);
  } catch (const std::runtime_error&) {
    throw PeerGone();
  }
}

}  // namespace weft::test

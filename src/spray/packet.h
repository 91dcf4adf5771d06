#pragma once

#include <cstdint>
#include <limits>

// What the two ends of a connection tell each other. docs/spray.md has the protocol and its wire format.
//
// Each direction is one stream of bytes. A packet has a number that is never used again, and names the
// part of the stream that it carries. So a resend is a new packet, and may be cut to a new size.
namespace weft::spray {

using Time = std::int64_t;  // Nanoseconds, from any origin.
inline constexpr Time kMicrosecond = 1000;
inline constexpr Time kMillisecond = 1000 * kMicrosecond;
inline constexpr Time kSecond = 1000 * kMillisecond;
inline constexpr Time kNever = std::numeric_limits<Time>::max();

// A rail and a source port on it, as rail * ports_per_rail + port.
using Path = std::uint8_t;
inline constexpr unsigned kMostPaths = 256;

// A sender keeps its unanswered packets within so many numbers, and a receiver remembers as many.
inline constexpr std::uint64_t kNumberSpan = 1 << 16;

// How soon a packet wants to be acknowledged.
enum class Ask : std::uint8_t {
  kLater,  // More packets are sure to follow.
  kSoon,   // Within Profile::ack_delay, which leaves time for a packet to ride on.
  kNow,
  kProbe,  // Now, for the sender has heard nothing for too long.
};

struct Segment {
  std::uint64_t number = 0;
  std::uint64_t offset = 0;
  std::uint16_t size = 0;
  Path path = 0;
  Ask ask = Ask::kLater;
  bool backlog = false;  // More waits behind it, so the sender wants a share of the receiver's credit.

  [[nodiscard]] std::uint64_t end() const { return offset + size; }
};

struct Ack {
  static constexpr std::uint64_t kPackets = 64;
  static constexpr std::uint32_t kNoCreditLimit = std::numeric_limits<std::uint32_t>::max();

  std::uint64_t complete = 0;  // The stream has arrived up to here.
  // Bit i of the three maps is about packet top - i.
  std::uint64_t top = 0;
  std::uint64_t arrived = 0;
  std::uint64_t marked = 0;
  std::uint64_t trimmed = 0;
  std::uint32_t credit_bytes = kNoCreditLimit;  // The most that the sender may have in flight.
  std::uint32_t held_ns = 0;                    // Since the last of them arrived.
  std::uint8_t latest = 0;                      // Which bit that one is.
  Path path = 0;                                // The way it came, and so the way back.
  bool duplicate = false;                       // Something was resent that had not been lost.
};

// What an endpoint knows of its network before it has sent anything.
struct Profile {
  std::uint32_t packet_bytes = 0;  // Stream bytes in a full packet.
  double bytes_per_ns = 0;         // Of the host's links; 0 if unknown.
  Time round_trip = 0;             // Of the longest path when nothing queues, or a guess at it.
  Time noise = 0;                  // Delay that schedulers add, and that says nothing about the network.
  Time ack_delay = 0;              // The longest that a receiver holds an acknowledgement.
  std::uint32_t ack_every_bytes = 0;
  std::uint64_t stream_window_bytes = 0;  // How far a sender may run ahead of the complete part.
  bool trimming = false;

  [[nodiscard]] double bdp_bytes() const { return bytes_per_ns * static_cast<double>(round_trip); }
};

}  // namespace weft::spray

#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace weft::sim {

using Time = std::int64_t;  // Picoseconds.
inline constexpr Time kNanosecond = 1000;
inline constexpr Time kMicrosecond = 1000 * kNanosecond;
inline constexpr Time kMillisecond = 1000 * kMicrosecond;
inline constexpr Time kSecond = 1000 * kMillisecond;
inline constexpr Time kLatestInput = 86'400 * kSecond;  // Leaves room to add a hundred such times.
inline constexpr Time kNever = std::numeric_limits<Time>::max();

inline Time from_ns(double ns) { return std::llround(ns * kNanosecond); }
constexpr double to_ns(Time time) { return static_cast<double>(time) / kNanosecond; }
constexpr double to_us(Time time) { return static_cast<double>(time) / kMicrosecond; }

inline Time transmit_time(double bytes, double gbps) { return from_ns(8 * bytes / gbps); }
constexpr double bytes_in(Time time, double gbps) { return to_ns(time) * gbps / 8; }
constexpr double rate_gbps(double bytes, Time time) { return time > 0 ? 8 * bytes / to_ns(time) : 0; }

using NodeId = std::uint32_t;  // Hosts come first, so a host's number is its NodeId.
using PortId = std::uint32_t;  // One end of a link, and the direction that leaves from it.
using FlowId = std::uint32_t;
inline constexpr std::uint32_t kNone = std::numeric_limits<std::uint32_t>::max();

inline constexpr std::uint32_t kEthernetPriorities = 8;
inline constexpr std::uint32_t kServiceLevels = 16;
inline constexpr std::uint8_t kDefaultPriority = 3;
// Carries congestion notices and trimmed packets. Higher priorities go first.
inline constexpr std::uint8_t kControlPriority = 7;

}  // namespace weft::sim

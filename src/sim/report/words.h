#pragma once

#include <array>

#include "sim/run/result.h"

namespace weft::sim {

// In the order of their enumerators.
inline constexpr std::array<const char*, 4> kOutcomeWords = {"finished", "failed", "stopped", "stalled"};
inline constexpr std::array<const char*, kDropCauses> kDropWords = {"queue_full", "headroom", "corrupted",
                                                                    "link_down",  "no_route", "watchdog"};

}  // namespace weft::sim

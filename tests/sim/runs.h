#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "sim/run/simulation.h"

#define EXPECT_WITHIN(share, value, expected) EXPECT_NEAR(value, expected, (share) * (expected))

namespace weft::sim {

// From settings written as KEY=VALUE with spaces between them.
Scenario scenario_of(const std::string& settings);
Result run_with(const std::string& settings, const RunOptions& options = {});
// The message with which the settings are refused; empty if they are not.
std::string refusal_of(const std::string& settings);

std::string example_path(const std::string& name);
// Every run of a file in examples/sim, with timelines.
std::vector<Result> run_example(const std::string& name);

// Over the points of the timeline that end in the span.
double mean_between(const Timeline& timeline, const std::vector<double>& values, double from_us,
                    double to_us);

inline std::uint64_t drops_of(const Result& result, Drop cause) {
  return result.fabric.drops[static_cast<std::size_t>(cause)];
}

}  // namespace weft::sim

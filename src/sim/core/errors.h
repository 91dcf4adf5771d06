#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string_view>

namespace weft::sim {

// Refuses an input. `origin` says where the user gave it: "run.toml:12" or "--topology".
template <typename... Args>
[[noreturn]] void refuse(std::string_view origin, fmt::format_string<Args...> problem, Args&&... args) {
  throw std::invalid_argument(
      fmt::format("{}: {}", origin, fmt::vformat(problem, fmt::make_format_args(args...))));
}

}  // namespace weft::sim

#pragma once

#include <string_view>

namespace weft {

// Prints "weft: TEXT" on standard error, unless WEFT_QUIET is on or it would repeat the previous line.
void notice(std::string_view text) noexcept;

// The same for a line that the user asked for, which is always printed.
void print_line(std::string_view text) noexcept;

}  // namespace weft

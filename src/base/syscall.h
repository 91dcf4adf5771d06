#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <type_traits>

namespace weft {

// Makes a system call and returns its result or minus the error, leaving errno alone. Unlike libc's
// wrappers this is no cancellation point, and no other preloaded library sees it.
template <typename... Arguments>
long system_call(long number, Arguments... arguments) {
  // syscall() reads whole registers, whose upper half an int would leave undefined.
  [[maybe_unused]] const auto widen = [](auto value) {
    if constexpr (std::is_pointer_v<decltype(value)> || std::is_null_pointer_v<decltype(value)>) {
      return value;
    } else {
      return static_cast<long>(value);
    }
  };
  const int saved = errno;
  const long result = ::syscall(number, widen(arguments)...);
  if (result != -1) return result;
  const int error = errno;
  errno = saved;
  return -error;
}

}  // namespace weft

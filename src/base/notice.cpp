#include "base/notice.h"

#include <sys/uio.h>

#include <array>
#include <atomic>
#include <csignal>
#include <functional>

#include "base/settings.h"
#include "base/syscall.h"

namespace weft {

void notice(std::string_view text) noexcept {
  static std::atomic<std::size_t> previous = 0;
  const std::size_t digest = std::hash<std::string_view>()(text);
  if (!quiet_requested() && previous.exchange(digest) != digest) print_line(text);
}

void print_line(std::string_view text) noexcept {
  // Standard error may be a closed pipe, and its SIGPIPE must not reach the program.
  sigset_t pipe_signal;
  sigset_t before;
  sigemptyset(&pipe_signal);
  sigaddset(&pipe_signal, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);
  const auto part = [](std::string_view words) {
    return iovec{const_cast<char*>(words.data()), words.size()};
  };
  const std::array line{part("weft: "), part(text), part("\n")};
  if (system_call(SYS_writev, STDERR_FILENO, line.data(), line.size()) == -EPIPE) {
    const timespec at_once{};
    system_call(SYS_rt_sigtimedwait, &pipe_signal, nullptr, &at_once, NSIG / 8);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace weft

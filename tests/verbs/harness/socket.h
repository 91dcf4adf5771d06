#pragma once

#include <string>

#include "verbs/harness/queue_pair.h"

namespace weft::test {

inline constexpr int kFirstPort = 23552;
inline constexpr int kPortShift = 14;

// The port on which the process of this QP listens.
inline int port_of(const Qp& qp) { return kFirstPort + static_cast<int>(qp.number() >> kPortShift); }

// A blocking TCP socket on loopback.
class Socket {
 public:
  Socket();
  ~Socket();
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  [[nodiscard]] int fd() const { return fd_; }
  void dial(int port) const;
  void listen_on(int port) const;
  // Takes a free port of Weft's range, and returns a QP number that leads there.
  [[nodiscard]] std::uint32_t pose_as_device() const;
  [[nodiscard]] Socket answer() const;
  void say(std::string_view bytes) const;
  // Waits for some bytes; empty once the other end has closed.
  [[nodiscard]] std::string hear() const;
  [[nodiscard]] bool is_hung_up_on() const;

 private:
  explicit Socket(int fd);
  [[nodiscard]] bool try_listening(int port) const;

  int fd_;
};

}  // namespace weft::test

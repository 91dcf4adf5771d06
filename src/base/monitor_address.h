#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <string>

namespace weft {

// The abstract socket on which a process answers `weft stat` and `weft fault`. Its name is the user's prefix,
// the process's number, a slash and a random number.
class MonitorAddress {
 public:
  static std::string prefix() { return "weft-monitor/" + std::to_string(geteuid()) + "/"; }

  explicit MonitorAddress(const std::string& name)
      : size_(offsetof(sockaddr_un, sun_path) + 1 +
              name.copy(&address_.sun_path[1], sizeof(address_.sun_path) - 1)) {}
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  [[nodiscard]] socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX};
  socklen_t size_;
};

}  // namespace weft

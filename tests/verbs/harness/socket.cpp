#include "verbs/harness/socket.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>

namespace weft::test {
namespace {

sockaddr_in loopback(int port) { return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}; }

}  // namespace

Socket::Socket() : Socket(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {}

Socket::Socket(int fd) : fd_(fd) { must(fd < 0 ? -1 : 0, "socket"); }

Socket::~Socket() { close(fd_); }

void Socket::dial(int port) const {
  const sockaddr_in to = loopback(port);
  must(connect(fd_, reinterpret_cast<const sockaddr*>(&to), sizeof to), "connect");
}

bool Socket::try_listening(int port) const {
  const int on = 1;
  setsockopt(fd_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const sockaddr_in here = loopback(port);
  return bind(fd_, reinterpret_cast<const sockaddr*>(&here), sizeof here) == 0 && listen(fd_, 8) == 0;
}

void Socket::listen_on(int port) const { must(try_listening(port) ? 0 : -1, "listen"); }

std::uint32_t Socket::pose_as_device() const {
  int index = 1000;
  while (!try_listening(kFirstPort + index)) must(--index == 0 ? -1 : 0, "listen");
  return index << kPortShift;
}

Socket Socket::answer() const {
  return Socket(is_readable(fd_, kPatience) ? accept(fd_, nullptr, nullptr) : -1);
}

void Socket::say(std::string_view bytes) const { send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL); }

std::string Socket::hear() const {
  std::string bytes(64 * kKiB, '\0');
  bytes.resize(std::max<ssize_t>(recv(fd_, bytes.data(), bytes.size(), 0), 0));
  return bytes;
}

bool Socket::is_hung_up_on() const {
  while (is_readable(fd_, kPatience)) {
    if (hear().empty()) return true;
  }
  return false;
}

}  // namespace weft::test

#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>

namespace weft {

// Sixteen bytes in network order, with IPv4 mapped into IPv6: exactly a RoCE v2 GID.
struct IpAddress {
  std::array<std::uint8_t, 16> bytes{};

  static constexpr IpAddress v4(std::uint8_t a, std::uint8_t b, std::uint8_t c, std::uint8_t d) {
    return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, a, b, c, d}};
  }
  static std::optional<IpAddress> parse(const std::string& text);
  // Nothing for a null pointer or another family than IPv4 and IPv6.
  static std::optional<IpAddress> of(const sockaddr* address);

  [[nodiscard]] bool is_v4() const;
  [[nodiscard]] bool is_any() const;
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] bool is_link_local_v6() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }
  [[nodiscard]] bool is_multicast() const { return is_v4() ? bytes[12] >> 4 == 0xe : bytes[0] == 0xff; }
  [[nodiscard]] int family() const { return is_v4() ? AF_INET : AF_INET6; }
  // The length counts bits of the sixteen bytes, so it is 96 more than an IPv4 prefix.
  [[nodiscard]] bool shares_prefix(const IpAddress& other, int bits) const;
  [[nodiscard]] std::string text() const;

  auto operator<=>(const IpAddress&) const = default;  // NOLINT(modernize-use-nullptr)
};

inline constexpr IpAddress kLoopback = IpAddress::v4(127, 0, 0, 1);

// An address and port as the socket calls want them.
class SocketAddress {
 public:
  SocketAddress(const IpAddress& address, std::uint16_t port);
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  [[nodiscard]] socklen_t size() const { return size_; }

 private:
  sockaddr_storage storage_{};
  socklen_t size_;
};

}  // namespace weft

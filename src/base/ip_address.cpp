#include "base/ip_address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

namespace weft {
namespace {

constexpr int kV4Offset = 12;

}  // namespace

std::optional<IpAddress> IpAddress::parse(const std::string& text) {
  IpAddress address = v4(0, 0, 0, 0);
  if (inet_pton(AF_INET, text.c_str(), &address.bytes[kV4Offset]) == 1) return address;
  if (inet_pton(AF_INET6, text.c_str(), address.bytes.data()) == 1) return address;
  return std::nullopt;
}

std::optional<IpAddress> IpAddress::of(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  IpAddress result = v4(0, 0, 0, 0);
  if (address->sa_family == AF_INET) {
    std::memcpy(&result.bytes[kV4Offset], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4);
  } else if (address->sa_family == AF_INET6) {
    std::memcpy(result.bytes.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, 16);
  } else {
    return std::nullopt;
  }
  return result;
}

bool IpAddress::is_v4() const { return std::memcmp(bytes.data(), kLoopback.bytes.data(), kV4Offset) == 0; }

bool IpAddress::is_any() const { return *this == IpAddress{} || *this == v4(0, 0, 0, 0); }

bool IpAddress::is_loopback() const {
  return is_v4() ? bytes[kV4Offset] == 127 : std::memcmp(bytes.data(), &in6addr_loopback, 16) == 0;
}

bool IpAddress::shares_prefix(const IpAddress& other, int bits) const {
  for (std::size_t index = 0; bits > 0; ++index, bits -= 8) {
    if ((bytes[index] ^ other.bytes[index]) >> std::max(0, 8 - bits) != 0) return false;
  }
  return true;
}

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  return inet_ntop(family(), &bytes[is_v4() ? kV4Offset : 0], buffer.data(), buffer.size());
}

SocketAddress::SocketAddress(const IpAddress& address, std::uint16_t port)
    : size_(address.is_v4() ? sizeof(sockaddr_in) : sizeof(sockaddr_in6)) {
  if (address.is_v4()) {
    sockaddr_in plain{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&plain.sin_addr, &address.bytes[kV4Offset], 4);
    std::memcpy(&storage_, &plain, sizeof(plain));
  } else {
    sockaddr_in6 plain{.sin6_family = AF_INET6, .sin6_port = htons(port)};
    std::memcpy(&plain.sin6_addr, address.bytes.data(), 16);
    std::memcpy(&storage_, &plain, sizeof(plain));
  }
}

}  // namespace weft

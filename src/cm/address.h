#pragma once

#include <rdma/rdma_cma.h>

#include <cstdint>

#include "base/ip_address.h"
#include "base/settings.h"

namespace weft::cm {

inline constexpr IpAddress kAnyV4 = IpAddress::v4(0, 0, 0, 0);
inline constexpr IpAddress kAnyV6{};

inline IpAddress wildcard_like(const IpAddress& address) { return address.is_v4() ? kAnyV4 : kAnyV6; }

inline IpAddress loopback_like(const IpAddress& address) {
  return address.is_v4() ? kLoopback : IpAddress{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};
}

// One end of a connection, whichever of AF_INET, AF_INET6 and AF_IB the program wrote it in.
struct Address {
  sa_family_t family = AF_UNSPEC;
  IpAddress ip;
  std::uint16_t space = 0;
  std::uint16_t port = 0;

  // The space is the id's, unless an AF_IB service id names another. Throws EINVAL.
  static Address parse(const sockaddr* address, int id_space);
  // Returns the size written.
  socklen_t store(sockaddr_storage& storage, LinkLayer layer) const;
};

// In host order; 0 for an unknown family.
std::uint16_t port_of(const sockaddr* address);

}  // namespace weft::cm

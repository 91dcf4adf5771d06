#include "cm/address_info.h"

#include <infiniband/ib.h>
#include <netdb.h>

#include <cstdlib>
#include <cstring>
#include <mutex>

#include "cm/guarded.h"
#include "cm/manager.h"

namespace weft::cm {
namespace {

// Newer than our headers: asks InfiniBand's subnet administrator, which does not exist here.
constexpr int kAskSubnetAdministrator = 0x10;

template <typename Value>
Value* duplicate(const void* bytes, std::size_t size) {
  void* copy = std::malloc(size);
  require(copy != nullptr, ENOMEM, "out of memory");
  return static_cast<Value*>(std::memcpy(copy, bytes, size));
}

void set_address(sockaddr*& address, socklen_t& address_size, const void* value, socklen_t size) {
  if (address != nullptr || value == nullptr || size == 0) return;
  address = duplicate<sockaddr>(value, size);
  address_size = size;
}

int look_up(const char* node, const char* service, const rdma_addrinfo& hints, rdma_addrinfo& info) {
  const bool passive = (hints.ai_flags & RAI_PASSIVE) != 0;
  const bool numeric = (hints.ai_flags & RAI_NUMERICHOST) != 0;
  const bool datagram = hints.ai_qp_type == IBV_QPT_UD || hints.ai_port_space == RDMA_PS_UDP ||
                        hints.ai_port_space == RDMA_PS_IPOIB;
  const addrinfo wanted{.ai_flags = (passive ? AI_PASSIVE : 0) | (numeric ? AI_NUMERICHOST : 0),
                        .ai_family = hints.ai_family == AF_IB ? AF_UNSPEC : hints.ai_family,
                        .ai_socktype = datagram ? SOCK_DGRAM : SOCK_STREAM};
  const NoCancellation no_cancellation;
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(node, service, &wanted, &first); error != 0) return error;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(first, freeaddrinfo);

  info.ai_flags = passive ? RAI_PASSIVE : 0;
  if (info.ai_qp_type == 0) info.ai_qp_type = datagram ? IBV_QPT_UD : IBV_QPT_RC;
  if (info.ai_port_space == 0) info.ai_port_space = datagram ? RDMA_PS_UDP : RDMA_PS_TCP;
  Address found = Address::parse(first->ai_addr, info.ai_port_space);
  if (hints.ai_family == AF_IB && (hints.ai_flags & RAI_FAMILY) != 0 && numeric) found.family = AF_IB;
  info.ai_family = found.family;
  sockaddr_storage storage{};
  // The Ethernet form changes no byte, so a GID stays as the program wrote it.
  const socklen_t size = found.store(storage, LinkLayer::kEthernet);
  set_address(passive ? info.ai_src_addr : info.ai_dst_addr, passive ? info.ai_src_len : info.ai_dst_len,
              &storage, size);
  return 0;
}

}  // namespace

int get_address_info(const char* node, const char* service, const rdma_addrinfo* hints,
                     rdma_addrinfo** result) {
  const bool named = node != nullptr || service != nullptr;
  require(result != nullptr && (named || hints != nullptr), EINVAL, "nothing to look up");
  const rdma_addrinfo given = hints != nullptr ? *hints : rdma_addrinfo{};
  require((given.ai_flags & kAskSubnetAdministrator) == 0, EOPNOTSUPP, "there is no subnet administrator");

  const rdma_addrinfo kind{given.ai_flags, given.ai_family, given.ai_qp_type, given.ai_port_space};
  AddressInfo info(duplicate<rdma_addrinfo>(&kind, sizeof(kind)), free_address_info);
  if (!named) {
    set_address(info->ai_dst_addr, info->ai_dst_len, given.ai_dst_addr, given.ai_dst_len);
  } else if (const int error = look_up(node, service, given, *info); error != 0) {
    return error;
  }
  set_address(info->ai_src_addr, info->ai_src_len, given.ai_src_addr, given.ai_src_len);
  *result = info.release();
  return 0;
}

void free_address_info(rdma_addrinfo* list) {
  while (list != nullptr) {
    rdma_addrinfo* info = std::exchange(list, list->ai_next);
    for (void* part :
         std::initializer_list<void*>{info->ai_src_addr, info->ai_dst_addr, info->ai_src_canonname,
                                      info->ai_dst_canonname, info->ai_route, info->ai_connect, info}) {
      std::free(part);
    }
  }
}

void resolve_address_info(Id& id, const char* node, const char* service, const rdma_addrinfo* hints) {
  rdma_addrinfo* result = nullptr;
  const int error = get_address_info(node, service, hints, &result);
  AddressInfo info(result, free_address_info);
  const std::lock_guard lock(*id.manager);
  require(id.resolved_info == nullptr, EBUSY, "the last result has not been taken");
  if (error != 0) return post(id, kAddressInfoErrorEvent, -ENOENT);
  id.resolved_info = std::move(info);
  post(id, kAddressInfoResolvedEvent);
}

void query_address_info(Id& id, rdma_addrinfo** result) {
  require(result != nullptr, EINVAL, "nowhere to put the result");
  const std::lock_guard lock(*id.manager);
  require(id.resolved_info != nullptr, ENOENT, "nothing is resolved");
  *result = id.resolved_info.release();
}

}  // namespace weft::cm

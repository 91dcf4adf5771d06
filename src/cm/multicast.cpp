#include "cm/multicast.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "base/error.h"
#include "cm/manager.h"

namespace weft::cm {
namespace {

constexpr std::uint32_t kMulticastQp = 0xff'ffff;

IpAddress group_of(const Event& join) { return std::bit_cast<IpAddress>(join.param.ud.ah_attr.grh.dgid); }

bool receives_from(const Id& id, const IpAddress& group) {
  return std::ranges::any_of(id.memberships,
                             [&](const Membership& each) { return each.group == group && !each.send_only; });
}

// Fails harmlessly if the join's event was never taken.
void detach(const Id& id, const IpAddress& group) {
  const ibv_gid gid = id.manager->device.gid_of(group);
  if (id.qp != nullptr) ibv_detach_mcast(id.qp, &gid, id.manager->device.lid_of(group));
}

}  // namespace

void join_group(Id& id, const rdma_cm_join_mc_attr_ex* attributes, void* context) {
  constexpr std::uint32_t kBoth = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS;
  require(attributes != nullptr, EINVAL, "no attributes");
  require((attributes->comp_mask & ~kBoth) == 0, EOPNOTSUPP, "unknown attributes");
  require(attributes->comp_mask == kBoth && attributes->join_flags < RDMA_MC_JOIN_FLAG_RESERVED, EINVAL,
          "no address, or unknown flags");
  const IpAddress group = Address::parse(attributes->addr, id.ps).ip;
  require(group.is_multicast(), EINVAL, "not a multicast address");

  const std::lock_guard lock(*id.manager);
  require(id.is_datagram() && id.verbs != nullptr &&
              (id.state == State::kBound || id.state == State::kAddressResolved),
          EINVAL, "not a datagram id with a device");
  auto event = std::make_unique<Event>(id, RDMA_CM_EVENT_MULTICAST_JOIN);
  event->param.ud = {.private_data = context,
                     .ah_attr = id.manager->device.path(id.ours.gid, group, id.type_of_service),
                     .qp_num = kMulticastQp,
                     .qkey = RDMA_UDP_QKEY};
  id.memberships.push_back({group, attributes->join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER});
  post(std::move(event));
}

void leave_group(Id& id, const sockaddr* address) {
  const IpAddress group = Address::parse(address, id.ps).ip;
  {
    const std::lock_guard lock(*id.manager);
    const auto membership = std::ranges::find(id.memberships, group, &Membership::group);
    require(membership != id.memberships.end(), EADDRNOTAVAIL, "not a member of the group");
    id.memberships.erase(membership);
    if (receives_from(id, group)) return;
    withdraw_events(id, [&](const Event& event) {
      return event.type() == RDMA_CM_EVENT_MULTICAST_JOIN && group_of(event) == group;
    });
  }
  detach(id, group);
}

void attach_to_group(Id& id, const Event& join) {
  {
    const std::lock_guard lock(*id.manager);
    if (id.qp == nullptr || !receives_from(id, group_of(join))) return;
  }
  const ibv_ah_attr& path = join.param.ud.ah_attr;
  check_verb(ibv_attach_mcast(id.qp, &path.grh.dgid, path.dlid));
}

void detach_from_groups(Id& id) {
  std::unique_lock lock(*id.manager);
  const std::vector<Membership> memberships = id.memberships;
  lock.unlock();
  for (const Membership& each : memberships) detach(id, each.group);
}

}  // namespace weft::cm

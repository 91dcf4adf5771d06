#include "device/multicast_groups.h"

#include "device/datagrams.h"
#include "device/engine.h"
#include "device/queue_pair.h"

namespace weft::device {

void MulticastGroups::attach(QueuePair& qp, const IpAddress& group) {
  require(qp.type() == IBV_QPT_UD && group.is_multicast(), EINVAL,
          "only a UD QP can attach, and only to a multicast GID");
  require(members_.size() < kMostMulticastGroups || members_.contains(group), ENOMEM,
          "there are too many groups");
  std::vector<QueuePair*>& members = members_[group];
  if (std::ranges::find(members, &qp) != members.end()) return;
  require(members.size() < kMostQpsInAGroup, ENOMEM, "the group has too many QPs");
  members.push_back(&qp);
}

void MulticastGroups::detach(QueuePair& qp, const IpAddress& group) {
  const auto found = members_.find(group);
  require(found != members_.end() && std::erase(found->second, &qp) == 1, EINVAL,
          "the QP is not attached to that group");
  if (found->second.empty()) members_.erase(found);
}

bool MulticastGroups::is_attached(const QueuePair& qp) const {
  return std::ranges::any_of(members_,
                             [&](const auto& group) { return std::ranges::count(group.second, &qp) != 0; });
}

void MulticastGroups::forget(QueuePair& qp) {
  for (auto& [group, members] : members_) std::erase(members, &qp);
  std::erase_if(members_, [](const auto& group) { return group.second.empty(); });
}

void MulticastGroups::send(const QueuePair& sender, const Path& path, const transport::Frame& frame,
                           const transport::Pieces& payload) {
  const auto found = members_.find({path.destination});
  if (found == members_.end() || frame.to_qp != kMulticastQp) return;
  std::array<std::byte, sizeof(RouteHeader) + kMtuBytes> bytes;
  transport::gather(bytes.data(), payload, frame.length);
  for (QueuePair* member : found->second) {
    if (member != &sender || !sender.blocks_own_multicast) deliver_datagram(*member, frame, bytes.data());
  }
}

}  // namespace weft::device

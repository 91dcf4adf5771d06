#pragma once

#include <map>
#include <optional>
#include <vector>

#include "device/addressing.h"
#include "transport/multicast.h"
#include "transport/pieces.h"

namespace weft::device {

class Engine;
class QueuePair;

// Which QPs of this process are attached to which groups.
class MulticastGroups {
 public:
  explicit MulticastGroups(Engine& engine) : engine_(engine) {}

  void attach(QueuePair& qp, const IpAddress& group);
  void detach(QueuePair& qp, const IpAddress& group);
  [[nodiscard]] bool is_attached(const QueuePair& qp) const;
  void forget(QueuePair& qp);
  void send(const QueuePair& sender, const Path& path, const transport::Frame& frame,
            const transport::Pieces& payload);

 private:
  transport::Multicast& carrier();
  // The sender is null for another process's.
  void deliver(const IpAddress& group, const transport::Frame& frame, const std::byte* payload,
               const QueuePair* sender);

  Engine& engine_;
  std::optional<transport::Multicast> carrier_;
  std::map<IpAddress, std::vector<QueuePair*>> members_;
};

}  // namespace weft::device

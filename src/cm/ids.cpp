#include "cm/ids.h"

namespace weft::cm {

Id& Ids::create(rdma_port_space space, ibv_qp_type qp_type) {
  auto id = std::make_unique<Id>();
  id->ps = space;
  id->qp_type = qp_type;
  id->manager = &manager_;
  id->number = ++last_number_;
  return *ids_.emplace(last_number_, std::move(id)).first->second;
}

void Ids::erase(Id& id) {
  set_channel(id, nullptr, false);
  ids_.erase(std::uint64_t{id.number});
}

Id* Ids::find(std::uint64_t number) const {
  const auto found = ids_.find(number);
  return found == ids_.end() ? nullptr : found->second.get();
}

std::vector<std::uint64_t> Ids::numbers_on(const Channel& channel) const {
  std::vector<std::uint64_t> numbers;
  for (auto each = ids_.begin(); numbers.size() < channel.id_count; ++each) {
    if (each->second->channel == &channel) numbers.push_back(each->first);
  }
  return numbers;
}

Channel& Ids::open_channel() {
  auto channel = std::make_unique<Channel>();
  channel->fd = channel->queue.fd();
  const Channel* key = channel.get();
  return *channels_.emplace(key, std::move(channel)).first->second;
}

void Ids::close_channel(Channel& channel) { channels_.erase(&channel); }

Channel* Ids::find_channel(const rdma_event_channel* channel) const {
  const auto found = channels_.find(channel);
  return found == channels_.end() ? nullptr : found->second.get();
}

void Ids::set_channel(Id& id, Channel* channel, bool synchronous) {
  if (channel != nullptr) ++channel->id_count;
  if (Channel* old = id.event_channel(); old != nullptr && --old->id_count == 0 && id.synchronous) {
    close_channel(*old);
  }
  id.channel = channel;
  id.synchronous = synchronous;
}

}  // namespace weft::cm

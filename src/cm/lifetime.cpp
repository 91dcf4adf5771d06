#include "cm/lifetime.h"

#include <mutex>

#include "base/error.h"
#include "cm/delivery.h"
#include "cm/manager.h"

namespace weft::cm {
namespace {

Channel& given_or_new_channel(Ids& ids, rdma_event_channel* given) {
  if (given == nullptr) return ids.open_channel();
  Channel* channel = ids.find_channel(given);
  require(channel != nullptr, EIO, "the channel was destroyed, or belongs to the parent process");
  return *channel;
}

// Requests that the program never saw go with their listener.
void close_id(Manager& manager, Id& id) {
  manager.connections.abandon(id);
  manager.ports.release(id);
  for (const auto& event : withdraw_events(id)) {
    if (event->type() != RDMA_CM_EVENT_CONNECT_REQUEST) continue;
    Id& unseen = *static_cast<Id*>(event->id);
    manager.connections.abandon(unseen);
    manager.ids.erase(unseen);
  }
}

}  // namespace

rdma_event_channel* create_channel() {
  Manager& manager = Manager::open();
  const std::lock_guard lock(manager);
  return &manager.ids.open_channel();
}

void destroy_channel(rdma_event_channel* channel) {
  Manager* manager = Manager::current();
  if (manager == nullptr) return;
  const std::lock_guard lock(*manager);
  Channel* found = manager->ids.find_channel(channel);
  if (found == nullptr) return;
  for (const std::uint64_t number : manager->ids.numbers_on(*found)) {
    Id& id = *manager->ids.find(number);
    close_id(*manager, id);
    id.synchronous = false;
    manager->ids.set_channel(id, nullptr, false);
  }
  manager->ids.close_channel(*found);
  manager->last_destroyed = {channel, std::this_thread::get_id()};
}

bool was_destroyed_by_another_thread(const rdma_event_channel* channel) {
  Manager* manager = Manager::current();
  if (manager == nullptr || channel == nullptr) return false;
  const std::lock_guard lock(*manager);
  return manager->last_destroyed.first == channel &&
         manager->last_destroyed.second != std::this_thread::get_id() &&
         manager->ids.find_channel(channel) == nullptr;
}

Id& create_id(rdma_event_channel* channel, void* context, int space) {
  return create_id(channel, context, space,
                   space == RDMA_PS_UDP || space == RDMA_PS_IPOIB ? IBV_QPT_UD : IBV_QPT_RC);
}

Id& create_id(rdma_event_channel* channel, void* context, int space, int qp_type) {
  if (space == RDMA_PS_TCP && qp_type == 0) qp_type = IBV_QPT_RC;
  if (space == RDMA_PS_UDP || space == RDMA_PS_IPOIB) qp_type = IBV_QPT_UD;
  require(space == RDMA_PS_TCP || space == RDMA_PS_UDP || space == RDMA_PS_IB || space == RDMA_PS_IPOIB,
          EINVAL, "unknown port space");
  require(qp_type == IBV_QPT_RC || qp_type == IBV_QPT_UC || qp_type == IBV_QPT_UD ||
              qp_type == IBV_QPT_XRC_SEND || qp_type == IBV_QPT_XRC_RECV,
          EINVAL, "unknown QP type");

  Manager& manager = Manager::open();
  const std::lock_guard lock(manager);
  Channel& carrier = given_or_new_channel(manager.ids, channel);
  Id& id = manager.ids.create(static_cast<rdma_port_space>(space), static_cast<ibv_qp_type>(qp_type));
  id.context = context;
  manager.ids.set_channel(id, &carrier, channel == nullptr);
  return id;
}

void destroy_id(Id& id) {
  release_held_event(id);
  Manager& manager = *id.manager;
  const std::lock_guard lock(manager);
  close_id(manager, id);
  manager.await_acknowledgements(id);
  // Whoever held an event may have caused another.
  close_id(manager, id);
  manager.ids.erase(id);
}

void migrate_id(Id& id, rdma_event_channel* channel) {
  require(channel != nullptr || !id.synchronous, EINVAL, "the id is synchronous already");
  if (id.synchronous) release_held_event(id);
  Manager& manager = *id.manager;
  const std::lock_guard lock(manager);
  Channel& carrier = given_or_new_channel(manager.ids, channel);
  // Waiting first keeps the id's events in order between the threads that read the two channels.
  manager.await_acknowledgements(id);
  auto undelivered = withdraw_events(id);
  manager.ids.set_channel(id, &carrier, channel == nullptr);
  for (auto& event : undelivered) post(std::move(event));
}

}  // namespace weft::cm

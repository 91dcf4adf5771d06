#include "cm/delivery.h"

#include <cstring>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "cm/guarded.h"
#include "cm/manager.h"
#include "cm/multicast.h"
#include "cm/qp_states.h"

namespace weft::cm {
namespace {

constexpr const char* kNoSuchChannel = "the channel was destroyed, or belongs to the parent process";

Manager& manager_of(const rdma_event_channel* channel) {
  require(channel != nullptr, EINVAL, "no channel");
  Manager* manager = Manager::current();
  require(manager != nullptr, EIO, kNoSuchChannel);
  return *manager;
}

// A request's new id takes after its listener as that is now, since it may have migrated meanwhile.
void adopt_request(Manager& manager, Id& id, const Id& listener) {
  id.context = listener.context;
  try {
    Channel* channel = listener.synchronous ? &manager.ids.open_channel() : listener.event_channel();
    manager.ids.set_channel(id, channel, listener.synchronous);
  } catch (const std::exception&) {
    manager.connections.abandon(id);
    manager.ids.erase(id);
    throw;
  }
}

Event* pop_event(rdma_event_channel* channel) {
  Manager& manager = manager_of(channel);
  const std::lock_guard lock(manager);
  Channel* found = manager.ids.find_channel(channel);
  require(found != nullptr, EIO, kNoSuchChannel);
  std::unique_ptr<Event> event(found->queue.pop().value_or(nullptr));
  if (event == nullptr) return nullptr;
  --event->owner->queued_events;
  if (event->type() == RDMA_CM_EVENT_CONNECT_REQUEST) {
    adopt_request(manager, *static_cast<Id*>(event->id), *event->owner);
  }
  ++event->owner->unacknowledged_events;
  return event.release();
}

void complete_connection(Id& id, Event& event) {
  const bool ready = guarded([&] { ready_qp(id); }) == 0;
  event.status = ready ? 0 : -errno;
  event.event = ready ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_ERROR;
  if (!ready) fail_qp(id);
  const std::lock_guard lock(*id.manager);
  if (ready) {
    id.manager->connections.confirm(id);
  } else {
    id.manager->connections.abandon(id);
    withdraw_events(id);
  }
}

}  // namespace

int descriptor_of(rdma_event_channel* channel) {
  Manager& manager = manager_of(channel);
  const std::lock_guard lock(manager);
  require(manager.ids.find_channel(channel) != nullptr, EIO, kNoSuchChannel);
  return channel->fd;
}

Event* take_event(rdma_event_channel* channel) {
  Event* event = pop_event(channel);
  if (event == nullptr) return nullptr;
  Id& id = *event->owner;
  const unsigned type = event->type();
  if (type == RDMA_CM_EVENT_CONNECT_RESPONSE && id.qp != nullptr) complete_connection(id, *event);
  if (type == RDMA_CM_EVENT_REJECTED) fail_qp(id);
  if (type == RDMA_CM_EVENT_MULTICAST_JOIN && guarded([&] { attach_to_group(id, *event); }) != 0) {
    event->event = RDMA_CM_EVENT_MULTICAST_ERROR;
    event->status = -errno;
  }
  return event;
}

bool has_queued_event(Id& id) {
  const std::lock_guard lock(*id.manager);
  return id.queued_events != 0;
}

void acknowledge_event(rdma_cm_event* event) {
  require(event != nullptr, EINVAL, "no event");
  const std::unique_ptr<Event> owned(static_cast<Event*>(event));
  Id& id = *owned->owner;
  if (is_inherited(&id)) return;
  const std::lock_guard lock(*id.manager);
  id.manager->acknowledge_event_of(id);
}

void release_held_event(Id& id) {
  if (id.event != nullptr) acknowledge_event(std::exchange(id.event, nullptr));
}

void write_user_event(Id& id, unsigned type, int status, std::uint64_t argument) {
  require(type == kUserEvent, EINVAL, "only user events may be written");
  auto event = std::make_unique<Event>(id, type, status);
  std::memcpy(&event->param, &argument, sizeof(argument));
  const std::lock_guard lock(*id.manager);
  post(std::move(event));
}

}  // namespace weft::cm

#include "cm/events.h"

#include <algorithm>
#include <cstring>

namespace weft::cm {

// The type is copied as bytes, because the newer ones are outside the range of the header's enumeration.
Event::Event(Id& subject, unsigned type, int event_status) : rdma_cm_event{}, owner(&subject) {
  std::memset(&param, 0, sizeof(param));
  std::memcpy(&event, &type, sizeof(event));
  id = &subject;
  status = event_status;
}

unsigned Event::type() const { return load_bytes<unsigned>(reinterpret_cast<const std::byte*>(&event)); }

// Both members of the union start with these two fields.
void Event::set_private_data(std::span<const std::byte> bytes) {
  std::ranges::copy(bytes, data.begin());
  param.conn.private_data = data.data();
  param.conn.private_data_len = bytes.size();
}

void post(std::unique_ptr<Event> event) {
  Channel* channel = event->owner->event_channel();
  if (channel == nullptr) return;
  channel->queue.push(event.get());
  ++event.release()->owner->queued_events;
}

void post(Id& id, unsigned type, int status) { post(std::make_unique<Event>(id, type, status)); }

std::vector<std::unique_ptr<Event>> withdraw_events(Id& id,
                                                    const std::function<bool(const Event&)>& matches) {
  std::vector<std::unique_ptr<Event>> withdrawn;
  if (id.queued_events == 0) return withdrawn;
  withdrawn.reserve(id.queued_events);
  id.event_channel()->queue.withdraw_if([&](Event* event) {
    const bool wanted = event->owner == &id && (!matches || matches(*event));
    if (wanted) withdrawn.emplace_back(event);
    return wanted;
  });
  id.queued_events -= withdrawn.size();
  return withdrawn;
}

}  // namespace weft::cm

#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "cm/ids.h"

namespace weft::cm {

// Newer than the headers that we build against.
inline constexpr unsigned kAddressInfoResolvedEvent = 16;
inline constexpr unsigned kAddressInfoErrorEvent = 17;
inline constexpr unsigned kUserEvent = 18;

struct Event : rdma_cm_event {
  Event(Id& subject, unsigned type, int event_status = 0);

  [[nodiscard]] unsigned type() const;
  void set_private_data(std::span<const std::byte> bytes);

  // Whose channel carries the event, and who cannot be destroyed until it is acknowledged. For a connection
  // request that is the listener.
  Id* owner;
  PrivateData data{};
};

// All three need the plane's lock. An event for an id whose channel was destroyed is dropped.
void post(std::unique_ptr<Event> event);
void post(Id& id, unsigned type, int status = 0);
// Takes back the id's undelivered events, or those of them that match, in order.
std::vector<std::unique_ptr<Event>> withdraw_events(Id& id,
                                                    const std::function<bool(const Event&)>& matches = {});

}  // namespace weft::cm

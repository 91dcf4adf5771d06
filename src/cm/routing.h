#pragma once

#include "cm/device.h"
#include "cm/ids.h"

// Giving an id its addresses. A GID is an IP address, so resolving asks nobody and its event is immediate.
namespace weft::cm {

void bind_address(Id& id, const sockaddr* address);
void listen_for_requests(Id& id);
void resolve_address(Id& id, const sockaddr* source, const sockaddr* destination);
void resolve_route(Id& id);

// Copy what the id knows to the fields that the program reads. They need the plane's lock.
void publish_addresses(const Device& device, Id& id);
void publish_path(const Device& device, Id& id);

}  // namespace weft::cm

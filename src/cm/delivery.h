#pragma once

#include "cm/events.h"

// Handing events to the program, and taking them back. Nothing here blocks.
namespace weft::cm {

// Throws EIO for a channel that was destroyed or inherited.
int descriptor_of(rdma_event_channel* channel);

// For a caller that has a token from the descriptor; null if that event was withdrawn. As in rdma-core, this
// is where a reply readies the id's QP, a rejection fails it and a multicast join attaches it.
Event* take_event(rdma_event_channel* channel);

bool has_queued_event(Id& id);
void acknowledge_event(rdma_cm_event* event);
// Acknowledges the event that a synchronous call left in the id.
void release_held_event(Id& id);

void write_user_event(Id& id, unsigned type, int status, std::uint64_t argument);

}  // namespace weft::cm

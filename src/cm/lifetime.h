#pragma once

#include "cm/ids.h"

// Making, moving and destroying ids and their channels.
namespace weft::cm {

rdma_event_channel* create_channel();
// Ids still on the channel give up their ports and connections, as they do when a kernel's is closed.
void destroy_channel(rdma_event_channel* channel);
bool was_destroyed_by_another_thread(const rdma_event_channel* channel);

// With no channel the id is synchronous.
Id& create_id(rdma_event_channel* channel, void* context, int space);
Id& create_id(rdma_event_channel* channel, void* context, int space, int qp_type);

// Both wait until the id's delivered events are acknowledged.
void destroy_id(Id& id);
void migrate_id(Id& id, rdma_event_channel* channel);

}  // namespace weft::cm

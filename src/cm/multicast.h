#pragma once

#include "cm/events.h"

// A group's GID is its IP address, so joining asks nobody; attaching the QP is what makes packets arrive.
namespace weft::cm {

void join_group(Id& id, const rdma_cm_join_mc_attr_ex* attributes, void* context);
void leave_group(Id& id, const sockaddr* address);

// When the program takes the event of a join.
void attach_to_group(Id& id, const Event& join);
// A QP cannot be destroyed while it is attached.
void detach_from_groups(Id& id);

}  // namespace weft::cm

#pragma once

#include <rdma/rdma_cma.h>

// The calls that wait for an event. Programs cancel threads that are in them, and with our own C++ runtime
// that is safe only through frames with no destructor and no handler. So these, and their callers, have
// neither and are not noexcept. They return 0, or -1 with errno set.
namespace weft::cm {

int get_event(rdma_event_channel* channel, rdma_cm_event** event);

// Follows a call that starts something, and takes its result. A synchronous id then waits for the outcome and
// keeps its event.
int complete(rdma_cm_id* id, int started);
// For a call whose event is there already, unless it had nothing to do.
int complete_if_queued(rdma_cm_id* id, int started);

int get_request(rdma_cm_id* listener, rdma_cm_id** id);
int create_endpoint(rdma_cm_id** id, const rdma_addrinfo* info, ibv_pd* pd, ibv_qp_init_attr* qp);
void destroy_endpoint(rdma_cm_id* id);

}  // namespace weft::cm

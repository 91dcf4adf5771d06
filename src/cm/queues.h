#pragma once

#include "cm/ids.h"

// An id's own QP and SRQ. Where the program gives no completion queue, one is made with a channel of its own,
// and goes with the last queue that uses it.
namespace weft::cm {

void create_qp(Id& id, ibv_qp_init_attr_ex* attributes);
void create_qp(Id& id, ibv_pd* pd, ibv_qp_init_attr* attributes);
void destroy_qp(Id& id);

void create_srq(Id& id, ibv_srq_init_attr_ex* attributes);
void create_srq(Id& id, ibv_pd* pd, ibv_srq_init_attr* attributes);
void destroy_srq(Id& id);

}  // namespace weft::cm

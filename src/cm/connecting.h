#pragma once

#include "cm/ids.h"

// The program's calls on a connection. They check the arguments, move the QP, and hand over to Connections.
namespace weft::cm {

void connect(Id& id, const rdma_conn_param* param);
void accept(Id& id, const rdma_conn_param* param);
void reject(Id& id, Reason reason, const void* data, std::size_t size);
// For a program that moves its own QP: after CONNECT_RESPONSE, that QP is ready.
void establish(Id& id);
void notify(Id& id, ibv_event_type event);
void disconnect(Id& id);

}  // namespace weft::cm

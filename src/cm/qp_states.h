#pragma once

#include "cm/ids.h"

// Moving a QP through its states as the connection demands. The plane must not be locked.
namespace weft::cm {

// The largest retry count; for receiver-not-ready it means without end.
inline constexpr std::uint8_t kMostRetries = 7;

// Fills in the attributes for moving to `attributes.qp_state`, and returns their mask.
int describe_transition(Id& id, ibv_qp_attr& attributes);

// Takes a new QP to INIT or, for datagrams, to RTS.
void initialize_qp(Id& id, ibv_qp& qp);
// Takes the id's QP to RTS, once the peer's terms are known.
void ready_qp(Id& id);
// Flushes the id's QP, if it has one.
void fail_qp(const Id& id);

}  // namespace weft::cm

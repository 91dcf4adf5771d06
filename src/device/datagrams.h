#pragma once

#include "device/send_queue.h"
#include "transport/pieces.h"

// Unreliable datagrams. A frame's payload is the route header, if it has one, and then the data.
namespace weft::device {

class Channel;
class QueuePair;

// Null once it is sent or dropped; otherwise the channel that has no room for it yet.
Channel* send_datagram(QueuePair& qp, const SendRequest& request, const transport::Pieces& data);

// As LinkOwner::receive.
WEFT_APART std::uint32_t receive_datagram(Engine& engine, Channel& from, const transport::Frame& frame,
                                          transport::Payload payload);

// Gives it to this QP, whatever QP the frame names, or drops it. False if that was for want of a receive.
bool deliver_datagram(QueuePair& qp, const transport::Frame& frame, const std::byte* payload);

// Whether a QP has run out of receives only because the program has not yet seen that they were used. A wire
// would have spread those messages over time, so it is fair to make the next one wait.
bool is_only_behind(const QueuePair& qp);

}  // namespace weft::device

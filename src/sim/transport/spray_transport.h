#pragma once

#include <memory>

#include "sim/transport/transport.h"

namespace weft::sim {

// Runs the senders and receivers of spray/, the same that `weft run` does, without payload or cipher.
std::unique_ptr<Transport> make_spray(const TransportSetup& setup);

}  // namespace weft::sim

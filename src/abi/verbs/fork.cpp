// No page is pinned, so fork needs no preparation, and a child keeps its copy of registered memory.

#include <infiniband/verbs.h>

#include <cstddef>

#include "abi/export.h"

WEFT_EXPORT int ibv_fork_init() { return 0; }

WEFT_EXPORT ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

WEFT_EXPORT int ibv_dontfork_range(void* /*base*/, std::size_t /*size*/) { return 0; }

WEFT_EXPORT int ibv_dofork_range(void* /*base*/, std::size_t /*size*/) { return 0; }

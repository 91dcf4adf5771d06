#pragma once

#include "cm/ids.h"

namespace weft::cm {

// Returns 0, or getaddrinfo's error for a name that does not resolve.
int get_address_info(const char* node, const char* service, const rdma_addrinfo* hints,
                     rdma_addrinfo** result);
// Also takes lists that the program built with malloc, as libfabric does.
void free_address_info(rdma_addrinfo* list);

// The same look-up, reported as an event. The id keeps the result until it is asked for.
void resolve_address_info(Id& id, const char* node, const char* service, const rdma_addrinfo* hints);
void query_address_info(Id& id, rdma_addrinfo** result);

}  // namespace weft::cm

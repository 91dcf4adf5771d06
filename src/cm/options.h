#pragma once

#include "cm/ids.h"

namespace weft::cm {

void set_option(Id& id, int level, int name, const void* value, std::size_t size);

// Enhanced connection establishment: two numbers that programs with their own QPs pass to each other.
void set_local_ece(Id& id, const ibv_ece* ece);
void get_remote_ece(Id& id, ibv_ece* ece);

}  // namespace weft::cm

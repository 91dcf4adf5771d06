#pragma once

#include "sim/scenario/keys.h"

// The short forms of --topology and --traffic, which scenarios may use too.
namespace weft::sim {

// "fat-tree", "fat-tree:1024" or a file.
void set_topology(const Place& place, const Value& value);
void set_topology_file(const Place& place, const Value& value);

// "permutation", "permutation:2MB", "incast:32:2MB", "load:60%:sizes.txt" or a file.
void set_traffic(const Place& place, const Value& value);
void set_traffic_file(const Place& place, const Value& value);

std::string_view pattern_name(TrafficEntry::Pattern pattern);

}  // namespace weft::sim

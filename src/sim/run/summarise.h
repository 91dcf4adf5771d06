#pragma once

#include <vector>

#include "sim/fabric/fabric.h"
#include "sim/run/result.h"

// Turns the state at the end of a run into the parts of its Result.
namespace weft::sim {

void summarise_setup(const FabricPlan& plan, const Routes& routes, Result::Setup& setup);
void summarise_flows(const Workload& workload, const std::vector<FlowRecord>& records, Result& result);
void summarise_fabric(const Fabric& fabric, Result& result);
void list_flows(const Workload& workload, const std::vector<FlowRecord>& records, const Topology& topology,
                const Routes& routes, Result& result);

}  // namespace weft::sim

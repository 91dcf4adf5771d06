sim_layer(workload -O1
  SOURCES
    collectives.cpp
    htsim_traffic.cpp
    ns3_flows.cpp
    patterns.cpp
    size_distribution.cpp
    workload.cpp
  USES weft_sim_topology)

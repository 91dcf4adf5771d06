sim_layer(routing -O2
  SOURCES
    forwarding_table.cpp
    routes.cpp
    subnet_manager.cpp
  USES weft_sim_topology)

sim_layer(run -O1
  SOURCES
    faults.cpp
    flow_tracker.cpp
    sampler.cpp
    simulation.cpp
    summarise.cpp
    sweep.cpp
  USES weft_sim_fabric Threads::Threads)

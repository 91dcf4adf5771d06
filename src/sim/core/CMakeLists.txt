sim_layer(core -O2
  SOURCES
    event_queue.cpp
    memory_budget.cpp
    text_file.cpp
  USES weft_model fmt::fmt)

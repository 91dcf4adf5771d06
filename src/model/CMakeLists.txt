weft_layer(model
  SOURCES
    flow_control.cpp
    units.cpp
    wire.cpp
  PRIVATELY_USES
    fmt::fmt)
# Nothing here is hot. At -O2, GCC 12 also sees overlapping copies in std::string that cannot happen.
target_compile_options(weft_model PRIVATE -O1)

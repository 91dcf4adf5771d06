weft_test(model
  SOURCES
    link_test.cpp
    units_test.cpp
  USES
    weft_model)

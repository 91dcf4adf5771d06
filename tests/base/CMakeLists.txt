weft_test(base
  SOURCES
    interfaces_test.cpp
    memory_test.cpp
    settings_test.cpp
    waiting_test.cpp
  USES
    weft_base)

weft_abi_library(weft_shim
  SONAME libweft-shim.so
  SOURCES
    folder_calls.cpp
    memory_calls.cpp
    path_calls.cpp
    virtual_files.cpp
  USES
    weft_sysfs)

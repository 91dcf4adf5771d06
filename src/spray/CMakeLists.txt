# Numbers and lengths only, which is all that the simulator needs. session/ adds the bytes.
weft_layer(spray
  SOURCES
    delay_window.cpp
    nscc.cpp
    paths.cpp
    range_set.cpp
    receiver.cpp
    sender.cpp
  USES
    weft_base)
set_target_properties(weft_spray PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_subdirectory(session)

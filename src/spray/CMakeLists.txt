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
weft_one_unit(weft_spray)

add_subdirectory(session)

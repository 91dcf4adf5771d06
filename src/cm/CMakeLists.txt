weft_layer(cm
  SOURCES
    address.cpp
    address_info.cpp
    blocking.cpp
    connecting.cpp
    connections.cpp
    delivery.cpp
    device.cpp
    events.cpp
    finder.cpp
    ids.cpp
    lifetime.cpp
    manager.cpp
    multicast.cpp
    options.cpp
    ports.cpp
    qp_states.cpp
    queues.cpp
    routing.cpp
    socket.cpp
  USES
    weft_device)
# Each of these small files would spend two seconds on the same headers.
set_target_properties(weft_cm PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

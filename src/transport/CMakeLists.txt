weft_layer(transport
  SOURCES
    greeting.cpp
    multicast.cpp
    multicast_seal.cpp
    network.cpp
    reactor.cpp
    shm/hub.cpp
    shm/moved_pages.cpp
    shm/ring_reader.cpp
    shm/ring_writer.cpp
    shm/shared_file.cpp
    shm/shm_link.cpp
    sockets.cpp
    tcp/inbox.cpp
    tcp/outbox.cpp
    tcp/tcp_link.cpp
    tcp/tls_stream.cpp
    thread.cpp
    udp/connection.cpp
    udp/driver.cpp
    udp/key_watch.cpp
    udp/numa.cpp
    udp/placer.cpp
    udp/ports.cpp
    udp/receive_pool.cpp
    udp/socket.cpp
  USES
    weft_auth
  PRIVATELY_USES
    weft_spray_session)
# One unit, so that the path of a message is inlined across these files.
set_target_properties(weft_transport PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(shm/hub.cpp shm/ring_reader.cpp shm/ring_writer.cpp shm/shm_link.cpp PROPERTIES UNITY_GROUP rings)

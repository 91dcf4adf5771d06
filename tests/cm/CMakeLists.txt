weft_test(cm
  SOURCES
    address_test.cpp
    connection_test.cpp
    datagram_test.cpp
    event_test.cpp
    harness.cpp
    process_test.cpp
    seal_test.cpp
    two_hosts_test.cpp
  USES
    weft_librdmacm
    weft_libibverbs
    weft_spray_session
    weft_transport
    weft_verbs_harness
  TIMEOUT 120)
# For the wire format's headers.
target_include_directories(cm_test PRIVATE $<TARGET_PROPERTY:weft_cm,INTERFACE_INCLUDE_DIRECTORIES>)
set_target_properties(cm_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_executable(trust_test
  encryption_test.cpp
  failing_malloc.cpp
  scarcity_test.cpp
  soak_test.cpp
  soak_traffic.cpp
  strangers_test.cpp)
set_target_properties(trust_test PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin
  CROSSCOMPILING_EMULATOR "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/weft;run;--transport;tcp")
target_compile_options(trust_test PRIVATE -O0)
target_link_libraries(trust_test PRIVATE weft_verbs_harness GTest::gmock)
weft_one_unit(trust_test)
gtest_discover_tests(trust_test
  TEST_PREFIX trust.
  DISCOVERY_MODE PRE_TEST
  DISCOVERY_TIMEOUT 60
  PROPERTIES TIMEOUT 240 LABELS trust)

find_package(GTest REQUIRED)
include(GoogleTest)

# weft_test(NAME SOURCES file... [USES target...] [TIMEOUT seconds] [LABEL label] [SERIAL])
#
# Makes the GoogleTest program NAME_test and gives each of its cases to CTest, with a time limit.
# SERIAL is for cases that keep both cores spinning. WEFT_PROGRAM and WEFT_SOURCE_DIR are defined as paths.
function(weft_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SERIAL" "TIMEOUT;LABEL" "SOURCES;USES")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 60)
  endif()
  if(NOT arg_LABEL)
    set(arg_LABEL ${name})
  endif()
  add_executable(${name}_test ${arg_SOURCES})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  weft_one_unit(${name}_test)
  # Optimising GoogleTest's macros would triple the build time.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${arg_USES} weft_test_support GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name}_test
    TEST_PREFIX ${name}.
    DISCOVERY_MODE PRE_TEST
    DISCOVERY_TIMEOUT 60
    NO_PRETTY_VALUES
    PROPERTIES TIMEOUT ${arg_TIMEOUT} LABELS ${arg_LABEL} RUN_SERIAL ${arg_SERIAL})
endfunction()

# Libraries built with a sanitizer cannot be loaded into packaged programs, which lack its runtime.
if(WEFT_SANITIZE)
  return()
endif()

add_subdirectory(subjects)

weft_test(programs
  SOURCES
    commands_test.cpp
    doctor_test.cpp
    install_test.cpp
    lab.cpp
    middleware_test.cpp
    pairs_test.cpp
    spray_test.cpp
    surroundings_test.cpp
    two_hosts_test.cpp
  USES
    weft_base
    nlohmann_json::nlohmann_json
    seccomp
  TIMEOUT 900)  # For the test that builds a clone. Every step of the others has a limit of its own.
target_compile_definitions(programs_test PRIVATE WEFT_SUBJECTS="${CMAKE_CURRENT_BINARY_DIR}/subjects")
add_dependencies(programs_test weft weft-ui weft_subjects)

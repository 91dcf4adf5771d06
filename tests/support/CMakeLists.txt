add_library(weft_test_support STATIC
  scratch_dir.cpp)
target_include_directories(weft_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(weft_test_support PUBLIC weft_process)
target_compile_definitions(weft_test_support PUBLIC
  WEFT_PROGRAM="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/weft"
  WEFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

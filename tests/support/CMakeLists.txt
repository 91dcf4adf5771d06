add_library(weft_test_support STATIC
  scratch_dir.cpp)
target_include_directories(weft_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(weft_test_support PUBLIC weft_process)
target_compile_definitions(weft_test_support PUBLIC
  WEFT_PROGRAM="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/weft"
  WEFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

find_package(OpenSSL REQUIRED)
add_library(weft_test_browser STATIC browser.cpp)
target_compile_options(weft_test_browser PRIVATE -O0)
target_link_libraries(weft_test_browser PUBLIC weft_test_support PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto)

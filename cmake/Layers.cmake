# weft_layer(NAME SOURCES file... [USES target...] [PRIVATELY_USES target...])
#
# Makes the static library weft_NAME from the current folder, whose headers are included by their path
# under src/. Each layer is given an include root that links to its own folder alone, so including a
# header of a layer that is not among its dependencies fails to compile.
function(weft_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;PRIVATELY_USES")
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)

  add_library(weft_${name} STATIC ${arg_SOURCES})
  target_include_directories(weft_${name} PUBLIC ${root})
  target_link_libraries(weft_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATELY_USES})
endfunction()

# weft_one_unit(TARGET...)
#
# Compiles each target's sources together, so that the libraries' headers, which take most of the time, are read once.
function(weft_one_unit)
  set_target_properties(${ARGN} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

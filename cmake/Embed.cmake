# weft_embed(TARGET NAMESPACE ns HEADER name.h FILES symbol path [symbol path]...)
#
# Puts files into TARGET's read-only data. The target's own sources include "name.h", which declares
# `std::string_view ns::symbol()` for each. The assembler copies the bytes, so size costs no compile time,
# and nothing runs at start-up. A relative path starts at the current source folder.
function(weft_embed target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAMESPACE;HEADER" "FILES")
  string(MAKE_C_IDENTIFIER "${arg_NAMESPACE}" prefix)
  set(declarations "")
  set(definitions "")
  set(paths "")
  while(arg_FILES)
    list(POP_FRONT arg_FILES symbol path)
    cmake_path(ABSOLUTE_PATH path)
    if(NOT EXISTS "${path}")
      message(FATAL_ERROR "${path} is missing: install the packages in scripts/packages.txt")
    endif()
    list(APPEND paths "${path}")
    set(label ${prefix}_${symbol})
    string(APPEND declarations "std::string_view ${symbol}();\n")
    string(APPEND definitions
      "asm(R\"(.pushsection .rodata.${label}, \"a\"\n"
      "${label}_begin: .incbin \"${path}\"\n"
      "${label}_end: .popsection)\");\n"
      "extern \"C\" [[gnu::visibility(\"hidden\")]] const char ${label}_begin[], ${label}_end[];\n"
      "std::string_view ${arg_NAMESPACE}::${symbol}() { return {${label}_begin, ${label}_end}; }\n")
  endwhile()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/embedded)
  cmake_path(REPLACE_EXTENSION arg_HEADER cpp OUTPUT_VARIABLE source)
  file(GENERATE OUTPUT ${folder}/${arg_HEADER} CONTENT
    "#pragma once\n#include <string_view>\nnamespace ${arg_NAMESPACE} {\n${declarations}}\n")
  file(GENERATE OUTPUT ${folder}/${source} CONTENT "#include \"${arg_HEADER}\"\n${definitions}")
  target_sources(${target} PRIVATE ${folder}/${source})
  target_include_directories(${target} PRIVATE ${folder})
  set_source_files_properties(${folder}/${source} PROPERTIES
    OBJECT_DEPENDS "${paths}" SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

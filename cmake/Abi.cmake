# weft_abi_library(TARGET SONAME name [VERSION_SCRIPT file] SOURCES file... [USES target...])
#
# Makes a shared library that is safe to load into any program, in lib/weft of the build folder. A SONAME
# with a number also gets its unnumbered link, which some programs dlopen first.
#
# It exports what SOURCES mark with WEFT_EXPORT, and nothing of the static libraries under USES. The standard
# library's templates ignore -fvisibility, so a version script must also say `local: *;` or `local: _Z*;`.
set(WEFT_ABI_DIR ${PROJECT_BINARY_DIR}/lib/weft)

function(weft_abi_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SONAME;VERSION_SCRIPT" "SOURCES;USES")
  if(NOT arg_SONAME MATCHES "^lib(.+)\\.so(\\.([0-9]+))?$")
    message(FATAL_ERROR "${target}: SONAME must look like libname.so or libname.so.1")
  endif()
  add_library(${target} SHARED ${arg_SOURCES})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${CMAKE_MATCH_1} LIBRARY_OUTPUT_DIRECTORY ${WEFT_ABI_DIR})
  if(CMAKE_MATCH_3)
    set_target_properties(${target} PROPERTIES SOVERSION ${CMAKE_MATCH_3})
  endif()

  if(arg_VERSION_SCRIPT)
    cmake_path(ABSOLUTE_PATH arg_VERSION_SCRIPT OUTPUT_VARIABLE script)
  else()
    set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
    file(CONFIGURE OUTPUT ${script} CONTENT "{ local: _Z*; };\n")
  endif()
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script})

  set(root ${PROJECT_BINARY_DIR}/layers/abi)
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/abi ${root}/abi SYMBOLIC)
  target_include_directories(${target} PRIVATE ${root})
  target_link_libraries(${target} PRIVATE ${arg_USES})
  # nodelete: our threads and fork handlers outlive a dlclose.
  target_link_options(${target} PRIVATE
    -static-libstdc++ -static-libgcc
    LINKER:--version-script=${script},--exclude-libs=ALL,--as-needed,-z,nodelete
    # Clang leaves its sanitizers' runtime to the program.
    $<$<CXX_COMPILER_ID:GNU>:LINKER:-z,defs>)
endfunction()

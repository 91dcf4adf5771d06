# Run by CPack. No package manager stands behind an archive, so it carries the libraries that few machines have,
# with their licences.
if(NOT CPACK_GENERATOR STREQUAL "TGZ")
  return()
endif()

set(root ${CPACK_TEMPORARY_DIRECTORY})
file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES ${root}/bin/weft ${root}/bin/weft-ui
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_INCLUDE_REGEXES "^lib(fmt|tomlplusplus|cpp-httplib)"
  PRE_EXCLUDE_REGEXES ".")
file(INSTALL ${libraries} DESTINATION ${root}/lib/weft/runtime FOLLOW_SYMLINK_CHAIN)
foreach(name fmt tomlplusplus cpp-httplib)
  file(INSTALL /usr/share/doc/lib${name}-dev/copyright DESTINATION ${root}/lib/weft/runtime RENAME ${name}.copyright)
endforeach()

add_subdirectory(verbs)
add_subdirectory(shim)

add_subdirectory(verbs)
add_subdirectory(rdmacm)
add_subdirectory(shim)

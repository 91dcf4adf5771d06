add_subdirectory(process)
add_subdirectory(model)
add_subdirectory(cli)

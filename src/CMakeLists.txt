add_subdirectory(process)
add_subdirectory(model)
add_subdirectory(sim)
add_subdirectory(cli)

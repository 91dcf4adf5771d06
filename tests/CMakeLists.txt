add_subdirectory(support)
add_subdirectory(model)
add_subdirectory(web)

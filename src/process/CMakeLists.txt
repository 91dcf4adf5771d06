weft_layer(process SOURCES child.cpp)

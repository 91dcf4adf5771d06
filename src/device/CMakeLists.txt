weft_layer(device SOURCES placeholder.cpp USES weft_auth)

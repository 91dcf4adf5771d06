weft_layer(transport
  SOURCES
    reactor.cpp
    thread.cpp
  USES
    weft_auth)

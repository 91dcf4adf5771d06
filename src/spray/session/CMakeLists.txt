set(OPENSSL_USE_STATIC_LIBS ON)
find_package(OpenSSL 3 REQUIRED)

weft_layer(spray_session
  SOURCES
    ciphers.cpp
    greeting.cpp
    inbox.cpp
    message.cpp
    outbox.cpp
    session.cpp
    wire.cpp
  USES
    weft_auth
    weft_spray
  PRIVATELY_USES
    OpenSSL::Crypto)
weft_one_unit(weft_spray_session)

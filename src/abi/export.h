#pragma once

// Marks the definition of a name of the ABI. Everything else in a library is hidden.
#define WEFT_EXPORT extern "C" __attribute__((visibility("default")))

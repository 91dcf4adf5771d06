#pragma once

#include "device/context.h"
#include "device/inspector.h"

// The process's one engine: it lives while a context is open, and is told of fork and exit.
namespace weft::device {

Context& open_context(ibv_device& device, Inspector::Factory make_inspector = nullptr);
void close_context(Context& context);

}  // namespace weft::device

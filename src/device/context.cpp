#include "device/context.h"

#include "device/engine.h"
#include "device/queue_pair.h"

namespace weft::device {

Context::Context(Engine& engine, ibv_device& device) : engine_(engine), slot_{.plane = &engine.control} {
  handle_.owner = this;
  handle_.verbs.sz = sizeof(verbs_context);
  handle_.verbs.priv = reinterpret_cast<verbs_ex_private*>(&slot_);
  handle_.verbs.context = {.device = &device,
                           .cmd_fd = events_.fd(),  // No command goes here, but programs duplicate it.
                           .async_fd = events_.fd(),
                           .num_comp_vectors = kCompletionVectors,
                           .abi_compat = __VERBS_ABI_IS_EXTENDED};
}

Context::~Context() {
  engine_.qps.for_each([this](QueuePair& qp) {
    if (qp.handle->context == handle()) engine_.qps.destroy(qp);
  });
}

}  // namespace weft::device

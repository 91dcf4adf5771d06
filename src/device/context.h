#pragma once

#include <array>

#include "device/addressing.h"
#include "device/completion_queue.h"
#include "device/control_plane.h"
#include "device/receive_queue.h"
#include "device/region.h"

namespace weft::device {

class Context;
class QueuePair;

// What a program's ibv_qp pointer points into.
struct QpHandle {
  QueuePair* pair = nullptr;  // Null for a second opening of an XRC QP, which is found by number.
  ibv_qp qp{};

  static QpHandle& of(ibv_qp* qp) {
    return *reinterpret_cast<QpHandle*>(reinterpret_cast<std::byte*>(qp) - offsetof(QpHandle, qp));
  }
};

// One opening of the device. It owns what the program made with it, so that closing frees all.
class Context {
 public:
  Context(Engine& engine, ibv_device& device);
  Context(const Context&) = delete;
  ~Context();

  static Context& of(ibv_context* context) {
    return *reinterpret_cast<Handle*>(reinterpret_cast<std::byte*>(context) - offsetof(Handle, verbs.context))
                ->owner;
  }
  ibv_context* handle() { return &handle_.verbs.context; }
  verbs_context& operations() { return handle_.verbs; }
  [[nodiscard]] Engine& engine() const { return engine_; }

  void raise(const ibv_async_event& event) { events_.push(event); }
  std::optional<ibv_async_event> take_event() { return events_.pop(); }
  void withdraw_events(const void* object) {
    events_.withdraw_if([&](const ibv_async_event& event) { return event.element.cq == object; });
  }

 private:
  struct Handle {
    Context* owner;
    // The structure grows downward in later releases, and not every reader looks at its size first.
    std::array<void*, 32> later_operations;
    verbs_context verbs;
  };

  Engine& engine_;
  Handle handle_{};
  ControlPlaneSlot slot_;
  EventQueue<ibv_async_event> events_;

 public:
  // Each kind may refer to those above it. QPs are in the engine's table.
  Owned<ThreadDomain> thread_domains;
  Owned<Domain> domains;
  Owned<Domain> parent_domains;
  Owned<XrcDomain> xrc_domains;
  Owned<DeviceMemory> device_memories;
  Owned<CompletionChannel> completion_channels;
  Owned<CompletionQueue> completion_queues;
  Owned<SharedReceiveQueue> shared_queues;
  Owned<AddressHandle> address_handles;
  Owned<Region> regions;
  Owned<Window> windows;
  Owned<QpHandle> reopened_qps;
};

}  // namespace weft::device

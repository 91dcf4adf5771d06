#pragma once

#include <atomic>
#include <mutex>

#include "abi/export.h"
#include "base/reserve.h"
#include "base/syscall.h"
#include "device/attempt.h"
#include "device/engine.h"
#include "device/queue_pair.h"

// The shapes of a verb: each takes the engine's lock, and turns an exception into errno.
namespace weft::abi {

using device::Context;

// Returns 0 or an errno. What a forked child inherited has no thread or descriptor, and gives EIO.
template <typename Body>
int call(ibv_context* handle, Body&& body, const char* verb = __builtin_FUNCTION()) noexcept {
  Context& context = Context::of(handle);
  return device::attempt(
      [&] {
        require(!context.engine().orphaned, EIO, "the context was opened before a fork");
        const std::lock_guard guard(context.engine().lock);
        body(context);
      },
      verb);
}

// Returns the body's object, or null.
template <typename Body>
auto create(ibv_context* handle, Body&& body, const char* verb = __builtin_FUNCTION()) noexcept {
  decltype(body(Context::of(handle))) object = nullptr;
  call(
      handle,
      [&](Context& context) {
        require_free_memory();
        context.engine().inspector->on_made(object = body(context));
      },
      verb);
  return object;
}

// A forked child's exit handlers may destroy what it inherited; that succeeds and does nothing.
template <typename Body>
int destroy(ibv_context* handle, Body&& body, const char* verb = __builtin_FUNCTION()) noexcept {
  return Context::of(handle).engine().orphaned ? 0 : call(handle, body, verb);
}

// An object's count of events: acknowledged minus delivered. Some programs acknowledge too many.
inline void count_events(std::uint32_t& balance, std::int64_t change) {
  std::atomic_ref(balance).fetch_add(static_cast<std::uint32_t>(change));
}
inline bool has_events_in_hand(std::uint32_t& balance) {
  return static_cast<std::int32_t>(std::atomic_ref(balance).load()) < 0;
}

// The body returns false, and does nothing, while the program still holds an event of the object.
template <typename Body>
int destroy_when_acknowledged(ibv_context* handle, Body&& body,
                              const char* verb = __builtin_FUNCTION()) noexcept {
  constexpr int kTriesInSeconds = 10000;
  for (std::int64_t tries = 0;; ++tries) {
    bool done = true;
    const int error = destroy(
        handle, [&](Context& context) { done = body(context); }, verb);
    if (done) return error;
    if (tries == kTriesInSeconds)
      device::refuse(EDEADLK, "it waits until the program acknowledges the events that it took", verb);
    const timespec pause = to_timespec(std::chrono::microseconds(200));
    system_call(SYS_nanosleep, &pause, nullptr);
  }
}

// Each fills its part of a new context's table of operations.
void add_device_operations(verbs_context& operations);
void add_memory_operations(verbs_context& operations);
void add_completion_operations(verbs_context& operations);
void add_queue_operations(verbs_context& operations);
void add_builders(ibv_qp_ex& qp);

// Returns 0 or an errno.
int post_send(ibv_qp* qp, ibv_send_wr* work, ibv_send_wr** refused, bool all_or_none) noexcept;

}  // namespace weft::abi

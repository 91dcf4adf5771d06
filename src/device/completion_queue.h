#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstring>

#include "base/event_queue.h"
#include "base/inlining.h"
#include "base/lock.h"
#include "device/domains.h"

namespace weft::device {

class Context;
class Engine;
class CompletionQueue;

struct CompletionChannel : ibv_comp_channel, Usable {
  explicit CompletionChannel(ibv_context& owner) : ibv_comp_channel{&owner} { fd = events.fd(); }

  EventQueue<CompletionQueue*> events;
};

struct Completion {
  ibv_wc wc;
  std::uint64_t timestamp_ns;
  // For a send: polling this frees its queue's slots up to here.
  std::uint32_t frees_until;
  bool of_send;
};

class CompletionQueue : public ibv_cq_ex, public Usable {
 public:
  CompletionQueue(Context& owner, const ibv_cq_init_attr_ex& attributes);
  CompletionQueue(const CompletionQueue&) = delete;
  ~CompletionQueue();

  static CompletionQueue& of(ibv_cq* queue) {
    return *static_cast<CompletionQueue*>(reinterpret_cast<ibv_cq_ex*>(queue));
  }
  ibv_cq* handle() { return ibv_cq_ex_to_cq(this); }
  [[nodiscard]] Engine& engine() const { return engine_; }

  // The one place where a completion is written. The caller fills a zeroed one where it lies, since copying
  // fields that were just stored would stall the CPU.
  template <typename Fill>
  void add(bool solicited, Fill fill) {
    if (size() > mask_ && !make_room()) return;
    const std::uint32_t tail = tail_.load(std::memory_order_relaxed);
    Completion& completion = entries_[tail & mask_];
    std::memset(&completion, 0, sizeof(completion));
    fill(completion);
    if (stamps_) completion.timestamp_ns = now_ns();
    tail_.store(tail + 1, std::memory_order_relaxed);
    const bool urgent = solicited || completion.wc.status != IBV_WC_SUCCESS;
    if (armed_ == Armed::kAny || (armed_ == Armed::kSolicited && urgent)) notify();
  }
  // Null if there is none. Valid until the next add().
  const Completion* take();
  // May be read without the lock, as a hint.
  [[nodiscard]] std::uint32_t size() const {
    return tail_.load(std::memory_order_relaxed) - head_.load(std::memory_order_relaxed);
  }

  void arm(bool solicited_only);
  void resize(int wanted);
  // Drops the completions of a QP that is reset or destroyed, as hardware does.
  void purge(std::uint32_t qp_number);
  void withdraw_events();
  // The device's clock.
  static std::uint64_t now_ns();

  Completion current{};  // What the extended interface's readers see.
  Lock batch_lock;       // Held from ibv_start_poll to ibv_end_poll.

 private:
  enum class Armed : std::uint8_t { kNo, kSolicited, kAny };

  WEFT_RARE bool make_room();
  WEFT_APART void notify();

  Context& owner_;
  Engine& engine_;
  Use<CompletionChannel> channel_;
  Use<Domain> parent_domain_;
  LazyArray<Completion> entries_;
  std::uint32_t mask_ = 0;
  std::atomic<std::uint32_t> head_ = 0;
  std::atomic<std::uint32_t> tail_ = 0;
  Armed armed_ = Armed::kNo;
  bool stamps_;
  bool ignores_overrun_ = false;
  bool overrun_ = false;
};

}  // namespace weft::device

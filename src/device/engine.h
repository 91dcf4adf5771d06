#pragma once

#include <optional>

#include "base/lock.h"
#include "device/addressing.h"
#include "device/channels.h"
#include "device/control.h"
#include "device/inspector.h"
#include "device/keys.h"
#include "device/multicast_groups.h"
#include "device/page_policy.h"
#include "device/qp_table.h"
#include "device/write_batch.h"
#include "transport/network.h"

namespace weft::device {

// What all contexts of a process share. One lock guards it and everything that it reaches.
class Engine final : private transport::HeldWork {
 public:
  Engine();
  Engine(const Engine&) = delete;
  ~Engine();

  // No key is read, port claimed or thread started until something needs a peer.
  transport::Network& start_network();
  // Sends what is owed to peers, waiting a second at most, and ends the threads. The caller does not hold
  // the lock. Does nothing if the lock cannot be had, as when a signal handler calls exit().
  void wind_down() noexcept;

  // From the program's threads, which alone may move its pages.
  void poll() {
    page_policy.move_wanted();
    reactor.poll();
  }
  void note_post() {
    page_policy.move_wanted();
    reactor.note_post();
  }

  std::uint32_t next_handle() { return ++handles_; }
  // On return no peer touches our memory by itself.
  void revoke_permits();
  void on_qp_connected(const transport::Route& route);
  void write_stats(bool last) noexcept;

  Lock lock;
  bool orphaned = false;    // In a forked child, where it has neither threads nor descriptors.
  bool inspecting = false;  // Whether the inspector follows every request.
  std::atomic<bool> port_is_down = false;
  const Settings settings;
  const Interfaces interfaces;
  const Addressing addressing;
  transport::Reactor reactor;
  std::optional<transport::Network> network;
  std::optional<WriteBatch> writes;
  std::unique_ptr<Inspector> inspector = std::make_unique<Inspector>();
  KeyTable keys;
  QpTable qps;
  Channels channels;
  PagePolicy page_policy;
  Control control;
  MulticastGroups multicast;
  XrcFiles xrc_files;
  // A program's handle points into the middle of its context, which alone Valgrind would call a leak.
  std::vector<Context*> contexts;
  std::size_t device_memory_used = 0;

 private:
  void release() override { channels.release(); }

  std::uint32_t handles_ = 0;
};

}  // namespace weft::device

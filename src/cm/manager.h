#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

#include "cm/connections.h"

namespace weft::cm {

// A process's connection manager. It is made on first use and never destroyed, so that threads may still be
// in it at exit. A forked child forgets it.
class Manager final : device::ControlListener {
 public:
  static Manager& open();
  // Null before the first use in this process.
  static Manager* current();

  // Has the device listen for peers, and serve us from its thread. Needs the lock.
  void start();
  // These two need the lock too. Waiting gives it up meanwhile.
  void acknowledge_event_of(Id& id);
  void await_acknowledgements(const Id& id);

  // Holding this is holding the plane's lock, under which no verb may be called.
  void lock() { device.plane().lock(); }
  void unlock();

  Device device;
  Ids ids{*this};
  Ports ports{device};
  Connections connections{device, ids, ports};
  // The channel that the program destroyed last, and from which thread.
  std::pair<const rdma_event_channel*, std::thread::id> last_destroyed;

 private:
  Manager() = default;

  void on_message(device::PeerId peer, std::span<const std::byte> message) noexcept override;
  void on_peer_lost(device::PeerId peer, int error, std::string_view explanation) noexcept override;
  void on_readable(int fd) noexcept override;
  void on_timer() noexcept override;
  template <typename Work>
  void serve(const Work& work) noexcept;
  void arm_timer();

  std::uint16_t device_port_ = 0;
  Instant timer_ = kNever;
  std::atomic<std::uint32_t> acknowledgements_ = 0;
  int awaiting_acknowledgements_ = 0;
};

// Whether the id came from the parent of a fork. Destroying such an id succeeds and does nothing.
bool is_inherited(const rdma_cm_id* id);
// Throws EINVAL for null, and EIO for an inherited id.
Id& id_of(rdma_cm_id* id);

}  // namespace weft::cm

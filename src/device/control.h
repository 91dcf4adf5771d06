#pragma once

#include "device/control_plane.h"
#include "transport/reactor.h"

namespace weft::device {

class Engine;

// The device's side of what the connection manager is lent.
class Control final : public ControlPlane, private transport::Watcher {
 public:
  explicit Control(Engine& engine);

  void on_message(PeerId peer, std::span<const std::byte> message);
  void on_lost(PeerId peer, int error, std::string_view explanation);
  // Sends the messages that were queued.
  void flush() noexcept {
    if (queued_) release();
  }

 private:
  void lock() noexcept override;
  void unlock() noexcept override;
  [[nodiscard]] const Settings& settings() const noexcept override;
  [[nodiscard]] const Interfaces& interfaces() const noexcept override;
  int start(ControlListener& listener) noexcept override;
  PeerId connect(const IpAddress& source, const IpAddress& destination, std::uint16_t port) noexcept override;
  bool send(PeerId peer, std::span<const std::byte> message) noexcept override;
  int injected_error(const IpAddress& peer) noexcept override;
  bool sign(std::string_view purpose, std::span<const std::byte> message, auth::Tag& tag) noexcept override;
  bool verify(std::string_view purpose, std::span<const std::byte> message,
              const auth::Tag& tag) noexcept override;
  int watch(int fd) noexcept override;
  void unwatch(int fd) noexcept override;
  void set_timer(Instant deadline) noexcept override;
  bool on_ready(int fd, std::uint32_t events) override;
  void release() noexcept;

  Engine& engine_;
  ControlListener* listener_ = nullptr;
  bool queued_ = false;
  transport::Reactor::Alarm timer_;
};

}  // namespace weft::device

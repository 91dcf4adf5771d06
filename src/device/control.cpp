#include "device/control.h"

#include <sys/epoll.h>

#include "device/attempt.h"
#include "device/engine.h"

namespace weft::device {

Control::Control(Engine& engine)
    : engine_(engine), timer_(engine.reactor, [this] {
        listener_->on_timer();
        flush();
      }) {}

void Control::on_message(PeerId peer, std::span<const std::byte> message) {
  if (listener_ != nullptr) listener_->on_message(peer, message);
}

void Control::on_lost(PeerId peer, int error, std::string_view explanation) {
  if (listener_ != nullptr) listener_->on_peer_lost(peer, error, explanation);
  flush();
}

bool Control::on_ready(int fd, std::uint32_t /*events*/) {
  listener_->on_readable(fd);
  flush();
  return false;
}

void Control::release() noexcept {
  queued_ = false;
  attempt([&] { engine_.reactor.release_held(); });
}

void Control::lock() noexcept { engine_.lock.lock(); }

void Control::unlock() noexcept {
  flush();
  engine_.lock.unlock();
}

const Settings& Control::settings() const noexcept { return engine_.settings; }

const Interfaces& Control::interfaces() const noexcept { return engine_.interfaces; }

int Control::start(ControlListener& listener) noexcept {
  const int error = engine_.orphaned ? EIO : attempt([&] { engine_.start_network(); });
  if (error != 0) return -error;
  listener_ = &listener;
  return engine_.network->ports().front();
}

PeerId Control::connect(const IpAddress& source, const IpAddress& destination, std::uint16_t port) noexcept {
  PeerId peer = 0;
  if (engine_.orphaned) return peer;
  attempt(
      [&] { peer = engine_.channels.reach(engine_.addressing.route_of(source, destination, port)).id(); });
  return peer;
}

bool Control::send(PeerId peer, std::span<const std::byte> message) noexcept {
  Channel* channel = engine_.orphaned ? nullptr : engine_.channels.find(peer);
  if (channel == nullptr || message.size() > kLongestMessage) return false;
  queued_ = true;
  return attempt([&] { channel->queue_control(message); }) == 0;
}

int Control::injected_error(const IpAddress& peer) noexcept { return engine_.inspector->connect_error(peer); }

bool Control::sign(std::string_view purpose, std::span<const std::byte> message, auth::Tag& tag) noexcept {
  return attempt([&] { tag = engine_.network->signer().sign(purpose, message); }) == 0;
}

bool Control::verify(std::string_view purpose, std::span<const std::byte> message,
                     const auth::Tag& tag) noexcept {
  bool genuine = false;
  attempt([&] { genuine = engine_.network->signer().verify(purpose, message, tag); });
  return genuine;
}

int Control::watch(int fd) noexcept {
  if (engine_.orphaned) return EIO;
  return attempt([&] { engine_.reactor.watch(fd, EPOLLIN, *this, transport::Reactor::Duty::kControl); });
}

void Control::unwatch(int fd) noexcept {
  if (!engine_.orphaned) engine_.reactor.unwatch(fd);
}

void Control::set_timer(Instant deadline) noexcept {
  if (!engine_.orphaned) attempt([&] { timer_.set(deadline); });
}

}  // namespace weft::device

#include "device/engine.h"

#include "base/syscall.h"
#include "device/stats.h"

namespace weft::device {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestFarewell = 1s;

}  // namespace

Engine::Engine()
    : settings(Settings::from_environment()),
      interfaces(settings.interfaces, list_host_addresses()),
      addressing(settings, interfaces),
      reactor(lock, *this, settings.io_threads),
      qps(*this),
      channels(*this),
      page_policy(*this),
      control(*this),
      multicast(*this) {}

Engine::~Engine() { page_policy.move_back(0, ~std::uintptr_t{0}); }

transport::Network& Engine::start_network() {
  if (!writes) writes.emplace();
  if (!network) network.emplace(settings, interfaces, reactor, channels);
  network->start();
  if (network->ports().empty()) network->claim_port();
  inspector->on_network_started();
  return *network;
}

void Engine::wind_down() noexcept {
  const Instant deadline = Clock::now() + kLongestFarewell;
  if (!lock.lock_before(deadline)) return;
  try {
    while (!channels.send_everything() && Clock::now() < deadline) {
      lock.unlock();
      const timespec pause = to_timespec(200us);
      system_call(SYS_nanosleep, &pause, nullptr);
      lock.lock();
    }
    if (network) network->shut_down();
    channels.recall({.end = ~std::uintptr_t{0}});
  } catch (const std::exception&) {
    // Out of memory. Peers see the connection end, and fail what they were waiting for.
  }
  write_stats(true);
  inspector->on_exit();
  lock.unlock();
  reactor.stop();
}

void Engine::revoke_permits() {
  if (network) network->shared_memory().revoke_tickets();
}

void Engine::on_qp_connected(const transport::Route& route) {
  // The peer may have the port of a process that has just ended, whose channel must not be used.
  if (channels.find(route) != nullptr) reactor.poll_all();
  if (route.remote.is_loopback() && network->shared_memory().available()) page_policy.on_local_peer();
}

void Engine::write_stats(bool last) noexcept {
  if (settings.stats_file.empty()) return;
  channels.count_served();
  process_stats().write(settings.stats_file, network ? &network->shared_memory() : nullptr, last);
}

}  // namespace weft::device

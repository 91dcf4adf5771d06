#include "device/channels.h"

#include "device/engine.h"

namespace weft::device {

Channels::Channels(Engine& engine) : engine_(engine), reaper_(engine.reactor, [this] { retired_.clear(); }) {}

Channel* Channels::find(const transport::Route& route) const {
  const auto found = by_route_.lower_bound(route);
  return found != by_route_.end() && found->first == route ? found->second : nullptr;
}

Channel* Channels::find(PeerId id) const {
  const auto found = by_id_.find(id);
  return found != by_id_.end() ? found->second.get() : nullptr;
}

Channel& Channels::add(const transport::Route& route) {
  ++last_id_;
  Channel& channel =
      *by_id_.emplace(last_id_, std::make_unique<Channel>(engine_, route, last_id_)).first->second;
  by_route_.emplace(route, &channel);
  return channel;
}

Channel& Channels::find_or_dial(const transport::Route& route) {
  if (Channel* known = find(route)) return *known;
  Channel& channel = add(route);
  try {
    engine_.network->dial(route, channel);
  } catch (const std::exception&) {
    retire(channel);
    throw;
  }
  return channel;
}

void Channels::retire(Channel& channel) {
  const auto [first, last] = by_route_.equal_range(channel.route());
  by_route_.erase(std::find_if(first, last, [&](const auto& entry) { return entry.second == &channel; }));
  last_reached_ = nullptr;
  retired_.push_back(std::move(by_id_.at(channel.id())));
  by_id_.erase(channel.id());
  reaper_.set(Clock::now());
}

void Channels::hold(Channel& channel) {
  if (!std::exchange(channel.held, true)) held_.push(channel.id());
  engine_.reactor.hold();
}

void Channels::release() {
  // A channel that holds work again waits for the next release.
  for (std::uint32_t count = held_.size(); count > 0; --count) {
    Channel* channel = find(held_.front());
    held_.pop();
    if (channel == nullptr) continue;
    channel->held = false;
    channel->transmit();
  }
}

bool Channels::send_everything() {
  bool done = true;
  for (const auto& [id, channel] : by_id_) done &= channel->transmit();
  return done;
}

void Channels::recall(const transport::Recall& recall) {
  for (const auto& [id, channel] : by_id_) channel->recall(recall);
}

void Channels::count_served() {
  for (const auto& [id, channel] : by_id_) channel->count_served();
}

void Channels::resume_all() {
  any_paused_ = false;
  for (const auto& [id, channel] : by_id_) channel->resume();
}

}  // namespace weft::device

#pragma once

#include <map>
#include <memory>

#include "device/channel.h"

namespace weft::device {

// Owns the process's channels. Two may have one route, when both ends dialled at once.
class Channels final : public transport::Acceptor {
 public:
  explicit Channels(Engine& engine);

  [[nodiscard]] Channel* find(const transport::Route& route) const;
  [[nodiscard]] Channel* find(PeerId id) const;
  // Dials if there is none.
  Channel& reach(const transport::Route& route) {
    if (last_reached_ == nullptr || last_reached_->route() != route) last_reached_ = &find_or_dial(route);
    return *last_reached_;
  }
  // Nobody finds it from now on, and it is destroyed later.
  void retire(Channel& channel);

  // Promises the channel a transmit() soon.
  void hold(Channel& channel);
  void release();
  // True if nothing is left to send.
  bool send_everything();
  void recall(const transport::Recall& recall);
  void count_served();
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& [id, channel] : by_id_) visit(*channel);
  }

  void note_pause() { any_paused_ = true; }
  void on_receive_posted() {
    if (any_paused_) resume_all();
  }

 private:
  transport::LinkOwner& accept(const transport::Route& route) override { return add(route); }
  Channel& add(const transport::Route& route);
  WEFT_RARE Channel& find_or_dial(const transport::Route& route);
  void resume_all();

  Engine& engine_;
  std::map<PeerId, std::unique_ptr<Channel>> by_id_;
  std::multimap<transport::Route, Channel*> by_route_;
  std::vector<std::unique_ptr<Channel>> retired_;
  Fifo<PeerId> held_;
  Channel* last_reached_ = nullptr;
  PeerId last_id_ = 0;
  bool any_paused_ = false;
  transport::Reactor::Alarm reaper_;
};

}  // namespace weft::device

#pragma once

#include <array>
#include <span>

#include "sim/fabric/switching.h"

namespace weft::sim {

// Fetches the memory that the next events will need, and changes nothing.
//
// A large fabric does not fit in cache, and each event follows a chain of pointers into it. Following the
// chains of many events one link at a time lets their waits for memory overlap.
class Lookahead {
 public:
  static constexpr std::size_t kMostEvents = 64;

  Lookahead(FabricState& state, const Buffers& buffers, const Nics& nics, const Switching& switching,
            const Routes& routes, const Transport& transport)
      : state_(state),
        buffers_(buffers),
        nics_(nics),
        switching_(switching),
        routes_(routes),
        transport_(transport) {}

  void prepare(std::span<const Event> events);

 private:
  // Events are sorted by kind first, because a mispredicted branch would end the overlap.
  struct Pile {
    std::array<const Event*, kMostEvents> events;
    std::size_t size = 0;

    template <typename Visit>
    void for_each(Visit visit) const {
      for (const Event* event : std::span(events).first(size)) visit(event->subject, event->detail);
    }
  };

  // The first packet of the lowest lane, which nearly always has the data. Null if there is none.
  [[nodiscard]] const Packet* first_of(const PacketList& list) const {
    return list.empty() ? nullptr : &state_.packets[list.head];
  }

  FabricState& state_;
  const Buffers& buffers_;
  const Nics& nics_;
  const Switching& switching_;
  const Routes& routes_;
  const Transport& transport_;
};

}  // namespace weft::sim

#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "sim/core/types.h"

namespace weft::sim {

struct Event {
  Time time;
  std::uint32_t kind : 4;  // The queue gives no meaning to these three.
  std::uint32_t subject : 28;
  std::uint32_t detail;
};
static_assert(sizeof(Event) == 16);

// Hands out events in order of time, and those of one picosecond in the order they were pushed.
//
// It is a hierarchy of timing wheels. An event is filed under the highest digit in which its tick
// differs from the present one, and moves down as the present catches up: twice for a packet crossing a
// link. So the cost does not grow with the number of events, and memory is touched in sequence.
class EventQueue {
 public:
  // The event must not be earlier than the last one popped.
  void push(const Event& event) {
    if (tick_of(event) > tick_) [[likely]] {
      file(event);
    } else {
      insert_due(event);
    }
  }

  // Once the due events are used up, gathers those of the next few ticks. False if none is left.
  bool advance();
  [[nodiscard]] std::span<const Event> due() const { return std::span(due_).subspan(cursor_); }
  [[nodiscard]] bool has_due() const { return cursor_ < due_.size(); }
  Event pop() { return due_[cursor_++]; }

  // In no particular order.
  void for_each(const std::function<void(const Event&)>& visit) const;

 private:
  static constexpr unsigned kTickBits = 8;
  static constexpr unsigned kDigitBits = 10;
  static constexpr unsigned kSlots = 1U << kDigitBits;
  static constexpr unsigned kWheels = 6;
  static constexpr unsigned kChunkEvents = 15;
  static constexpr std::size_t kBatchEvents = 48;  // Enough for the caller to fetch their memory together.

  struct alignas(64) Chunk {
    std::array<Event, kChunkEvents> events;
    Chunk* next;
  };
  struct Slot {
    Chunk* first = nullptr;
    Chunk* last = nullptr;
    unsigned used = kChunkEvents;  // Of the last chunk. An empty slot looks full, so one test finds both.
  };
  struct Wheel {
    std::uint32_t occupied_words = 0;
    std::array<std::uint64_t, kSlots / 64> occupied{};
    std::array<Slot, kSlots> slots;
  };

  static std::uint64_t tick_of(const Event& event) {
    return static_cast<std::uint64_t>(event.time) >> kTickBits;
  }

  void file(const Event& event) {
    const std::uint64_t tick = tick_of(event);
    const auto level = static_cast<unsigned>(std::bit_width(tick ^ tick_) - 1) / kDigitBits;
    const auto digit = static_cast<unsigned>(tick >> (level * kDigitBits)) % kSlots;
    Slot& slot = wheels_[level].slots[digit];
    if (slot.used == kChunkEvents) [[unlikely]] {
      extend(wheels_[level], digit);
    }
    slot.last->events[slot.used++] = event;
  }

  void extend(Wheel& wheel, unsigned digit);
  void insert_due(const Event& event);
  void open_earliest_slot(unsigned level);
  void sort_tick(std::span<Event> events);

  std::uint64_t tick_ = 0;
  std::vector<Event> due_;
  std::size_t cursor_ = 0;
  std::vector<Event> scratch_;
  std::vector<Wheel> wheels_ = std::vector<Wheel>(kWheels);
  std::deque<Chunk> chunks_;
  Chunk* spare_ = nullptr;
};

}  // namespace weft::sim

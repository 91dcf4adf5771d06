#include "sim/core/event_queue.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace weft::sim {

void EventQueue::extend(Wheel& wheel, unsigned digit) {
  Chunk* chunk = spare_ != nullptr ? std::exchange(spare_, spare_->next) : &chunks_.emplace_back();
  Slot& slot = wheel.slots[digit];
  (slot.first == nullptr ? slot.first : slot.last->next) = chunk;
  slot.last = chunk;
  slot.used = 0;
  wheel.occupied[digit / 64] |= std::uint64_t{1} << (digit % 64);
  wheel.occupied_words |= 1U << (digit / 64);
}

void EventQueue::insert_due(const Event& event) {
  const auto waiting = due_.begin() + static_cast<std::ptrdiff_t>(cursor_);
  due_.insert(std::ranges::upper_bound(waiting, due_.end(), event.time, {}, &Event::time), event);
}

bool EventQueue::advance() {
  if (has_due()) return true;
  due_.clear();
  cursor_ = 0;
  while (due_.empty()) {
    unsigned level = 0;
    while (wheels_[level].occupied_words == 0) {
      if (++level == kWheels) return false;
    }
    open_earliest_slot(level);
  }
  sort_tick(due_);
  while (due_.size() < kBatchEvents && wheels_[0].occupied_words != 0) {
    const std::size_t sorted = due_.size();
    open_earliest_slot(0);
    sort_tick(std::span(due_).subspan(sorted));
  }
  return true;
}

void EventQueue::open_earliest_slot(unsigned level) {
  Wheel& wheel = wheels_[level];
  const auto word = static_cast<unsigned>(std::countr_zero(wheel.occupied_words));
  const unsigned digit = word * 64 + static_cast<unsigned>(std::countr_zero(wheel.occupied[word]));
  wheel.occupied[word] &= wheel.occupied[word] - 1;
  if (wheel.occupied[word] == 0) wheel.occupied_words &= wheel.occupied_words - 1;

  const unsigned shift = level * kDigitBits;
  tick_ = ((tick_ >> shift) / kSlots * kSlots + digit) << shift;
  const Slot slot = std::exchange(wheel.slots[digit], {});
  for (Chunk* chunk = slot.first; chunk != nullptr;) {
    const bool last = chunk == slot.last;
    Chunk* next = last ? nullptr : chunk->next;
    __builtin_prefetch(next);
    for (const Event& event : std::span(chunk->events).first(last ? slot.used : kChunkEvents)) {
      if (tick_of(event) == tick_) {
        due_.push_back(event);
      } else {
        file(event);
      }
    }
    chunk->next = std::exchange(spare_, chunk);
    chunk = next;
  }
}

// Both sorts are stable, which is what keeps simultaneous events in the order they were pushed.
void EventQueue::sort_tick(std::span<Event> events) {
  constexpr std::size_t kInsertionSortLimit = 32;
  if (events.size() <= kInsertionSortLimit) {
    for (std::size_t index = 1; index < events.size(); ++index) {
      const Event event = events[index];
      std::size_t place = index;
      for (; place > 0 && events[place - 1].time > event.time; --place) events[place] = events[place - 1];
      events[place] = event;
    }
    return;
  }
  std::array<std::uint32_t, 1U << kTickBits> places{};
  const auto place_of = [&](const Event& event) -> std::uint32_t& {
    return places[static_cast<std::size_t>(event.time) % places.size()];
  };
  for (const Event& event : events) ++place_of(event);
  std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
  scratch_.resize(events.size());
  for (const Event& event : events) scratch_[place_of(event)++] = event;
  std::ranges::copy(scratch_, events.begin());
}

void EventQueue::for_each(const std::function<void(const Event&)>& visit) const {
  for (const Event& event : due()) visit(event);
  for (const Wheel& wheel : wheels_) {
    for (const Slot& slot : wheel.slots) {
      if (slot.first == nullptr) continue;
      for (const Chunk* chunk = slot.first; chunk != slot.last; chunk = chunk->next) {
        for (const Event& event : chunk->events) visit(event);
      }
      for (const Event& event : std::span(slot.last->events).first(slot.used)) visit(event);
    }
  }
}

}  // namespace weft::sim

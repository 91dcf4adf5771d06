#pragma once

#include <algorithm>
#include <deque>
#include <optional>

#include "base/fd.h"

namespace weft {

// A real descriptor that holds one token for each waiting event, so that epoll, O_NONBLOCK and signals
// treat it as they treat a kernel device's.
class EventTokens {
 public:
  EventTokens();
  [[nodiscard]] int fd() const { return fd_.get(); }
  void add();
  // Takes a token back unless a waiter already has it.
  void withdraw();

 private:
  Fd fd_;
};

// Blocks for a token; false with errno set on EAGAIN or EINTR. This is a cancellation point, so no frame
// of ours above it may hold a lock or have a destructor.
bool await_token(int fd);

// The owner's lock guards every call. A waiter calls await_token, takes the lock, then pops; if the event
// was withdrawn meanwhile it waits again.
template <typename Event>
class EventQueue {
 public:
  [[nodiscard]] int fd() const { return tokens_.fd(); }

  void push(Event event) {
    events_.push_back(std::move(event));
    tokens_.add();
  }

  std::optional<Event> pop() {
    if (events_.empty()) return std::nullopt;
    std::optional<Event> event = std::move(events_.front());
    events_.pop_front();
    return event;
  }

  template <typename Predicate>
  void withdraw_if(Predicate matches) {
    for (auto count = std::erase_if(events_, matches); count > 0; --count) tokens_.withdraw();
  }

 private:
  EventTokens tokens_;
  std::deque<Event> events_;
};

}  // namespace weft

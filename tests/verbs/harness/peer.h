#pragma once

#include <sys/types.h>

#include "verbs/harness/queue_pair.h"

namespace weft::test {

// The side channel between two processes of a case.
class Line {
 public:
  explicit Line(int fd) : fd_(fd) {}
  ~Line();
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;

  template <typename Value>
  void tell(const Value& value) const {
    put(&value, sizeof value);
  }
  template <typename Value>
  [[nodiscard]] Value hear() const {
    Value value{};
    get(&value, sizeof value);
    return value;
  }
  template <typename Value>
  [[nodiscard]] Value swap(const Value& value) const {  // NOLINT(bugprone-exception-escape): no std::swap.
    tell(value);
    return hear<Value>();
  }
  // Returns once the other process has come to its own meet().
  void meet() const { (void)swap('m'); }
  [[nodiscard]] int fd() const { return fd_; }
  [[nodiscard]] bool has_news() const { return is_readable(fd_, 0ms); }
  // Waits; false when the other process has finished with us.
  [[nodiscard]] bool awaits_more() const;

 protected:
  int fd_;

 private:
  void put(const void* bytes, std::size_t size) const;
  void get(void* bytes, std::size_t size) const;
};

// A forked process that runs `body`. Its failed expectations fail the case when this object ends, which
// waits for it. It dies with us.
class Peer : public Line {
 public:
  explicit Peer(const std::function<void(const Line&)>& body);
  ~Peer();

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Each returns once it has taken effect.
  void finish();
  void kill();
  void stop() const;
  void resume() const;

 private:
  pid_t pid_;
};

// One process's half of a connection. Both halves are ready when the constructor returns.
struct Side {
  Side(const Line& line, std::size_t buffer_size, const QpOptions& options = {});

  Device device;
  Buffer buffer;
  Qp qp;
  Address peer;
  Remote remote;  // The other side's buffer.
};

// A peer that connects and then makes no call, until it is killed or the other side meets it.
std::function<void(const Line&)> passive_side(std::size_t buffer_size, const QpOptions& options = {});

}  // namespace weft::test

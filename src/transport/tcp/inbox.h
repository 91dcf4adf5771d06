#pragma once

#include <memory>

#include "transport/link.h"

namespace weft::transport::tcp {

class SocketReader {
 public:
  // As recvmsg: a count, or minus an errno.
  virtual long read_into(std::span<const iovec> targets) = 0;
  // Whether payloads are to be read by read_aside(), which lets other threads at the owner meanwhile.
  [[nodiscard]] virtual bool reads_aside() const { return false; }
  virtual long read_aside(std::span<const iovec> targets) { return read_into(targets); }

 protected:
  ~SocketReader() = default;
};

// Cuts a byte stream into frames. Small ones are read many at a time into a buffer; a large payload goes
// from the socket straight to where it belongs.
class Inbox final : private Puller {
 public:
  enum class State : std::uint8_t { kDrained, kMore, kPaused, kEnded, kGarbled };

  // Unless it `pulls`, all goes through the buffer: only the kernel may write to memory that can fault.
  Inbox(SocketReader& socket, LinkOwner& owner, bool pulls = true);

  // Reads once, and delivers what that brought.
  State advance();
  // After kEnded: the socket's error, or 0 for an orderly end.
  [[nodiscard]] int error() const { return error_; }
  // Counts every byte read.
  [[nodiscard]] std::uint64_t received() const { return received_; }

 private:
  static constexpr std::size_t kCapacity = 128 * 1024;

  class Deferral;

  Pulled pull(std::span<const iovec> targets, bool may_fault) override;
  std::uint32_t pull_aside();
  State deliver_buffered();
  State pull_payload();
  std::size_t read(std::span<const iovec> targets, std::size_t wanted);

  SocketReader& socket_;
  LinkOwner& owner_;
  std::unique_ptr<std::byte[]> buffer_;
  std::size_t start_ = 0;
  std::size_t end_ = 0;
  Frame frame_;  // What is left of the frame whose header has been taken from the buffer.
  bool pulls_;
  bool in_frame_ = false;
  bool last_was_large_ = false;
  bool paused_ = false;
  std::uint32_t pulled_ = 0;
  std::size_t to_skip_ = 0;
  std::uint64_t received_ = 0;
  State state_ = State::kMore;
  int error_ = 0;
  bool aside_ = false;
};

}  // namespace weft::transport::tcp

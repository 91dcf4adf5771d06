#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "device/owned.h"
#include "transport/reactor.h"

namespace weft::device {

class Engine;
class QueuePair;

// Owns the process's QPs by number, and wakes those that wait to retry. A number's top bits name the port on
// which this process listens for it.
class QpTable {
 public:
  static constexpr int kBitsInPort = 14;

  explicit QpTable(Engine& engine);
  ~QpTable();

  [[nodiscard]] QueuePair* find(std::uint32_t number) const {
    const std::size_t slot = number >> kBitsInPort;
    return slot < blocks_.size() && blocks_[slot] ? blocks_[slot]->qps[number % kQpsInPort] : nullptr;
  }
  // Whether a QP of this process has or has had the number.
  [[nodiscard]] bool has_given_out(std::uint32_t number) const;
  // A free number, for which another port may have to be claimed.
  std::uint32_t choose_number();
  QueuePair& insert(std::unique_ptr<QueuePair> qp);
  void destroy(QueuePair& qp);
  // The visitor may destroy the QP that it is given.
  void for_each(const std::function<void(QueuePair&)>& visit) const;
  [[nodiscard]] std::uint32_t size() const { return size_; }

  void wake_at(Instant deadline, std::uint32_t number, std::uint8_t attempt);

 private:
  static constexpr std::uint32_t kQpsInPort = 1U << kBitsInPort;

  struct Block {
    std::array<QueuePair*, kQpsInPort> qps;
    std::uint32_t used;
    std::uint32_t next;    // Numbers go round, so that one is not reused soon.
    std::uint64_t passed;  // How far they have gone.
  };
  struct Sleeper {
    std::uint32_t number;
    std::uint8_t attempt;
  };

  void wake_sleepers();

  Engine& engine_;
  std::vector<std::unique_ptr<Block, FreeMemory>> blocks_;
  std::uint32_t size_ = 0;
  std::multimap<Instant, Sleeper> sleepers_;
  transport::Reactor::Alarm alarm_;
};

}  // namespace weft::device

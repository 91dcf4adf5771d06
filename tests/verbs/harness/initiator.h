#pragma once

#include "verbs/harness/peer.h"

namespace weft::test {

// A second process that writes, reads and adds in our memory when told to. Make it before opening the device.
class Initiator {
 public:
  static constexpr std::size_t kLongest = 4 * kMiB;

  // `prepare` runs in the new process, before it opens the device.
  explicit Initiator(const std::function<void()>& prepare = [] {});

  // Connects a new QP of each process, also after a failure.
  void connect(const Device& device, const QpOptions& options = {});
  [[nodiscard]] const Qp& our_qp() const { return *qp_; }
  [[nodiscard]] Peer& process() { return peer_; }

  ibv_wc_status write_pattern(Remote to, std::size_t size, unsigned seed) {
    return order({IBV_WR_RDMA_WRITE, to, size, seed});
  }
  ibv_wc_status send_pattern(std::size_t size, unsigned seed) { return order({IBV_WR_SEND, {}, size, seed}); }
  // IBV_WC_GENERAL_ERR if the bytes are others.
  ibv_wc_status read_pattern(Remote from, std::size_t size, unsigned seed) {
    return order({IBV_WR_RDMA_READ, from, size, seed});
  }
  ibv_wc_status add_one(Remote word) { return order({IBV_WR_ATOMIC_FETCH_AND_ADD, word, 8}); }
  // These go on until stop_repeating() or a failure.
  void keep_writing(Remote to, std::size_t size, unsigned seed) {
    peer_.tell(Order{IBV_WR_RDMA_WRITE, to, size, seed, true});
  }
  void keep_reading(Remote from, std::size_t size) {
    peer_.tell(Order{IBV_WR_RDMA_READ, from, size, 0, true});
  }
  ibv_wc_status stop_repeating();
  void disconnect() { qp_.reset(); }

 private:
  struct Order {
    ibv_wr_opcode opcode = IBV_WR_DRIVER1;  // Which stands for "connect".
    Remote remote;
    std::size_t size = 0;
    unsigned seed = 0;
    bool repeats = false;
  };

  static void serve(const Line& line);
  ibv_wc_status order(const Order& order);

  Peer peer_;
  std::unique_ptr<Qp> qp_;
};

}  // namespace weft::test

#pragma once

#include <iosfwd>
#include <vector>

#include "verbs/harness/resources.h"

// For GoogleTest's messages.
std::ostream& operator<<(std::ostream& out, ibv_wc_status status);
std::ostream& operator<<(std::ostream& out, ibv_event_type type);

namespace weft::test {

inline constexpr std::uint32_t kQueueKey = 0x1122'3344;
inline constexpr std::size_t kGrhSize = 40;

// One send request, signaled unless told otherwise.
class Work {
 public:
  Work(ibv_wr_opcode opcode, std::vector<ibv_sge> local, Remote remote = {});

  Work& id(std::uint64_t value);
  Work& with(unsigned flags);
  Work& unsignaled();
  Work& immediate(std::uint32_t value);
  Work& invalidating(std::uint32_t key);
  Work& operands(std::uint64_t compare_or_add, std::uint64_t swap = 0);
  Work& to(const Owned<ibv_ah>& ah, std::uint32_t qp_number, std::uint32_t queue_key = kQueueKey);
  Work& to_srq(std::uint32_t number);
  Work& binding(ibv_mw* window, std::uint32_t key, const ibv_mw_bind_info& range);

  // Points into this object.
  [[nodiscard]] ibv_send_wr request() const;

 private:
  ibv_send_wr request_{};
  std::vector<ibv_sge> local_;
};

inline Work sending(ibv_sge from) { return {IBV_WR_SEND, {from}}; }
inline Work writing(ibv_sge from, Remote to) { return {IBV_WR_RDMA_WRITE, {from}, to}; }
inline Work reading(ibv_sge into, Remote from) { return {IBV_WR_RDMA_READ, {into}, from}; }
inline Work adding(ibv_sge into, Remote word, std::uint64_t amount) {
  return Work(IBV_WR_ATOMIC_FETCH_AND_ADD, {into}, word).operands(amount);
}
inline Work swapping(ibv_sge into, Remote word, std::uint64_t expected, std::uint64_t replacement) {
  return Work(IBV_WR_ATOMIC_CMP_AND_SWP, {into}, word).operands(expected, replacement);
}

ibv_wc next_completion(ibv_cq* cq, std::chrono::milliseconds limit = kPatience);
bool stays_empty(ibv_cq* cq, std::chrono::milliseconds spell = kQuietSpell);

struct QpOptions {
  ibv_qp_type type = IBV_QPT_RC;
  std::uint32_t depth = 128;
  std::uint32_t sges = 4;
  std::uint32_t inline_bytes = 64;
  bool signal_all = false;
  // A QP makes its own queues and uses the device's domain where these are null.
  ibv_cq* send_cq = nullptr;
  ibv_cq* recv_cq = nullptr;
  ibv_srq* srq = nullptr;
  ibv_pd* pd = nullptr;
  ibv_xrcd* xrcd = nullptr;
  std::uint64_t send_ops = 0;
  std::uint32_t create_flags = 0;
  unsigned access = kFullAccess;
  ibv_mtu mtu = IBV_MTU_1024;
  std::uint8_t reads = 16;
  std::uint8_t timeout = 14;
  std::uint8_t rnr_retry = 7;
  std::uint8_t rnr_timer = 1;
};

// The attributes and mask of one ibv_modify_qp.
struct Transition {
  ibv_qp_attr attributes{};
  int mask = IBV_QP_STATE;
};

class Qp {
 public:
  explicit Qp(const Device& device, const QpOptions& options = {});

  [[nodiscard]] ibv_qp* get() const { return qp_.get(); }
  [[nodiscard]] std::uint32_t number() const { return qp_->qp_num; }
  [[nodiscard]] ibv_cq* send_cq() const { return options_.send_cq; }
  [[nodiscard]] ibv_cq* recv_cq() const { return options_.recv_cq; }
  [[nodiscard]] const ibv_qp_cap& capacity() const { return capacity_; }
  [[nodiscard]] Address address() const;
  [[nodiscard]] ibv_qp_attr query() const;
  [[nodiscard]] ibv_qp_state state() const { return query().qp_state; }
  void destroy() { qp_.reset(); }

  // With exactly the attributes that this type of QP needs on its way up.
  [[nodiscard]] Transition transition(ibv_qp_state state, const Address& peer = {}) const;
  [[nodiscard]] int try_modify(Transition change) const;
  void move_to(ibv_qp_state state, const Address& peer = {}) const;
  // From RESET to RTS. A datagram QP needs no peer.
  void connect(const Address& peer = {}) const;

  [[nodiscard]] int try_post(const Work& work) const;
  void post(const Work& work) const { must(try_post(work), "ibv_post_send"); }
  [[nodiscard]] int try_receive(std::vector<ibv_sge> into, std::uint64_t id = 0) const;
  void receive(ibv_sge into, std::uint64_t id = 0) const { must(try_receive({into}, id), "ibv_post_recv"); }

  [[nodiscard]] ibv_wc sent() const { return next_completion(send_cq()); }
  [[nodiscard]] ibv_wc received() const { return next_completion(recv_cq()); }
  // Posts and waits.
  [[nodiscard]] ibv_wc_status run(const Work& work) const;
  // The same, for a step that must succeed.
  void complete(const Work& work) const;

 private:
  const Device* device_;
  QpOptions options_;
  ibv_qp_cap capacity_{};
  Owned<ibv_cq> own_send_cq_;
  Owned<ibv_cq> own_recv_cq_;
  Owned<ibv_qp> qp_;
};

struct Pair {
  Qp a;
  Qp b;
};

Pair connected_pair(const Device& device, const QpOptions& a, const QpOptions& b);

}  // namespace weft::test

#pragma once

#include "device/context.h"
#include "device/requester.h"
#include "device/responder.h"
#include "device/send_queue.h"
#include "device/work_builder.h"

namespace weft::device {

// Laid out as QpHandle, with the longer structure.
struct ExtendedQpHandle {
  QueuePair* pair = nullptr;
  ibv_qp_ex qp{};
  WorkBuilder* builder = nullptr;

  static ExtendedQpHandle& of(ibv_qp_ex* qp) {
    return reinterpret_cast<ExtendedQpHandle&>(QpHandle::of(&qp->qp_base));
  }
};

// What ibv_modify_qp sets. Sequence numbers are kept only to be reported: links lose nothing.
struct QpAttributes {
  ibv_ah_attr vector{};
  std::uint32_t peer_qp = 0;
  std::uint32_t queue_key = 0;
  std::uint32_t receive_psn = 0;
  std::uint32_t send_psn = 0;
  std::uint8_t access = 0;
  std::uint8_t mtu = 0;
  std::uint8_t reads_out = 0;
  std::uint8_t reads_in = 0;
  std::uint8_t rnr_timer = 0;
  std::uint8_t timeout = 0;
  std::uint8_t retries = 0;
  std::uint8_t rnr_retries = 0;
};

// The state of a QP and its two queues. Its requester and its responder do the work. Every byte here counts,
// as a process may have a hundred thousand.
class QueuePair {
 public:
  // Writes back the real capacities.
  QueuePair(Context& context, ibv_qp_init_attr_ex& wanted);
  QueuePair(const QueuePair&) = delete;
  ~QueuePair();

  // Both return 0 or an errno.
  WEFT_HOT_ENTRY int post_send(ibv_send_wr* work, ibv_send_wr** refused, bool all_or_none = false);
  WEFT_HOT_ENTRY int post_receive(ibv_recv_wr* work, ibv_recv_wr** refused);

  void modify(const ibv_qp_attr& wanted, int mask);
  void query(ibv_qp_attr& current, ibv_qp_init_attr& initial) const;
  // The one place where a QP fails: everything posted is flushed, in order.
  WEFT_RARE void fail();
  // A local error on an unreliable QP stops only its sends.
  void fail_sends();
  void reset();
  WEFT_RARE void raise(ibv_event_type event) const;

  [[nodiscard]] ibv_qp_state state() const { return static_cast<ibv_qp_state>(state_); }
  [[nodiscard]] ibv_qp_type type() const { return static_cast<ibv_qp_type>(type_); }
  [[nodiscard]] bool is_reliable() const { return type_ != IBV_QPT_UC && type_ != IBV_QPT_UD; }
  [[nodiscard]] bool can_receive() const { return state_ >= IBV_QPS_RTR && state_ <= IBV_QPS_SQE; }
  [[nodiscard]] const Domain* domain() const { return domain_; }
  [[nodiscard]] SharedReceiveQueue* shared_queue() const {
    return static_cast<SharedReceiveQueue*>(handle->srq);
  }
  WEFT_RARE [[nodiscard]] transport::Route route() const;
  // How long a peer may stay silent; Duration::max() for ever.
  [[nodiscard]] Duration patience() const;

  Engine& engine;
  ibv_qp* handle = nullptr;
  std::uint32_t number = 0;
  std::uint16_t openings = 1;  // More than one only for XRC.
  bool extended : 1 = false;
  bool signals_all : 1 = false;
  bool blocks_own_multicast : 1 = false;
  bool reports_drain : 1 = false;
  bool handle_closed : 1 = false;  // An XRC QP lives on while another opening of it does.

 private:
  void count_uses(int change);
  WEFT_APART WEFT_HOT_ENTRY int post_to_queue(ibv_send_wr* work, ibv_send_wr** refused, bool all_or_none);

  std::uint8_t state_ = IBV_QPS_RESET;
  std::uint8_t type_;
  const Domain* domain_ = nullptr;  // The handle has it too, but is a cache miss away.

 public:
  QpAttributes attributes;
  Use<XrcDomain> xrc_domain;
  SendQueue send_queue;
  ReceiveQueue receive_queue;
  Requester requester;
  Responder responder;
};

}  // namespace weft::device

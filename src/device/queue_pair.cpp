#include "device/queue_pair.h"

#include "device/engine.h"

namespace weft::device {
namespace {

constexpr std::uint32_t kKnownCreationFields = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
                                               IBV_QP_INIT_ATTR_CREATE_FLAGS |
                                               IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

bool has_field(const ibv_qp_init_attr_ex& wanted, ibv_qp_init_attr_mask field) {
  return (wanted.comp_mask & field) != 0;
}

void check_operations(ibv_qp_type type, std::uint64_t operations) {
  for (int bit = 0; bit < 64; ++bit) {
    // The flags are numbered as the opcodes are, but for this one.
    const int opcode = std::uint64_t{1} << bit == IBV_QP_EX_WITH_ATOMIC_WRITE ? IBV_WR_ATOMIC_WRITE
                       : bit < 12                                             ? bit
                                                                              : -1;
    require(
        (operations >> bit & 1) == 0 || (opcode >= 0 && supports(type, static_cast<ibv_wr_opcode>(opcode))),
        EOPNOTSUPP, "this type of QP lacks one of the send operations");
  }
}

// Clears what the type has no use for, and returns the type.
ibv_qp_type check_creation(Context& context, ibv_qp_init_attr_ex& wanted) {
  const ibv_qp_type type = wanted.qp_type;
  const bool sends =
      type == IBV_QPT_RC || type == IBV_QPT_UC || type == IBV_QPT_UD || type == IBV_QPT_XRC_SEND;
  const bool receives = sends && type != IBV_QPT_XRC_SEND;
  require(type != IBV_QPT_RAW_PACKET && type != IBV_QPT_DRIVER, EOPNOTSUPP,
          "there are no raw packet or vendor QPs");
  require(sends || type == IBV_QPT_XRC_RECV, EINVAL, "the QP type is unknown");
  require((wanted.comp_mask & ~kKnownCreationFields) == 0, EOPNOTSUPP,
          "there is no segmentation offload or receive hashing");
  require(!has_field(wanted, IBV_QP_INIT_ATTR_CREATE_FLAGS) ||
              (wanted.create_flags & ~IBV_QP_CREATE_BLOCK_SELF_MCAST_LB) == 0,
          EOPNOTSUPP, "a creation flag is not supported");
  if (has_field(wanted, IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) && sends)
    check_operations(type, wanted.send_ops_flags);
  const auto is_ours = [&](const auto* object) {
    return object != nullptr && object->context == context.handle();
  };
  require(sends ? has_field(wanted, IBV_QP_INIT_ATTR_PD) && is_ours(wanted.pd)
                : has_field(wanted, IBV_QP_INIT_ATTR_XRCD) && is_ours(wanted.xrcd),
          EINVAL, "the domain is missing, or another context's");
  require((!sends || is_ours(wanted.send_cq)) && (!receives || is_ours(wanted.recv_cq)), EINVAL,
          "a completion queue is missing, or another context's");
  require(!receives || wanted.srq == nullptr ||
              (is_ours(wanted.srq) && !static_cast<SharedReceiveQueue*>(wanted.srq)->xrc_domain),
          EINVAL, "the shared receive queue is for XRC, or another context's");
  if (!sends) wanted.cap = {};
  if (!receives || wanted.srq != nullptr) wanted.cap.max_recv_wr = wanted.cap.max_recv_sge = 0;
  require(wanted.cap.max_recv_wr <= kMostWorkRequests, EINVAL, "max_recv_wr is above the device's limit");
  return type;
}

}  // namespace

QueuePair::QueuePair(Context& context, ibv_qp_init_attr_ex& wanted)
    : engine(context.engine()),
      type_(check_creation(context, wanted)),
      send_queue(wanted.cap),
      receive_queue(wanted.cap.max_recv_wr, wanted.cap.max_recv_sge),
      requester(*this),
      responder(*this) {
  number = engine.qps.choose_number();
  wanted.cap.max_recv_wr = receive_queue.capacity();
  wanted.cap.max_recv_sge = receive_queue.most_buffers();
  signals_all = wanted.sq_sig_all != 0;
  blocks_own_multicast = has_field(wanted, IBV_QP_INIT_ATTR_CREATE_FLAGS) && wanted.create_flags != 0;
  extended = has_field(wanted, IBV_QP_INIT_ATTR_SEND_OPS_FLAGS);
  if (extended) {
    auto builder = std::make_unique<WorkBuilder>();
    handle = &(new ExtendedQpHandle{.pair = this, .builder = builder.get()})->qp.qp_base;
    std::ignore = builder.release();
  } else {
    handle = &(new QpHandle{.pair = this})->qp;
  }
  const bool sends = type() != IBV_QPT_XRC_RECV;
  const bool receives = sends && type() != IBV_QPT_XRC_SEND;
  *handle = {.context = context.handle(),
             .qp_context = wanted.qp_context,
             .pd = sends ? wanted.pd : nullptr,
             .send_cq = sends ? wanted.send_cq : nullptr,
             .recv_cq = receives ? wanted.recv_cq : nullptr,
             .srq = receives ? wanted.srq : nullptr,
             .handle = number,
             .qp_num = number,
             .state = IBV_QPS_RESET,
             .qp_type = type()};
  if (sends) domain_ = Domain::of(wanted.pd).protection;
  if (!sends) xrc_domain = Use(static_cast<XrcDomain*>(wanted.xrcd));
  count_uses(1);
}

QueuePair::~QueuePair() {
  engine.multicast.forget(*this);
  Context::of(handle->context).withdraw_events(handle);
  count_uses(-1);
  if (extended) {
    const std::unique_ptr<ExtendedQpHandle> whole(
        &ExtendedQpHandle::of(reinterpret_cast<ibv_qp_ex*>(handle)));
    delete whole->builder;
  } else {
    delete &QpHandle::of(handle);
  }
}

// The handle already holds these pointers, and a Use for each would repeat them.
void QueuePair::count_uses(int change) {
  if (handle->pd != nullptr) Domain::of(handle->pd).users += change;
  if (handle->send_cq != nullptr) CompletionQueue::of(handle->send_cq).users += change;
  if (handle->recv_cq != nullptr) CompletionQueue::of(handle->recv_cq).users += change;
  if (handle->srq != nullptr) shared_queue()->users += change;
}

int QueuePair::post_send(ibv_send_wr* work, ibv_send_wr** refused, bool all_or_none) {
  if (state_ == IBV_QPS_RTS && work != nullptr && work->next == nullptr && !engine.inspecting &&
      requester.try_at_once(*work))
    return 0;
  return post_to_queue(work, refused, all_or_none);
}

int QueuePair::post_to_queue(ibv_send_wr* work, ibv_send_wr** refused, bool all_or_none) {
  ibv_send_wr* const first = work;
  const std::uint32_t before = send_queue.posted();
  int error = state_ < IBV_QPS_RTS ? EINVAL : 0;
  while (error == 0 && work != nullptr && (error = send_queue.post(*work, type(), signals_all)) == 0)
    work = work->next;
  if (error != 0) {
    engine.inspector->on_send_refused(*this, work, error);
    *refused = all_or_none ? first : work;
    if (all_or_none) send_queue.unpost(send_queue.posted() - before);
  }
  if (engine.inspecting) engine.inspector->on_posted(*this, before);
  if (state_ >= IBV_QPS_SQE) {
    requester.flush();
  } else if (send_queue.posted() != before) {
    requester.on_posted();
  }
  return error;
}

int QueuePair::post_receive(ibv_recv_wr* work, ibv_recv_wr** refused) {
  const bool has_own_queue = handle->recv_cq != nullptr && handle->srq == nullptr;
  int error = state_ == IBV_QPS_RESET || !has_own_queue ? EINVAL : 0;
  while (error == 0 && work != nullptr && (error = receive_queue.post(*work)) == 0) work = work->next;
  if (error != 0) engine.inspector->on_receive_refused(this, *refused = work, error);
  if (state_ == IBV_QPS_ERR) {
    responder.flush();
  } else {
    responder.on_receive_posted();
    engine.channels.on_receive_posted();
  }
  return error;
}

void QueuePair::fail() {
  if (state_ == IBV_QPS_ERR) return;
  engine.inspector->on_qp_failed(*this);
  responder.stop();
  state_ = IBV_QPS_ERR;
  requester.flush();
  responder.flush();
  if (handle->srq != nullptr) raise(IBV_EVENT_QP_LAST_WQE_REACHED);
}

void QueuePair::fail_sends() {
  if (is_reliable()) return fail();
  state_ = IBV_QPS_SQE;
  requester.flush();
}

void QueuePair::reset() {
  responder.stop();
  engine.inspector->on_reset(*this);
  responder.reset();
  requester.reset();
  receive_queue.clear();
  for (ibv_cq* queue : {handle->send_cq, handle->recv_cq}) {
    if (queue != nullptr) CompletionQueue::of(queue).purge(number);
  }
  attributes = {};
  state_ = IBV_QPS_RESET;
}

void QueuePair::raise(ibv_event_type event) const {
  if (!handle_closed) Context::of(handle->context).raise({{.qp = handle}, event});
}

transport::Route QueuePair::route() const {
  transport::Route route =
      engine.addressing.route_to_qp(engine.addressing.path_of(attributes.vector), attributes.peer_qp);
  // Both ends arrive at the same stream, so that answers can carry acknowledgements.
  route.lane = std::min(number, attributes.peer_qp) % engine.settings.tcp_streams;
  return route;
}

Duration QueuePair::patience() const {
  if (attributes.timeout == 0) return Duration::max();
  return std::chrono::nanoseconds(std::int64_t{4096} << attributes.timeout) * (attributes.retries + 1);
}

}  // namespace weft::device

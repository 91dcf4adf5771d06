#include "device/datagrams.h"

#include "device/engine.h"
#include "device/lid.h"
#include "device/queue_pair.h"

namespace weft::device {
namespace {

using transport::Frame;

constexpr std::uint32_t kUseOwnQueueKey = 1U << 31;
constexpr std::uint32_t kCompletionsOfALaggard = 16;
constexpr std::uint32_t kHeaderSize = sizeof(RouteHeader);

// The frame's key field holds the sender's LID and the service level.
constexpr int kServiceLevelShift = 16;

// Ethernet has no service level. Mellanox cards put the kind of IP header in its place, and UCX 1.13 drops
// datagrams that lack it.
std::uint8_t packet_type_of(const std::byte* route_header) {
  constexpr std::uint8_t kIpv6 = 1;
  constexpr std::uint8_t kIpv4 = 2;
  return std::to_integer<int>(route_header[0]) >> 4 == 6 ? kIpv6 : kIpv4;
}

}  // namespace

Channel* send_datagram(QueuePair& qp, const SendRequest& request, const transport::Pieces& data) {
  Engine& engine = qp.engine;
  const Path& path = request.path;
  const bool immediate = request.opcode == IBV_WR_SEND_WITH_IMM;
  const RouteHeader header = path.global ? engine.addressing.route_header(path, request.size) : RouteHeader{};
  transport::Pieces payload;
  payload.add(header.data(), path.global ? kHeaderSize : 0);
  for (const iovec& piece : data) payload.add(piece.iov_base, piece.iov_len);
  const std::uint32_t length = request.size + (path.global ? kHeaderSize : 0);
  const int flags = Frame::kUnreliable | (path.global ? Frame::kGlobal : 0) |
                    (immediate ? Frame::kImmediate : 0) |
                    (request.has(IBV_SEND_SOLICITED) ? Frame::kSolicited : 0);
  const Frame frame{.op = transport::Op::kDatagram,
                    .flags = static_cast<std::uint8_t>(flags),
                    .length = length,
                    .to_qp = request.target,
                    .from_qp = qp.number,
                    .total = length,
                    .key = lid_of(engine.addressing.table().front().address) |
                           std::uint32_t{path.service_level} << kServiceLevelShift,
                    .immediate = immediate ? request.immediate : 0,
                    .extra = (request.key & kUseOwnQueueKey) != 0 ? qp.attributes.queue_key : request.key};
  if (IpAddress{path.destination}.is_multicast()) {
    engine.multicast.send(qp, path, frame, payload);
    return nullptr;
  }
  const transport::Route route = engine.addressing.route_to_qp(path, request.target);
  if (route.port == 0) return nullptr;
  Channel& channel = engine.channels.reach(route);
  if (!channel.send_unreliably(frame, payload)) return &channel;
  channel.after_datagram();
  return nullptr;
}

std::uint32_t receive_datagram(Engine& engine, Channel& from, const Frame& frame,
                               transport::Payload payload) {
  QueuePair* qp = engine.qps.find(frame.to_qp);
  if (qp == nullptr || payload.bytes == nullptr || deliver_datagram(*qp, frame, payload.bytes))
    return frame.length;
  if (is_only_behind(*qp) && from.pause()) return Channel::kPause;
  engine.inspector->on_datagram_dropped(*qp, frame);
  return frame.length;
}

bool deliver_datagram(QueuePair& qp, const Frame& frame, const std::byte* payload) {
  const std::uint32_t unsent = frame.has(Frame::kGlobal) ? 0 : kHeaderSize;
  const std::uint32_t size = frame.length + unsent;
  const bool whole = frame.offset == 0 && frame.length == frame.total && size >= kHeaderSize &&
                     size <= kHeaderSize + kMtuBytes;
  if (!whole || qp.type() != IBV_QPT_UD || !qp.can_receive() || frame.extra != qp.attributes.queue_key) {
    qp.engine.inspector->on_datagram_dropped(qp, frame);
    return true;
  }
  SharedReceiveQueue* shared = qp.shared_queue();
  ReceiveRequest* request = (shared != nullptr ? shared->queue : qp.receive_queue).front();
  if (request == nullptr) return false;

  const Domain* domain = shared != nullptr ? shared->domain->protection : qp.domain();
  LocalMemory memory;
  ibv_wc completion{.wr_id = request->id,
                    .opcode = IBV_WC_RECV,
                    .byte_len = size,
                    .imm_data = frame.immediate,
                    .qp_num = qp.number,
                    .src_qp = frame.from_qp};
  if (size > request->size) {
    completion.status = IBV_WC_LOC_LEN_ERR;
  } else if (!qp.engine.keys.locate(request->buffers(), domain, unsent, frame.length, IBV_ACCESS_LOCAL_WRITE,
                                    memory)) {
    completion.status = IBV_WC_LOC_PROT_ERR;
  } else {
    transport::scatter(memory.pieces, payload);
  }
  if (completion.status != IBV_WC_SUCCESS)
    qp.engine.inspector->on_receive_failed(qp, *request, size, completion.status);
  completion.wc_flags =
      (frame.has(Frame::kGlobal) ? IBV_WC_GRH : 0) | (frame.has(Frame::kImmediate) ? IBV_WC_WITH_IMM : 0);
  if (!qp.engine.addressing.is_ethernet()) {
    completion.slid = frame.key & 0xffff;
    completion.sl = frame.key >> kServiceLevelShift & 0xf;
  } else if (frame.has(Frame::kGlobal)) {
    completion.sl = packet_type_of(payload);
  }
  if (shared != nullptr) {
    shared->pop();
  } else {
    qp.receive_queue.pop();
  }
  CompletionQueue::of(qp.handle->recv_cq).add(frame.has(Frame::kSolicited), [&](Completion& entry) {
    entry.wc = completion;
  });
  if (completion.status != IBV_WC_SUCCESS) qp.fail();
  return true;
}

bool is_only_behind(const QueuePair& qp) {
  return CompletionQueue::of(qp.handle->recv_cq).size() >= kCompletionsOfALaggard;
}

}  // namespace weft::device

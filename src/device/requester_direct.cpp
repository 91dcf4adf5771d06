// One-sided requests that a requester carries out by itself, in a local peer's memory that it has mapped.

#include "base/bytes.h"
#include "device/atomics.h"
#include "device/engine.h"
#include "device/queue_pair.h"
#include "device/requester.h"

namespace weft::device {
namespace {

// A responder that takes its memory back waits for the copy in hand.
constexpr std::uint32_t kLongestCopy = 1 << 20;
constexpr std::uint32_t kWorthARoundTrip = 32 * 1024;

std::uint32_t rights_for(const SendRequest& request) {
  return request.is_atomic()                  ? IBV_ACCESS_REMOTE_ATOMIC
         : request.opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ
                                              : IBV_ACCESS_REMOTE_WRITE;
}

void carry_out(const SendRequest& request, std::byte* remote, const transport::Pieces& local) {
  if (request.opcode == IBV_WR_RDMA_WRITE) {
    for (const iovec& piece : local) {
      copy_end_last(remote, transport::start_of(piece), piece.iov_len);
      remote += piece.iov_len;
    }
  } else if (request.opcode == IBV_WR_RDMA_READ) {
    transport::scatter(local, remote);
  } else if (request.opcode == IBV_WR_ATOMIC_WRITE) {
    std::array<std::byte, sizeof(std::uint64_t)> value{};
    transport::gather(value.data(), local, value.size());
    word_at(remote).store(load_bytes<std::uint64_t>(value.data()));
  } else {
    const std::uint64_t old =
        apply_atomic(remote, request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP, request.operands);
    transport::scatter(local, bytes_of(old).data());
  }
}

}  // namespace

// Null also for a request that the responder would refuse, which is left to it to say.
std::byte* Requester::permitted_memory(const SendRequest& request) const {
  const Permit* permit = channel_->permits().find(qp_.number, request.key);
  if (permit == nullptr || permit->peer_qp != qp_.attributes.peer_qp ||
      (permit->rights & rights_for(request)) == 0)
    return nullptr;
  const std::uint64_t offset = request.remote_address - permit->start;
  if (offset >= permit->size || request.size > permit->size - offset) return nullptr;
  std::byte* remote = permit->memory + offset;
  const bool on_a_word = request.is_atomic() || request.opcode == IBV_WR_ATOMIC_WRITE;
  return on_a_word && !is_aligned_word(request.remote_address, remote) ? nullptr : remote;
}

// Earlier requests must complete first. A stream of one kind would otherwise never get off the ring.
bool Requester::is_worth_waiting_for(const SendRequest& request) const {
  return request.size >= kWorthARoundTrip || qp_.send_queue.at(next_ - 1).opcode == request.opcode;
}

Requester::Step Requester::do_directly(SendRequest& request, std::byte* remote, std::size_t& sent) {
  if (offset_ == 0 && request.size > kLongestCopy) {
    if (LocalMemory whole; !locate(request, 0, request.size, whole)) return Step::kGoOn;
  }
  const std::uint32_t length = std::min(request.size - offset_, kLongestCopy);
  LocalMemory memory;
  if (!locate(request, offset_, length, memory)) return Step::kGoOn;
  transport::DirectAccess& access = *channel_->direct_access();
  const transport::DirectAccess::Bytes moved{request.has_response() ? 0 : length,
                                             request.has_response() ? length : 0};
  const bool entered = access.enter(channel_->permits().era());
  if (entered) carry_out(request, remote + offset_, memory.pieces);
  if (!entered || !access.leave(moved)) {
    channel_->permits().clear();
    // The ring may repeat a copy, but nobody can say whether an atomic counted.
    if (entered && request.is_atomic()) request.status = IBV_WC_RETRY_EXC_ERR;
    return Step::kGoOn;
  }
  channel_->count_direct(moved);
  sent += length;
  offset_ += length;
  direct_ = true;
  if (offset_ == request.size) finish_sent();
  return Step::kGoOn;
}

}  // namespace weft::device

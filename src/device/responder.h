#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <memory>

#include "base/fifo.h"
#include "device/keys.h"
#include "device/receive_queue.h"
#include "device/send_queue.h"
#include "transport/link.h"

namespace weft::device {

class Channel;
class QueuePair;

// Carries out the requests of a QP's peer, in order, and answers them. After refusing one it discards the
// rest of that attempt.
class Responder {
 public:
  explicit Responder(QueuePair& qp) : qp_(qp) {}

  // As LinkOwner::receive, for a request from the QP's peer.
  std::uint32_t receive(Channel& from, const transport::Frame& frame, transport::Payload payload);
  // The same for a reliable request, but it answers as if no receive were posted.
  void feign_want_of_receive(Channel& from, const transport::Frame& frame);
  WEFT_APART void take_turn(Channel& channel);
  // False if there was no room.
  bool send_ack(Channel& channel);
  // Lets a request for this channel carry the acknowledgement, if one is owed.
  bool put_ack(const Channel& channel, transport::Frame& frame) const {
    if (!owes_ack_ || channel_ != &channel) return false;
    frame.flags |= transport::Frame::kCarriesAck;
    frame.extra = acknowledged();
    return true;
  }
  void on_ack_sent() { owes_ack_ = false; }

  void on_receive_posted() {
    if (starved_) tell_of_receive();
  }
  // The memory of this earlier message turned out to be unmapped.
  void on_fault(std::uint32_t message);
  void on_lost(const Channel& channel);
  void revoke_permits();
  // Acknowledges what was done, and then touches no memory until a requester starts anew.
  void stop();
  // Completes the QP's own receives as flushed.
  void flush();
  void reset();

  [[nodiscard]] Channel* channel() const { return channel_; }
  [[nodiscard]] bool is_discarding() const { return discarding_; }
  [[nodiscard]] std::uint32_t expected() const { return expected_; }

 private:
  struct Response {
    std::uint64_t address_or_value;
    std::uint32_t message;
    std::uint32_t key;
    std::uint32_t size;
    std::uint32_t sent;
    std::uint32_t xrc_queue;
    Gap gap;
    bool is_value;
  };
  // A shared queue's receive, taken out for a message of several frames.
  struct Claim {
    ReceiveRequest request;
    std::array<ibv_sge, kMostSges> buffers;
    std::uint32_t xrc_queue;
  };

  bool admits(Channel& from, const transport::Frame& frame);
  std::uint32_t carry_out(const transport::Frame& frame, transport::Payload payload);
  std::uint32_t take_send(const transport::Frame& frame, transport::Payload payload);
  std::uint32_t take_write(const transport::Frame& frame, transport::Payload payload);
  WEFT_APART void take_read(const transport::Frame& frame, const std::byte* payload);
  WEFT_APART void take_atomic(const transport::Frame& frame, const std::byte* operands);
  // Null after refusing the request.
  Key* check_access(const transport::Frame& frame, std::uint32_t right);
  WEFT_RARE void offer_permit(const transport::Frame& frame, Key& key);
  void finish_message();
  bool commit_writes();

  [[nodiscard]] SharedReceiveQueue* shared_queue(std::uint32_t xrc_queue) const;
  [[nodiscard]] const Domain* domain(std::uint32_t xrc_queue) const;
  ReceiveRequest* find_receive(const transport::Frame& frame);
  WEFT_RARE std::uint32_t refuse_for_want_of_receive(const transport::Frame& frame);
  WEFT_RARE void claim_receive(const transport::Frame& frame, ReceiveRequest& request);
  void complete_receive(const transport::Frame& frame, ibv_wc_status status);
  WEFT_RARE void fail_receive(const transport::Frame& frame, ibv_wc_status status,
                              transport::Refusal refusal);
  WEFT_RARE void flush_claim();

  // In responder_replies.cpp.
  [[nodiscard]] std::uint32_t acknowledged() const {
    return responses_.empty() ? expected_ : responses_.front().message;
  }
  [[nodiscard]] transport::Frame reply(transport::Op op, std::uint32_t message) const;
  WEFT_RARE void refuse(transport::Refusal refusal);
  void schedule();
  bool send_response(Response& response, std::size_t& sent);
  bool send_refusal();
  WEFT_RARE void tell_of_receive();
  WEFT_RARE void leave_channel();

  QueuePair& qp_;
  Channel* channel_ = nullptr;  // Null until a requester has said where it starts.
  Fifo<Response> responses_;
  std::unique_ptr<Claim> claim_;
  std::uint32_t expected_ = 0;
  std::uint32_t offset_ = 0;  // How much of the expected message is placed.
  std::uint8_t attempt_ = 0;
  transport::Refusal refusal_ = transport::Refusal::kNone;  // To be sent after the responses.
  bool discarding_ : 1 = false;
  bool scheduled_ : 1 = false;
  bool owes_ack_ : 1 = false;
  bool listed_for_ack_ : 1 = false;
  bool starved_ : 1 = false;
  bool claimed_ : 1 = false;
  bool gave_permit_ : 1 = false;
  bool established_ : 1 = false;
  bool failure_completed_ : 1 = false;  // A completion has told of the refusal, so no event need.
};

}  // namespace weft::device

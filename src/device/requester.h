#pragma once

#include <infiniband/verbs.h>

#include "device/permits.h"
#include "device/send_queue.h"

namespace weft::device {

class Channel;
class QueuePair;

// Carries out a QP's send queue, in order, and completes it in order. Links lose nothing, so a request is
// sent again only when the responder has refused it for now.
class Requester {
 public:
  explicit Requester(QueuePair& qp) : qp_(qp) {}

  // True if the request is done with, and need not be posted.
  bool try_at_once(const ibv_send_wr& work);
  void on_posted();
  WEFT_APART void take_turn(Channel& channel);
  void start_draining();
  // Completes everything posted as flushed.
  WEFT_RARE void flush();
  void reset();
  void leave_channel();
  WEFT_RARE void fail_oldest(ibv_wc_status status);

  // All messages before this one have been carried out.
  void on_ack(std::uint32_t message);
  WEFT_APART std::uint32_t on_response(const transport::Frame& frame, transport::Payload payload);
  WEFT_RARE void on_refusal(const transport::Frame& frame);
  void on_receive_posted(std::uint8_t attempt);
  void retry(std::uint8_t attempt);
  // True if the QP fails by it. The error is the link's.
  bool on_lost(const Channel& channel, int error, bool was_connected);

  [[nodiscard]] Channel* channel() const { return channel_; }
  [[nodiscard]] bool has_lost_a_link() const { return has_lost_a_link_; }
  // Whether nothing is being sent or awaited.
  [[nodiscard]] bool is_idle() const;

 private:
  enum class Step : std::uint8_t { kGoOn, kWait, kNoRoom };
  static constexpr std::uint16_t kOpenWindow = 0xffff;

  [[nodiscard]] std::uint32_t limit() const;
  [[nodiscard]] bool is_drained() const;
  void choose_channel();
  void schedule();
  void run();
  WEFT_APART void send_datagrams();
  bool settle_here(SendRequest& request);
  Step advance(SendRequest& request, std::size_t& sent);
  Step send_frame(SendRequest& request, std::uint8_t flags, std::size_t& sent);
  bool locate(SendRequest& request, std::uint32_t offset, std::uint32_t length, LocalMemory& memory) const;
  void complete(ibv_wc_status status);
  void report(std::uint64_t id, ibv_wc_status status, ibv_wc_opcode opcode, std::uint32_t size) const;
  void finish_sent();
  bool acknowledge(std::uint32_t message);
  WEFT_RARE void sleep(Duration span);
  WEFT_RARE void give_up();

  // In requester_direct.cpp.
  [[nodiscard]] const Permit* find_permit(std::uint32_t key, std::uint32_t right) const;
  WEFT_APART std::optional<Step> advance_directly(SendRequest& request, std::uint8_t& flags,
                                                  std::size_t& sent);
  static Gap mapped_part(const Permit& permit, const SendRequest& request);
  [[nodiscard]] bool may_overtake(SendRequest& request, Gap gap) const;
  Step copy_directly(SendRequest& request, const Permit& permit, std::uint32_t offset, std::uint32_t length,
                     std::size_t& sent);

  QueuePair& qp_;
  Channel* channel_ = nullptr;
  std::uint32_t next_ = 0;    // The first request that is not wholly sent.
  std::uint32_t offset_ = 0;  // How much of it is.
  std::uint32_t drain_until_ = 0;
  std::uint32_t waited_us_ = 0;         // For a responder that is not ready, or to give up.
  std::uint16_t window_ = kOpenWindow;  // Narrows after a refusal, since all that follows one is wasted.
  std::uint8_t responses_due_ = 0;
  std::uint8_t attempt_ = 0;
  std::uint8_t rnr_failures_ = 0;
  bool scheduled_ : 1 = false;
  bool sleeping_ : 1 = false;
  bool giving_up_ : 1 = false;
  bool has_lost_a_link_ : 1 = false;
  bool direct_ : 1 = false;  // The bytes just before the offset are ones that we copied ourselves.
};

}  // namespace weft::device

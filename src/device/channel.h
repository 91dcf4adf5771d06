#pragma once

#include <deque>
#include <vector>

#include "base/fifo.h"
#include "device/control_plane.h"
#include "device/inspector.h"
#include "device/permits.h"
#include "transport/reactor.h"

namespace weft::device {

class Engine;
class QueuePair;

// The device's end of a link. It hands incoming frames to their QPs, gives QPs turns at sending, and decides
// when frames leave. While a link is delivering input, work is only scheduled, never sent.
class Channel final : public transport::LinkOwner {
 public:
  enum class Role : std::uint32_t { kRequester = 0, kResponder = 1U << 31 };
  // What a QP sends before another has its turn.
  static constexpr std::size_t kBytesPerTurn = transport::kLongestPayload;

  Channel(Engine& engine, const transport::Route& route, PeerId id);

  [[nodiscard]] const transport::Route& route() const { return route_; }
  [[nodiscard]] PeerId id() const { return id_; }
  // Null unless this link can map the peer's memory.
  [[nodiscard]] transport::DirectAccess* direct_access() const { return direct_access_; }
  Permits& permits() { return permits_; }
  // Null until it is made.
  [[nodiscard]] transport::Link* link() const { return link_.get(); }

  // As Link::send; also nothing until there is a link.
  std::optional<std::uint32_t> send(const transport::Frame& frame, std::span<const iovec> payload,
                                    transport::Loan loan) {
    if (blocked_ || (!backlog_.empty() && !send_backlog())) return std::nullopt;
    return send_now(frame, payload, loan);
  }
  // The same, but it keeps a copy while the link is being made, and drops the frame if the peer is stuck.
  WEFT_APART std::optional<std::uint32_t> send_unreliably(const transport::Frame& frame,
                                                          std::span<const iovec> payload);
  // Keeps a copy, to be sent soon. Allowed during input.
  WEFT_RARE void queue(const transport::Frame& frame, std::span<const iovec> payload = {});
  void queue_control(std::span<const std::byte> message);
  // Tells a requester that no QP here takes its frame, yet or any more.
  WEFT_RARE void turn_away(const transport::Frame& request);
  // Prints why a QP was turned away for good, if this process has in fact called itself.
  WEFT_RARE void explain_absent_qp(std::uint32_t number) const;

  // The QP gets a turn once there is room.
  void schedule(std::uint32_t qp, Role role) { ready_.push(qp | static_cast<std::uint32_t>(role)); }
  void owe_ack(std::uint32_t qp) { acks_.push(qp); }
  [[nodiscard]] bool has_queued_turns() const { return !ready_.empty(); }
  // Follows the program's posting: sends at once on a quiet link, and gathers on a busy one.
  void after_post();
  // A request has been sent whole. One that asks for a completion after many that did not is what the
  // program will wait for, so it is not held back.
  void note_request(bool signaled) {
    ends_run_ |= signaled && unsignaled_ >= kRequestsOfARun;
    unsignaled_ = signaled ? 0 : unsignaled_ + 1;
  }
  // As after_post(), but it gives no turns, so a QP may call it during its own.
  void after_datagram();
  // Sends all that there is room for. True if nothing is left.
  bool transmit();
  void note_direct(std::size_t bytes) {
    direct_bytes_ += bytes;
    if (!used_) note_use();
  }
  // Brings the totals up to date with what either side has copied by itself.
  void count_served();

  // For an unreliable frame that finds no receive while the program is only behind with its completions.
  // False if the wait has been too long already.
  bool pause();
  void resume();
  void recall(const transport::Recall& recall) {
    if (link_) link_->recall(recall);
  }

  void on_connected(std::unique_ptr<transport::Link> link) override;
  WEFT_HOT_ENTRY std::uint32_t receive(const transport::Frame& frame, transport::Payload payload) override;
  void end_of_input() override;
  void on_room() override;
  void on_lost(int error, const std::string& cause) override;
  // What receive() does where there is no tap.
  std::uint32_t dispatch(const transport::Frame& frame, transport::Payload payload);

  bool held = false;  // Listed in Channels, for a later transmit().
  std::unique_ptr<Tap> tap;
  std::uint64_t total_sent = 0;  // Bytes of payload.
  std::uint64_t total_received = 0;

 private:
  static constexpr std::uint32_t kRequestsOfARun = 48;

  struct Queued {
    transport::Frame frame;
    std::vector<std::byte> payload;
  };

  std::optional<std::uint32_t> send_now(const transport::Frame& frame, std::span<const iovec> payload,
                                        transport::Loan loan) {
    const std::optional<std::uint32_t> taken =
        tap ? tap->send(frame, payload, loan) : link_->send(frame, payload, loan);
    if (!used_) note_use();
    blocked_ = !taken;
    if (!taken) return taken;
    *bytes_sent_ += *taken;
    total_sent += *taken;
    unflushed_ += sizeof(frame) + *taken;
    return taken;
  }
  void dispatch_reply(QueuePair& qp, const transport::Frame& frame, const std::byte* payload);
  WEFT_APART bool send_backlog();
  void end_burst() {
    if (burst_ != 0) last_burst_ = std::exchange(burst_, 0);
  }
  void give_turns();
  void send_acks();
  void flush();
  WEFT_RARE void note_use();
  void check_health();
  void on_silence();
  [[nodiscard]] bool is_awaited() const;
  [[nodiscard]] std::string explain(const std::string& cause) const;

  Engine& engine_;
  std::unique_ptr<transport::Link> link_;
  transport::DirectAccess* direct_access_ = nullptr;
  std::uint64_t* bytes_sent_ = nullptr;
  std::uint64_t* bytes_received_ = nullptr;
  std::size_t unflushed_ = 0;
  std::size_t direct_bytes_ = 0;  // Copied in this run of turns.
  std::size_t input_bytes_ = 0;   // In this run of input.
  std::uint32_t input_frames_ = 0;
  std::uint32_t burst_ = 0;  // Posts since the last input or release.
  std::uint32_t last_burst_ = 0;
  std::uint32_t unsignaled_ = 0;
  bool ends_run_ = false;
  bool blocked_ = true;
  bool gathers_ = false;
  bool answered_ = false;  // The program has posted since the last input.
  bool used_ = false;      // Since the last check of health.
  bool had_room_ = true;   // The same.
  bool stuck_ = false;
  bool paused_ = false;
  bool pause_spent_ = false;
  Fifo<std::uint32_t> ready_;
  Fifo<std::uint32_t> acks_;
  Permits permits_;
  std::deque<Queued> backlog_;
  std::size_t backlog_bytes_ = 0;
  transport::Route route_;
  PeerId id_;
  Duration silence_{};
  Instant control_awaited_until_;
  transport::Reactor::Alarm health_alarm_;
  transport::Reactor::Alarm pause_alarm_;
};

}  // namespace weft::device

#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

#include <array>
#include <memory>
#include <string>

#include "verbs/harness/peer.h"
#include "verbs/harness/sandbox.h"

// Like the verbs harness, this throws when a step that a case takes for granted fails.
namespace weft::test {

// InfiniBand's reasons for a rejection.
inline constexpr int kNoListener = 8;
inline constexpr int kRejectedByProgram = 28;

// 0, or the errno of a call that returned -1.
int error_of(int result);

// IPv4 or IPv6, by its text.
class Where {
 public:
  Where(const std::string& ip, std::uint16_t port);
  [[nodiscard]] sockaddr* get() const { return reinterpret_cast<sockaddr*>(&storage_); }

 private:
  mutable sockaddr_storage storage_{};
};

std::string ip_of(const sockaddr* address);
bool has_ipv6();

// A copy of an event that has been acknowledged.
struct Seen : rdma_cm_event {
  std::string data;
};

class EventChannel {
 public:
  EventChannel();
  ~EventChannel() { destroy(); }
  EventChannel(const EventChannel&) = delete;
  EventChannel& operator=(const EventChannel&) = delete;

  [[nodiscard]] rdma_event_channel* get() const { return channel_; }
  void destroy();
  // The next event, which the caller acknowledges.
  [[nodiscard]] rdma_cm_event* take() const;
  // Throws unless the next event is of this type.
  Seen expect(rdma_cm_event_type type) const;
  [[nodiscard]] bool stays_quiet() const { return !is_readable(channel_->fd, kQuietSpell); }

 private:
  rdma_event_channel* channel_;
};

struct DestroyId {
  void operator()(rdma_cm_id* id) const { rdma_destroy_ep(id); }
};
using CmId = std::unique_ptr<rdma_cm_id, DestroyId>;

CmId make_id(const EventChannel& channel, rdma_port_space space = RDMA_PS_TCP);
CmId listen_on(const EventChannel& channel, const Where& where, rdma_port_space space = RDMA_PS_TCP);
// Its route is resolved, and it has no QP yet.
CmId aim_at(const EventChannel& channel, const Where& where, rdma_port_space space = RDMA_PS_TCP);
// The same with a QP, and its request is on its way.
CmId call(const EventChannel& channel, const Where& where, rdma_port_space space = RDMA_PS_TCP);
// Accepts the next request, with a QP.
CmId answer(const EventChannel& channel);

// With a QP, and the device that leads to the group.
CmId datagram_id(const EventChannel& channel, const Where& group);
// Returns where to send.
rdma_ud_param join(const EventChannel& channel, const CmId& id, const Where& group);

std::uint16_t port_of(const CmId& id);
ibv_qp_init_attr small_qp(ibv_qp_type type = IBV_QPT_RC);
void add_qp(const CmId& id);
ibv_qp_attr query_qp(const CmId& id);
rdma_conn_param carrying(const std::string& data);
// As private data arrives.
std::string padded(std::string data, std::size_t size);

// Registered memory of an id's domain.
struct Note {
  explicit Note(const CmId& id, const std::string& text = "");

  void send(const CmId& id);
  void send(const CmId& id, const rdma_ud_param& to);
  void receive(const CmId& id);
  // Waits for the receive, and leaves out a datagram's header.
  [[nodiscard]] std::string received(const CmId& id) const;

  std::array<char, 256> bytes{};
  std::size_t size;
  Owned<ibv_mr> mr;
};

void expect_traffic(const CmId& from, const CmId& to);

// A listener, and channels for both sides, in this process.
class Loopback : public testing::Test {
 protected:
  [[nodiscard]] Where address() const { return {"127.0.0.1", port_of(listener)}; }
  void connect();

  EventChannel server_events;
  EventChannel client_events;
  CmId listener = listen_on(server_events, {"127.0.0.1", 0});
  CmId client;
  CmId server;
};

}  // namespace weft::test

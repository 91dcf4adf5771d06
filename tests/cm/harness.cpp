#include "cm/harness.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <cstring>
#include <stdexcept>
#include <utility>

namespace weft::test {

int error_of(int result) { return result == 0 ? 0 : errno; }

Where::Where(const std::string& ip, std::uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST};
  addrinfo* found = nullptr;
  must(getaddrinfo(ip.c_str(), std::to_string(port).c_str(), &hints, &found), "getaddrinfo");
  std::memcpy(&storage_, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
}

std::string ip_of(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  must(getnameinfo(address, sizeof(sockaddr_storage), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST),
       "getnameinfo");
  return text.data();
}

bool has_ipv6() {
  const int fd = socket(AF_INET6, SOCK_DGRAM, 0);
  const bool bound = bind(fd, Where("::1", 0).get(), sizeof(sockaddr_in6)) == 0;
  close(fd);
  return bound;
}

EventChannel::EventChannel() : channel_(rdma_create_event_channel()) {
  must(channel_ == nullptr ? -1 : 0, "rdma_create_event_channel");
}

void EventChannel::destroy() {
  if (channel_ != nullptr) rdma_destroy_event_channel(std::exchange(channel_, nullptr));
}

rdma_cm_event* EventChannel::take() const {
  if (!is_readable(channel_->fd, kPatience)) throw std::runtime_error("no event came");
  rdma_cm_event* event = nullptr;
  must(rdma_get_cm_event(channel_, &event), "rdma_get_cm_event");
  return event;
}

Seen EventChannel::expect(rdma_cm_event_type type) const {
  rdma_cm_event* event = take();
  Seen seen{*event};
  if (seen.param.conn.private_data_len != 0) {
    seen.data.assign(static_cast<const char*>(seen.param.conn.private_data),
                     seen.param.conn.private_data_len);
  }
  must(rdma_ack_cm_event(event), "rdma_ack_cm_event");
  if (seen.event != type) {
    throw std::runtime_error(std::string(rdma_event_str(seen.event)) + " with status " +
                             std::to_string(seen.status) + " came in place of " + rdma_event_str(type));
  }
  return seen;
}

CmId make_id(const EventChannel& channel, rdma_port_space space) {
  rdma_cm_id* id = nullptr;
  must(rdma_create_id(channel.get(), &id, nullptr, space), "rdma_create_id");
  return CmId(id);
}

CmId listen_on(const EventChannel& channel, const Where& where, rdma_port_space space) {
  CmId id = make_id(channel, space);
  must(rdma_bind_addr(id.get(), where.get()), "rdma_bind_addr");
  must(rdma_listen(id.get(), 1), "rdma_listen");
  return id;
}

CmId aim_at(const EventChannel& channel, const Where& where, rdma_port_space space) {
  CmId id = make_id(channel, space);
  must(rdma_resolve_addr(id.get(), nullptr, where.get(), 1000), "rdma_resolve_addr");
  channel.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  must(rdma_resolve_route(id.get(), 1000), "rdma_resolve_route");
  channel.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
  return id;
}

CmId call(const EventChannel& channel, const Where& where, rdma_port_space space) {
  CmId id = aim_at(channel, where, space);
  add_qp(id);
  must(rdma_connect(id.get(), nullptr), "rdma_connect");
  return id;
}

CmId answer(const EventChannel& channel) {
  CmId id(channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  add_qp(id);
  must(rdma_accept(id.get(), nullptr), "rdma_accept");
  return id;
}

CmId datagram_id(const EventChannel& channel, const Where& group) {
  CmId id = make_id(channel, RDMA_PS_UDP);
  must(rdma_resolve_addr(id.get(), nullptr, group.get(), 1), "rdma_resolve_addr");
  channel.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  add_qp(id);
  return id;
}

rdma_ud_param join(const EventChannel& channel, const CmId& id, const Where& group) {
  must(rdma_join_multicast(id.get(), group.get(), nullptr), "rdma_join_multicast");
  return channel.expect(RDMA_CM_EVENT_MULTICAST_JOIN).param.ud;
}

std::uint16_t port_of(const CmId& id) { return ntohs(rdma_get_src_port(id.get())); }

ibv_qp_init_attr small_qp(ibv_qp_type type) {
  return {.cap = {8, 8, 1, 1, 0}, .qp_type = type, .sq_sig_all = 1};
}

void add_qp(const CmId& id) {
  ibv_qp_init_attr attributes = small_qp(id->qp_type);
  must(rdma_create_qp(id.get(), nullptr, &attributes), "rdma_create_qp");
}

ibv_qp_attr query_qp(const CmId& id) {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr made{};
  must(ibv_query_qp(id->qp, &attributes, IBV_QP_STATE, &made), "ibv_query_qp");
  return attributes;
}

rdma_conn_param carrying(const std::string& data) {
  return {.private_data = data.data(),
          .private_data_len = static_cast<std::uint8_t>(data.size()),
          .retry_count = 7,
          .rnr_retry_count = 7};
}

std::string padded(std::string data, std::size_t size) {
  data.resize(size);
  return data;
}

Note::Note(const CmId& id, const std::string& text)
    : size(text.copy(bytes.data(), bytes.size())),
      mr(own(ibv_reg_mr(id->pd, bytes.data(), bytes.size(), kFullAccess))) {}

void Note::send(const CmId& id) {
  must(rdma_post_send(id.get(), nullptr, bytes.data(), size, mr.get(), 0), "rdma_post_send");
}

void Note::send(const CmId& id, const rdma_ud_param& to) {
  ibv_ah_attr route = to.ah_attr;
  const Owned<ibv_ah> ah = own(ibv_create_ah(id->pd, &route));
  must(rdma_post_ud_send(id.get(), nullptr, bytes.data(), size, mr.get(), 0, ah.get(), to.qp_num),
       "rdma_post_ud_send");
  EXPECT_EQ(next_completion(id->send_cq).status, IBV_WC_SUCCESS);
}

void Note::receive(const CmId& id) {
  must(rdma_post_recv(id.get(), nullptr, bytes.data(), bytes.size(), mr.get()), "rdma_post_recv");
}

std::string Note::received(const CmId& id) const {
  const ibv_wc completion = next_completion(id->recv_cq);
  must(completion.status, "receiving");
  return std::string(bytes.data(), completion.byte_len).substr(id->qp_type == IBV_QPT_UD ? kGrhSize : 0);
}

void expect_traffic(const CmId& from, const CmId& to) {
  Note sent(from, "across the connection");
  Note arrived(to);
  arrived.receive(to);
  sent.send(from);
  EXPECT_EQ(arrived.received(to), "across the connection");
  EXPECT_EQ(next_completion(from->send_cq).status, IBV_WC_SUCCESS);
}

void Loopback::connect() {
  client = call(client_events, address());
  server = answer(server_events);
  client_events.expect(RDMA_CM_EVENT_ESTABLISHED);
  server_events.expect(RDMA_CM_EVENT_ESTABLISHED);
}

}  // namespace weft::test
// Cases that run side by side take none of each other's ports, and leave the user's key alone.
int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  weft::test::use_fresh_key();
  weft::test::enter_private_network();
  return RUN_ALL_TESTS();
}

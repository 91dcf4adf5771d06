#include <infiniband/ib.h>
#include <netdb.h>

#include <cstring>
#include <vector>

#include "cm/harness.h"

namespace weft::test {
namespace {

class Ports : public testing::Test {
 protected:
  // Returns the errno, and keeps the id if there is none.
  int take(const std::string& ip, rdma_port_space space = RDMA_PS_TCP, int option = -1) {
    CmId id = make_id(events, space);
    int on = 1;
    if (option >= 0)
      must(rdma_set_option(id.get(), RDMA_OPTION_ID, option, &on, sizeof(on)), "rdma_set_option");
    const int error = error_of(rdma_bind_addr(id.get(), Where(ip, port).get()));
    if (error != 0) return error;
    port = port_of(id);
    ids.push_back(std::move(id));
    return 0;
  }

  CmId request_from(const std::string& ip) const {
    const EventChannel client_events;
    const CmId client = call(client_events, {ip, port});
    return CmId(events.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  }

  EventChannel events;
  std::uint16_t port = 0;
  std::vector<CmId> ids;
};

TEST_F(Ports, AServerListensOnOneNumberForTcpAndRdma) {
  const int tcp = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in taken{};
  socklen_t size = sizeof(taken);
  ASSERT_EQ(bind(tcp, Where("127.0.0.1", 0).get(), size), 0);
  ASSERT_EQ(listen(tcp, 1), 0);
  ASSERT_EQ(getsockname(tcp, reinterpret_cast<sockaddr*>(&taken), &size), 0);
  port = ntohs(taken.sin_port);
  ids.push_back(listen_on(events, {"0.0.0.0", port}));
  EXPECT_NE(request_from("127.0.0.1"), nullptr);
  EXPECT_FALSE(is_readable(tcp, 0ms));

  const int plain = socket(AF_INET, SOCK_STREAM, 0);
  EXPECT_EQ(connect(plain, Where("127.0.0.1", port).get(), size), 0);
  EXPECT_TRUE(is_readable(tcp, kPatience));
  EXPECT_TRUE(events.stays_quiet());
  close(plain);
  close(tcp);
}

TEST_F(Ports, AWildcardAndAnAddressExcludeEachOther) {
  ASSERT_EQ(take("127.0.0.1"), 0);
  EXPECT_EQ(take("127.0.0.1"), EADDRINUSE);
  EXPECT_EQ(take("0.0.0.0"), EADDRINUSE);
  EXPECT_EQ(take("::"), EADDRINUSE);
  EXPECT_EQ(take("127.0.0.2"), 0);
  EXPECT_EQ(take("127.0.0.1", RDMA_PS_UDP), 0);
  ids.clear();
  ASSERT_EQ(take("0.0.0.0"), 0);
  EXPECT_EQ(ids[0]->verbs, nullptr);
  EXPECT_EQ(take("127.0.0.1"), EADDRINUSE);
  EXPECT_EQ(take("::", RDMA_PS_TCP, RDMA_OPTION_ID_AFONLY), 0);
}

TEST_F(Ports, ReusedAddressesAllowOneListener) {
  ASSERT_EQ(take("127.0.0.1"), 0);
  ids.clear();
  ASSERT_EQ(take("127.0.0.1", RDMA_PS_TCP, RDMA_OPTION_ID_REUSEADDR), 0);
  ASSERT_EQ(take("127.0.0.1", RDMA_PS_TCP, RDMA_OPTION_ID_REUSEADDR), 0);
  EXPECT_EQ(rdma_listen(ids[0].get(), 1), 0);
  EXPECT_EQ(error_of(rdma_listen(ids[1].get(), 1)), EADDRINUSE);
  EXPECT_EQ(take("127.0.0.1", RDMA_PS_TCP, RDMA_OPTION_ID_REUSEADDR), EADDRINUSE);
}

TEST_F(Ports, ManyBoundClientsTakeFewDescriptors) {
  const std::size_t before = open_descriptors();
  for (int count = 0; count < 1000; ++count) {
    port = 0;
    ASSERT_EQ(take("127.0.0.1"), 0);
  }
  EXPECT_LT(open_descriptors(), before + 100);
}

TEST_F(Ports, OnlyThisHostsAddressesCanBeBound) {
  EXPECT_EQ(take("192.0.2.77"), EADDRNOTAVAIL);
  sockaddr other{.sa_family = AF_UNIX};
  EXPECT_EQ(error_of(rdma_bind_addr(make_id(events).get(), &other)), EINVAL);
}

TEST_F(Ports, AnIpv6WildcardServesBothFamilies) {
  if (!has_ipv6()) GTEST_SKIP() << "loopback has no IPv6 address";
  ids.push_back(listen_on(events, {"::", 0}));
  port = port_of(ids[0]);
  EXPECT_EQ(ip_of(rdma_get_peer_addr(request_from("::1").get())), "::1");
  EXPECT_EQ(ip_of(rdma_get_peer_addr(request_from("127.0.0.1").get())), "127.0.0.1");
  EXPECT_EQ(ip_of(rdma_get_local_addr(request_from("0.0.0.0").get())), "127.0.0.1");

  ids.clear();
  ids.push_back(listen_on(events, {"0.0.0.0", port}));
  const CmId client = call(events, {"::1", port});
  EXPECT_EQ(events.expect(RDMA_CM_EVENT_REJECTED).status, kNoListener);
}

TEST_F(Ports, AnotherHostNeedsAnInterface) {
  const ErrorOutput errors;
  const CmId id = make_id(events);
  ASSERT_EQ(rdma_resolve_addr(id.get(), nullptr, Where("192.0.2.77", 7471).get(), 1000), 0);
  EXPECT_EQ(events.expect(RDMA_CM_EVENT_ADDR_ERROR).status, -EHOSTUNREACH);
  EXPECT_THAT(errors.text(), testing::HasSubstr("--interface"));
  ASSERT_EQ(rdma_resolve_addr(id.get(), nullptr, Where("127.0.0.1", 7471).get(), 1000), 0);
  events.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
}

// As libfabric does: a GID from the port's table, and a service id in the InfiniBand port space.
TEST(NativeAddresses, ConnectByGidWithTheWholePrivateData) {
  const Peer process([](const Line&) {
    setenv("WEFT_LINK_LAYER", "infiniband", 1);
    const EventChannel server_events;
    const EventChannel client_events;
    const ibv_gid gid = Device().address().gid;
    EXPECT_NE(gid.global.subnet_prefix, 0) << "libfabric takes such a GID for an empty entry";
    sockaddr_ib own{.sib_family = AF_IB, .sib_pkey = 0xffff};
    std::memcpy(&own.sib_addr, &gid, sizeof(gid));
    const CmId listener = make_id(server_events, RDMA_PS_IB);
    ASSERT_EQ(rdma_bind_addr(listener.get(), reinterpret_cast<sockaddr*>(&own)), 0);
    ASSERT_EQ(rdma_listen(listener.get(), 1), 0);
    const auto& bound = *reinterpret_cast<sockaddr_ib*>(rdma_get_local_addr(listener.get()));
    EXPECT_EQ(be64toh(bound.sib_sid), RDMA_IB_PS_IB + port_of(listener));
    EXPECT_EQ(ib_addr_cmp(&bound.sib_addr, &own.sib_addr), 0);

    const CmId client = make_id(client_events, RDMA_PS_IB);
    ASSERT_EQ(rdma_resolve_addr(client.get(), reinterpret_cast<sockaddr*>(&own),
                                rdma_get_local_addr(listener.get()), 1),
              0);
    client_events.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    ASSERT_EQ(rdma_resolve_route(client.get(), 1), 0);
    client_events.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
    EXPECT_EQ(ntohs(client->route.path_rec->dlid), Device().port().lid);
    EXPECT_EQ(std::memcmp(&client->route.path_rec->sgid, &gid, sizeof(gid)), 0);
    add_qp(client);
    const std::string data(92, 'p');
    rdma_conn_param param = carrying(data);
    ASSERT_EQ(rdma_connect(client.get(), &param), 0);
    const Seen request = server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    const CmId server(request.id);
    EXPECT_EQ(request.data, data);
    EXPECT_EQ(rdma_get_peer_addr(server.get())->sa_family, AF_IB);
    add_qp(server);
    ASSERT_EQ(rdma_accept(server.get(), nullptr), 0);
    client_events.expect(RDMA_CM_EVENT_ESTABLISHED);
    expect_traffic(client, server);
  });
}

TEST(AddressInfo, FillsInTheSideThatTheHintsAskFor) {
  rdma_addrinfo* info = nullptr;
  ASSERT_EQ(rdma_getaddrinfo("127.0.0.1", "7471", nullptr, &info), 0);
  EXPECT_EQ(ip_of(info->ai_dst_addr), "127.0.0.1");
  EXPECT_EQ(info->ai_dst_len, sizeof(sockaddr_in));
  EXPECT_EQ(info->ai_src_addr, nullptr);
  EXPECT_EQ(info->ai_qp_type, IBV_QPT_RC);
  EXPECT_EQ(info->ai_port_space, RDMA_PS_TCP);
  rdma_freeaddrinfo(info);

  rdma_addrinfo hints{.ai_flags = RAI_PASSIVE, .ai_family = AF_INET, .ai_port_space = RDMA_PS_UDP};
  ASSERT_EQ(rdma_getaddrinfo(nullptr, "7471", &hints, &info), 0);
  EXPECT_EQ(ip_of(info->ai_src_addr), "0.0.0.0");
  EXPECT_EQ(info->ai_qp_type, IBV_QPT_UD);
  rdma_freeaddrinfo(info);

  hints = {.ai_flags = RAI_FAMILY | RAI_NUMERICHOST, .ai_family = AF_IB, .ai_port_space = RDMA_PS_IB};
  ASSERT_EQ(rdma_getaddrinfo("fd00::7", "9", &hints, &info), 0);
  EXPECT_EQ(be64toh(reinterpret_cast<sockaddr_ib*>(info->ai_dst_addr)->sib_sid), RDMA_IB_PS_IB + 9);
  rdma_freeaddrinfo(info);

  EXPECT_EQ(rdma_getaddrinfo("not a number", "9", &hints, &info), EAI_NONAME);
  EXPECT_EQ(error_of(rdma_getaddrinfo(nullptr, nullptr, nullptr, &info)), EINVAL);
}

}  // namespace
}  // namespace weft::test

#include <arpa/inet.h>
#include <fcntl.h>

#include <array>
#include <cstring>

#include "verbs/harness/fixtures.h"

namespace weft::test {
namespace {

using Queries = OneProcess;
using Addressing = OneProcess;
using WeftDevice = OneProcess;

TEST_F(Queries, DescribeAnActiveChannelAdapter) {
  ibv_device* listed = device.context->device;
  EXPECT_EQ(listed->node_type, IBV_NODE_CA);
  EXPECT_EQ(listed->transport_type, IBV_TRANSPORT_IB);
  EXPECT_NE(ibv_get_device_guid(listed), 0);
  EXPECT_EQ(device.attributes().node_guid, ibv_get_device_guid(listed));
  EXPECT_EQ(device.attributes().phys_port_cnt, 1);
  EXPECT_EQ(device.port().state, IBV_PORT_ACTIVE);
}

TEST_F(Queries, RefuseAPortOrIndexThatIsNotThere) {
  ibv_context* context = device.context.get();
  ibv_port_attr port{};
  ibv_gid gid{};
  ibv_gid_entry entry{};
  __be16 pkey = 0;
  EXPECT_EQ(ibv_query_port(context, 0, &port), EINVAL);
  EXPECT_EQ(ibv_query_port(context, 2, &port), EINVAL);
  EXPECT_EQ(ibv_query_gid(context, 2, 0, &gid), -1);
  EXPECT_EQ(ibv_query_gid(context, 1, -1, &gid), -1);
  EXPECT_EQ(ibv_query_gid(context, 1, device.port().gid_tbl_len, &gid), -1);
  EXPECT_EQ(ibv_query_gid_ex(context, 1, device.port().gid_tbl_len, &entry, 0), EINVAL);
  EXPECT_EQ(ibv_query_gid_ex(context, 1, 0, &entry, 1), EINVAL);
  EXPECT_EQ(ibv_query_gid_table(context, &entry, 0, 0), -EINVAL);
  EXPECT_EQ(ibv_query_pkey(context, 1, device.port().pkey_tbl_len, &pkey), -1);
}

TEST_F(Queries, FindTheDefaultPartitionKey) {
  __be16 pkey = 0;
  ASSERT_EQ(ibv_query_pkey(device.context.get(), 1, 0, &pkey), 0);
  EXPECT_EQ(pkey, 0xffff);
  EXPECT_EQ(ibv_get_pkey_index(device.context.get(), 1, pkey), 0);
  EXPECT_EQ(ibv_get_pkey_index(device.context.get(), 1, htons(0x8123)), -1);
}

// A program built against older headers passes a shorter struct.
TEST_F(Queries, WriteNoMoreThanTheCallersStruct) {
  const verbs_context* extended = verbs_get_ctx(device.context.get());
  const std::size_t device_size = offsetof(ibv_device_attr_ex, odp_caps);
  ASSERT_EQ(extended->query_device_ex(device.context.get(), nullptr,
                                      reinterpret_cast<ibv_device_attr_ex*>(source.data()), device_size),
            0);
  const std::size_t port_size = offsetof(ibv_port_attr, port_cap_flags2);
  target.fill(kSeed);
  ASSERT_EQ(extended->query_port(device.context.get(), 1, reinterpret_cast<ibv_port_attr*>(target.data()),
                                 port_size),
            0);
  const Pages original(kSize);
  original.fill(kSeed);
  EXPECT_TRUE(source.view(device_size) == original.view(device_size));
  EXPECT_TRUE(target.view(port_size) == original.view(port_size));
}

TEST_F(Queries, DescriptorsCloseOnExec) {
  const auto channel = own(ibv_create_comp_channel(device.context.get()));
  EXPECT_EQ(fcntl(channel->fd, F_GETFD), FD_CLOEXEC);
  EXPECT_EQ(fcntl(device.context->async_fd, F_GETFD), FD_CLOEXEC);
}

TEST_F(Addressing, EveryListedGidCarriesTraffic) {
  std::array<ibv_gid_entry, 64> table{};
  const ssize_t count = ibv_query_gid_table(device.context.get(), table.data(), table.size(), 0);
  ASSERT_GT(count, 0);
  for (ssize_t i = 0; i < count; ++i) {
    SCOPED_TRACE(i);
    device.gid_index = static_cast<int>(table[i].gid_index);
    EXPECT_EQ(std::memcmp(device.address().gid.raw, table[i].gid.raw, sizeof(ibv_gid)), 0);
    EXPECT_EQ(table[i].gid_type, device.is_ethernet() ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB);
    auto [a, b] = pair();
    target.clear();
    EXPECT_EQ(a.run(writing(source.sge(), target.remote())), IBV_WC_SUCCESS);
    EXPECT_TRUE(arrived(kSize));
  }
}

TEST_F(Addressing, ARouteNeedsAPortAndASourceGid) {
  ibv_ah_attr route = device.route_to(device.address(), true);
  route.port_num = 2;
  EXPECT_EQ(refusal(ibv_create_ah(device.pd.get(), &route)), EINVAL);
  route.port_num = 1;
  route.grh.sgid_index = 200;
  EXPECT_NE(refusal(ibv_create_ah(device.pd.get(), &route)), 0);
}

TEST_F(Addressing, NeitherGidNorLidIsRefused) {
  const Qp qp(device);
  qp.move_to(IBV_QPS_INIT);
  Transition change = qp.transition(IBV_QPS_RTR, qp.address());
  change.attributes.ah_attr = {.port_num = 1};
  EXPECT_EQ(qp.try_modify(change), EINVAL);
  EXPECT_EQ(refusal(ibv_create_ah(device.pd.get(), &change.attributes.ah_attr)), EINVAL);
}

TEST_F(Addressing, TwoContextsOfOneProcessConnect) {
  const Device other;
  const Buffer there(other, kSize);
  const Qp a(device);
  const Qp b(other);
  a.connect(b.address());
  b.connect(a.address());
  EXPECT_EQ(a.run(writing(source.sge(), there.remote())), IBV_WC_SUCCESS);
  EXPECT_TRUE(there.view() == source.view());
}

TEST_F(Addressing, AQpConnectsToItself) {
  const Qp qp(device);
  qp.connect(qp.address());
  qp.receive(target.sge());
  EXPECT_EQ(qp.run(sending(source.sge())), IBV_WC_SUCCESS);
  EXPECT_EQ(qp.received().status, IBV_WC_SUCCESS);
  EXPECT_TRUE(arrived(kSize));
}

// qperf sends only a LID, whatever the link layer. UCX sends a GID with a LID that means nothing.
TEST_F(WeftDevice, RoutesByLidAloneAndPrefersAGid) {
  ibv_ah_attr by_gid = device.route_to(device.address(), true);
  by_gid.dlid = 49152;
  for (const ibv_ah_attr& route : {ibv_ah_attr{.dlid = device.port().lid, .port_num = 1}, by_gid}) {
    const Qp qp(device);
    qp.move_to(IBV_QPS_INIT);
    Transition change = qp.transition(IBV_QPS_RTR, qp.address());
    change.attributes.ah_attr = route;
    ASSERT_EQ(qp.try_modify(change), 0);
    qp.move_to(IBV_QPS_RTS);
    EXPECT_EQ(qp.run(writing(source.sge(), target.remote())), IBV_WC_SUCCESS);
  }
}

TEST_F(WeftDevice, ClaimsWhatMiddlewareNeeds) {
  EXPECT_STREQ(ibv_get_device_name(device.context->device), "weft0");
  EXPECT_EQ(ibv_get_device_index(device.context->device), -1);
  EXPECT_EQ(device.gid_index, 0);
  EXPECT_EQ(device.is_ethernet(), getenv("WEFT_LINK_LAYER") == nullptr);
  const ibv_device_attr limits = device.attributes();
  EXPECT_NE(limits.vendor_id, 0);
  EXPECT_EQ(limits.max_sge, 32);
  EXPECT_EQ(limits.max_qp_rd_atom, 128);
  EXPECT_GE(limits.max_qp_wr, 16 * 1024);
  EXPECT_GE(limits.max_cqe, 1'000'000);
  EXPECT_GE(limits.max_qp, 100'000);
  EXPECT_NE(limits.atomic_cap, IBV_ATOMIC_NONE);
  EXPECT_EQ(device.port().max_msg_sz, 1U << 31);
  // libmlx5 looks here to tell whether a device is its own.
  EXPECT_EQ(*reinterpret_cast<void**>(device.context->device + 1), nullptr);
}

TEST_F(WeftDevice, RefusesWhatItLacks) {
  auto [a, b] = pair();
  ibv_context* context = device.context.get();
  ibv_ece options{};
  EXPECT_EQ(ibv_query_ece(a.get(), &options), EOPNOTSUPP);
  EXPECT_EQ(ibv_set_ece(a.get(), &options), EOPNOTSUPP);
  EXPECT_EQ(refusal(ibv_reg_dmabuf_mr(device.pd.get(), 0, kPage, 0, -1, 0)), EOPNOTSUPP);
  EXPECT_EQ(refusal(ibv_import_pd(context, device.pd->handle)), EOPNOTSUPP);
  ibv_qp_init_attr raw{
      .send_cq = a.send_cq(), .recv_cq = a.recv_cq(), .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RAW_PACKET};
  EXPECT_EQ(refusal(ibv_create_qp(device.pd.get(), &raw)), EOPNOTSUPP);
  ibv_flow_attr flow{};
  EXPECT_EQ(ibv_create_flow(a.get(), &flow), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);
}

TEST_F(WeftDevice, ClosingAContextFreesWhatItStillHolds) {
  const Qp a(device);
  Device other;
  ibv_cq* cq = other.make_cq().release();
  ibv_qp_init_attr wanted{.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
  ibv_qp* left = own(ibv_create_qp(other.pd.get(), &wanted)).release();
  Owned<ibv_mr> mr = other.register_memory(target.data(), kSize);
  const Remote remote = remote_of(mr);
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR}) {
    Transition change = a.transition(state, a.address());
    ASSERT_EQ(ibv_modify_qp(left, &change.attributes, change.mask), 0);
  }
  a.connect({device.address().gid, device.address().lid, left->qp_num});
  a.complete(writing(source.sge(0, 8), remote));

  (void)mr.release();
  (void)other.pd.release();
  other.context.reset();
  EXPECT_EQ(a.run(writing(source.sge(), remote)), IBV_WC_RETRY_EXC_ERR);
  EXPECT_TRUE(arrived(8));
}

}  // namespace
}  // namespace weft::test

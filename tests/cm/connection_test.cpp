#include "cm/harness.h"

namespace weft::test {
namespace {

using Connection = Loopback;

TEST_F(Connection, ARequestBringsANewIdThatKnowsBothEnds) {
  int tag = 0;
  listener->context = &tag;
  client = call(client_events, address());
  const Seen request = server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  server.reset(request.id);
  EXPECT_EQ(request.listen_id, listener.get());
  EXPECT_NE(server, listener);
  EXPECT_EQ(server->context, &tag);
  EXPECT_EQ(server->channel, server_events.get());
  EXPECT_EQ(ip_of(rdma_get_peer_addr(server.get())), "127.0.0.1");
  EXPECT_EQ(port_of(server), port_of(listener));
  EXPECT_NE(port_of(client), 0);
  EXPECT_EQ(ntohs(rdma_get_dst_port(server.get())), port_of(client));
  EXPECT_EQ(request.param.conn.qp_num, client->qp->qp_num);
  EXPECT_EQ(server->route.num_paths, 1);

  int count = 0;
  ibv_context** devices = rdma_get_devices(&count);
  EXPECT_EQ(count, 1);
  EXPECT_THAT((std::array{client->verbs, server->verbs, listener->verbs}), testing::Each(devices[0]));
  EXPECT_EQ(devices[1], nullptr);
  rdma_free_devices(devices);
}

TEST_F(Connection, CarriesDataBothWays) {
  connect();
  expect_traffic(client, server);
  expect_traffic(server, client);
}

TEST_F(Connection, PrivateDataComesBackPaddedAndIsLimited) {
  client = aim_at(client_events, address());
  add_qp(client);
  const std::string long_text(197, 'x');
  rdma_conn_param param = carrying(long_text);
  param.private_data_len = 57;
  EXPECT_EQ(error_of(rdma_connect(client.get(), &param)), EINVAL);
  param.private_data_len = 5;
  ASSERT_EQ(rdma_connect(client.get(), &param), 0);
  const Seen request = server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  server.reset(request.id);
  EXPECT_EQ(request.data, padded("xxxxx", 56));

  add_qp(server);
  param.private_data_len = 197;
  EXPECT_EQ(error_of(rdma_accept(server.get(), &param)), EINVAL);
  param.private_data_len = 196;
  ASSERT_EQ(rdma_accept(server.get(), &param), 0);
  EXPECT_EQ(client_events.expect(RDMA_CM_EVENT_ESTABLISHED).data, long_text.substr(1));
  EXPECT_EQ(server_events.expect(RDMA_CM_EVENT_ESTABLISHED).data, "");
}

TEST_F(Connection, EachQpGetsTheTermsThatWereAgreed) {
  client = aim_at(client_events, address());
  add_qp(client);
  std::uint8_t timeout = 9;
  std::uint8_t service = 0x60;
  ASSERT_EQ(rdma_set_option(client.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1), 0);
  ASSERT_EQ(rdma_set_option(client.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &service, 1), 0);
  rdma_conn_param asked{
      .responder_resources = 0, .initiator_depth = 4, .retry_count = 15, .rnr_retry_count = 2};
  ASSERT_EQ(rdma_connect(client.get(), &asked), 0);
  const Seen request = server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  server.reset(request.id);
  EXPECT_EQ(request.param.conn.responder_resources, 4);
  EXPECT_EQ(request.param.conn.initiator_depth, 0);

  add_qp(server);
  rdma_conn_param granted{.responder_resources = 3, .initiator_depth = 0, .rnr_retry_count = 5};
  ASSERT_EQ(rdma_accept(server.get(), &granted), 0);
  EXPECT_EQ(client_events.expect(RDMA_CM_EVENT_ESTABLISHED).param.conn.initiator_depth, 3);
  const ibv_qp_attr active = query_qp(client);
  const ibv_qp_attr passive = query_qp(server);
  EXPECT_EQ(active.max_rd_atomic, 3);
  EXPECT_EQ(passive.max_dest_rd_atomic, 3);
  EXPECT_EQ(active.rnr_retry, 5);
  EXPECT_EQ(passive.rnr_retry, 2);
  EXPECT_EQ(passive.retry_cnt, 7);
  EXPECT_EQ(active.timeout, 9);
  EXPECT_EQ(active.ah_attr.grh.traffic_class, 0x60);
  EXPECT_EQ(active.qp_access_flags, IBV_ACCESS_REMOTE_WRITE);
  EXPECT_NE(passive.qp_access_flags & IBV_ACCESS_REMOTE_READ, 0);
}

TEST_F(Connection, ARejectionCarriesDataAndFlushesTheQp) {
  client = call(client_events, address());
  Note waiting(client);
  waiting.receive(client);
  server.reset(server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  ASSERT_EQ(rdma_reject(server.get(), "busy", 4), 0);
  const Seen rejection = client_events.expect(RDMA_CM_EVENT_REJECTED);
  EXPECT_EQ(rejection.status, kRejectedByProgram);
  EXPECT_EQ(rejection.data, padded("busy", 148));
  EXPECT_EQ(next_completion(client->recv_cq).status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_TRUE(server_events.stays_quiet());
}

TEST_F(Connection, NobodyListeningIsARejection) {
  const Where old = address();
  listener.reset();
  const ErrorOutput errors;
  client = call(client_events, old);
  EXPECT_EQ(client_events.expect(RDMA_CM_EVENT_REJECTED).status, kNoListener);

  const CmId only_bound = make_id(server_events);
  ASSERT_EQ(rdma_bind_addr(only_bound.get(), old.get()), 0);
  client = call(client_events, old);
  EXPECT_EQ(client_events.expect(RDMA_CM_EVENT_REJECTED).status, kNoListener);
  EXPECT_EQ(errors.text(), "");
}

// As perftest's does: it is told to listen at the moment at which its client connects.
TEST_F(Connection, AServerMayListenJustAfterTheClientHasAsked) {
  const Where old = address();
  listener.reset();
  const auto start = std::chrono::steady_clock::now();
  client = call(client_events, old);
  listener = listen_on(server_events, old);
  if (std::chrono::steady_clock::now() - start > 300ms)
    GTEST_SKIP() << "the machine is too busy to listen in time";
  server = answer(server_events);
  client_events.expect(RDMA_CM_EVENT_ESTABLISHED);
}

TEST_F(Connection, DroppingARequestOrItsListenerRejectsIt) {
  client = call(client_events, address());
  EXPECT_EQ(rdma_destroy_id(server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id), 0);
  EXPECT_EQ(client_events.expect(RDMA_CM_EVENT_REJECTED).status, kRejectedByProgram);

  client = call(client_events, address());
  ASSERT_TRUE(is_readable(server_events.get()->fd, kPatience));
  listener.reset();
  EXPECT_EQ(client_events.expect(RDMA_CM_EVENT_REJECTED).status, kRejectedByProgram);
  EXPECT_TRUE(server_events.stays_quiet());
}

TEST_F(Connection, AClientThatGivesUpIsReportedAfterAccept) {
  client = call(client_events, address());
  server.reset(server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  client.reset();
  EXPECT_TRUE(server_events.stays_quiet());
  add_qp(server);
  ASSERT_EQ(rdma_accept(server.get(), nullptr), 0);
  server_events.expect(RDMA_CM_EVENT_REJECTED);
}

TEST_F(Connection, BothEndsSeeOneDisconnectAndThenTheEndOfTimeWait) {
  connect();
  Note waiting(server);
  waiting.receive(server);
  ASSERT_EQ(rdma_disconnect(client.get()), 0);
  client_events.expect(RDMA_CM_EVENT_DISCONNECTED);
  server_events.expect(RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_EQ(query_qp(client).qp_state, IBV_QPS_ERR);
  EXPECT_EQ(query_qp(server).qp_state, IBV_QPS_RTS);
  ASSERT_EQ(rdma_disconnect(server.get()), 0);
  EXPECT_EQ(next_completion(server->recv_cq).status, IBV_WC_WR_FLUSH_ERR);
  client_events.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  server_events.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  EXPECT_TRUE(client_events.stays_quiet());
}

TEST_F(Connection, DestroyingAnIdDisconnectsItsPeer) {
  connect();
  listener.reset();
  expect_traffic(client, server);
  server.reset();
  client_events.expect(RDMA_CM_EVENT_DISCONNECTED);
}

// A program may stop waiting for its sends once it hears of the disconnection.
TEST_F(Connection, TheLastSendCompletesThoughThePeerDisconnectsAtOnce) {
  for (int round = 0; round < 200; ++round) {
    connect();
    Note sent(client, "last");
    Note arrived(server);
    arrived.receive(server);
    sent.send(client);
    ASSERT_EQ(arrived.received(server), "last");
    ASSERT_EQ(rdma_disconnect(server.get()), 0);
    client_events.expect(RDMA_CM_EVENT_DISCONNECTED);
    ASSERT_EQ(rdma_disconnect(client.get()), 0);
    ASSERT_EQ(next_completion(client->send_cq).status, IBV_WC_SUCCESS);
    client.reset();
    server.reset();
  }
}

TEST_F(Connection, TheServerMaySendBeforeTheClientHasTakenItsEvent) {
  client = call(client_events, address());
  Note arrived(client);
  arrived.receive(client);
  server = answer(server_events);
  Note greeting(server, "hello");
  greeting.send(server);
  EXPECT_TRUE(stays_empty(server->send_cq));
  client_events.expect(RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(arrived.received(client), "hello");
  EXPECT_EQ(next_completion(server->send_cq).status, IBV_WC_SUCCESS);
}

void move_own_qp(const CmId& id, ibv_qp* qp, ibv_qp_state state) {
  ibv_qp_attr attributes{.qp_state = state};
  int mask = 0;
  must(rdma_init_qp_attr(id.get(), &attributes, &mask), "rdma_init_qp_attr");
  must(ibv_modify_qp(qp, &attributes, mask), "ibv_modify_qp");
}

TEST_F(Connection, AProgramMovesItsOwnQpAndDataCanBeatEstablished) {
  const Device device;
  const Qp qp(device);
  const Buffer buffer(device, 8);
  client = aim_at(client_events, address());
  ibv_ece ece{.vendor_id = 0x1234, .options = 7};
  ASSERT_EQ(rdma_set_local_ece(client.get(), &ece), 0);
  rdma_conn_param param{.retry_count = 7, .rnr_retry_count = 7, .qp_num = qp.number()};
  ASSERT_EQ(rdma_connect(client.get(), &param), 0);
  server.reset(server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  ece = {};
  ASSERT_EQ(rdma_get_remote_ece(server.get(), &ece), 0);
  EXPECT_EQ(ece.options, 7);
  add_qp(server);
  Note arrived(server);
  arrived.receive(server);
  ASSERT_EQ(rdma_accept(server.get(), nullptr), 0);

  client_events.expect(RDMA_CM_EVENT_CONNECT_RESPONSE);
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS})
    move_own_qp(client, qp.get(), state);
  qp.complete(sending(buffer.sge()));
  EXPECT_EQ(arrived.received(server).size(), 8);
  EXPECT_TRUE(server_events.stays_quiet());

  ASSERT_EQ(rdma_notify(server.get(), IBV_EVENT_COMM_EST), 0);
  server_events.expect(RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(error_of(rdma_notify(server.get(), IBV_EVENT_COMM_EST)), EISCONN);
  ASSERT_EQ(rdma_establish(client.get()), 0);
  EXPECT_TRUE(server_events.stays_quiet());
  EXPECT_TRUE(client_events.stays_quiet());
}

TEST_F(Connection, AQpThatCannotBeReadiedFailsBothEnds) {
  client = call(client_events, address());
  ibv_qp_attr broken{.qp_state = IBV_QPS_ERR};
  ASSERT_EQ(ibv_modify_qp(client->qp, &broken, IBV_QP_STATE), 0);
  server = answer(server_events);
  EXPECT_EQ(client_events.expect(RDMA_CM_EVENT_CONNECT_ERROR).status, -EINVAL);
  server_events.expect(RDMA_CM_EVENT_REJECTED);
}

TEST_F(Connection, AnIdsSharedQueueServesItsQp) {
  client = call(client_events, address());
  server.reset(server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  ibv_srq_init_attr shared{.attr = {.max_wr = 32, .max_sge = 1}};
  ASSERT_EQ(rdma_create_srq(server.get(), nullptr, &shared), 0);
  ibv_qp_init_attr attributes = small_qp();
  attributes.cap.max_recv_wr = 0;
  ASSERT_EQ(rdma_create_qp(server.get(), nullptr, &attributes), 0);
  EXPECT_EQ(server->qp->srq, server->srq);
  EXPECT_GE(server->recv_cq->cqe, 32);
  ASSERT_EQ(rdma_accept(server.get(), nullptr), 0);
  EXPECT_EQ(client_events.expect(RDMA_CM_EVENT_ESTABLISHED).param.conn.srq, 1);
  expect_traffic(client, server);
}

TEST_F(Connection, CallsOutOfOrderAreRefused) {
  client = make_id(client_events);
  rdma_conn_param param{};
  ibv_qp_init_attr qp = small_qp();
  EXPECT_EQ(error_of(rdma_resolve_route(client.get(), 1)), EINVAL);
  EXPECT_EQ(error_of(rdma_connect(client.get(), &param)), EINVAL);
  EXPECT_EQ(error_of(rdma_accept(client.get(), &param)), EINVAL);
  EXPECT_EQ(error_of(rdma_reject(client.get(), nullptr, 0)), EINVAL);
  EXPECT_EQ(error_of(rdma_establish(client.get())), EINVAL);
  EXPECT_EQ(error_of(rdma_disconnect(client.get())), EINVAL);
  EXPECT_EQ(error_of(rdma_create_qp(client.get(), nullptr, &qp)), EINVAL);
  EXPECT_EQ(error_of(rdma_bind_addr(listener.get(), address().get())), EINVAL);
  EXPECT_EQ(error_of(rdma_destroy_id(nullptr)), EINVAL);

  client = aim_at(client_events, address());
  EXPECT_EQ(error_of(rdma_listen(client.get(), 1)), EINVAL);
  EXPECT_EQ(error_of(rdma_connect(client.get(), nullptr)), EINVAL);
  param.initiator_depth = 254;
  EXPECT_EQ(error_of(rdma_connect(client.get(), &param)), EINVAL);
  int number = 1;
  EXPECT_EQ(error_of(rdma_set_option(client.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &number, 4)), EINVAL);
  EXPECT_EQ(error_of(rdma_set_option(client.get(), RDMA_OPTION_ID, 99, &number, 4)), ENOSYS);
  EXPECT_TRUE(client_events.stays_quiet());
}

}  // namespace
}  // namespace weft::test

#include <fstream>
#include <sstream>

#include "cm/harness.h"
#include "support/scratch_dir.h"

namespace weft::test {
namespace {

TEST(DatagramService, TellsTheClientWhereToSend) {
  const EventChannel server_events;
  const EventChannel client_events;
  const CmId listener = listen_on(server_events, {"0.0.0.0", 0}, RDMA_PS_UDP);
  const CmId client = aim_at(client_events, {"127.0.0.1", port_of(listener)}, RDMA_PS_UDP);
  add_qp(client);
  const std::string question = "who?";
  rdma_conn_param param = carrying(question);
  ASSERT_EQ(rdma_connect(client.get(), &param), 0);
  const Seen request = server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
  const CmId server(request.id);
  EXPECT_EQ(request.data, padded(question, 180));

  add_qp(server);
  Note arrived(server);
  arrived.receive(server);
  ASSERT_EQ(rdma_accept(server.get(), &param), 0);
  const Seen reply = client_events.expect(RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(reply.data, padded(question, 136));
  EXPECT_EQ(reply.param.ud.qkey, RDMA_UDP_QKEY);
  Note(client, "a datagram").send(client, reply.param.ud);
  EXPECT_EQ(arrived.received(server), "a datagram");
  EXPECT_TRUE(server_events.stays_quiet());
}

TEST(DatagramService, ARefusalIsUnreachable) {
  const EventChannel events;
  const CmId listener = listen_on(events, {"127.0.0.1", 0}, RDMA_PS_UDP);
  CmId client = call(events, {"127.0.0.1", port_of(listener)}, RDMA_PS_UDP);
  const CmId server(events.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  ASSERT_EQ(rdma_reject(server.get(), "no", 2), 0);
  EXPECT_EQ(events.expect(RDMA_CM_EVENT_UNREACHABLE).data, padded("no", 136));
  client = call(events, {"127.0.0.2", port_of(listener)}, RDMA_PS_UDP);
  EXPECT_GT(events.expect(RDMA_CM_EVENT_UNREACHABLE).status, 0);
}

class Groups : public testing::Test {
 protected:
  [[nodiscard]] CmId make_member() const { return datagram_id(events, group); }

  EventChannel events;
  Where group{"239.77.0.1", 0};
};

TEST_F(Groups, MembersReceiveUntilTheyLeaveAndASenderNeedNot) {
  const CmId member = make_member();
  const CmId sender = make_member();
  int tag = 0;
  ASSERT_EQ(rdma_join_multicast(member.get(), group.get(), &tag), 0);
  EXPECT_EQ(events.expect(RDMA_CM_EVENT_MULTICAST_JOIN).param.ud.private_data, &tag);
  rdma_cm_join_mc_attr_ex send_only{RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
                                    RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, group.get()};
  ASSERT_EQ(rdma_join_multicast_ex(sender.get(), &send_only, nullptr), 0);
  const rdma_ud_param to_group = events.expect(RDMA_CM_EVENT_MULTICAST_JOIN).param.ud;
  EXPECT_EQ(to_group.qp_num, 0xffffff);

  Note arrived(member);
  Note echo(sender);
  arrived.receive(member);
  echo.receive(sender);
  Note(sender, "to all").send(sender, to_group);
  EXPECT_EQ(arrived.received(member), "to all");
  EXPECT_TRUE(stays_empty(sender->recv_cq));

  arrived.receive(member);
  ASSERT_EQ(rdma_leave_multicast(member.get(), group.get()), 0);
  Note(sender, "too late").send(sender, to_group);
  EXPECT_TRUE(stays_empty(member->recv_cq));
  EXPECT_EQ(error_of(rdma_leave_multicast(member.get(), group.get())), EADDRNOTAVAIL);
}

TEST_F(Groups, DestroyingAMemberFreesItsQp) {
  const auto join_and_go = [&] { join(events, make_member(), group); };
  join_and_go();
  const std::size_t before = open_descriptors();
  join_and_go();
  EXPECT_EQ(open_descriptors(), before);
}

TEST_F(Groups, AThousandGroupsTakeFewDescriptorsAndStayApart) {
  const CmId member = make_member();
  const std::size_t before = open_descriptors();
  for (int count = 0; count < 1000; ++count) {
    join(events, member, {"239.78." + std::to_string(count / 250) + "." + std::to_string(count % 250), 0});
  }
  EXPECT_LE(open_descriptors(), before + 16);
  Note arrived(member);
  arrived.receive(member);
  const Peer sender([](const Line&) {
    const EventChannel own;
    for (const char* ip : {"239.79.3.7", "239.78.3.7"}) {
      const CmId id = datagram_id(own, {ip, 0});
      Note(id, ip).send(id, join(own, id, {ip, 0}));
    }
  });
  EXPECT_EQ(arrived.received(member), "239.78.3.7");
}

TEST(GroupTraffic, IsCountedAtBothEnds) {
  const ScratchDir scratch;
  const auto counting = [&](const char* file, bool sends) {
    return [=, &scratch](const Line& line) {
      setenv("WEFT_STATS", (scratch.path() / file).c_str(), 1);
      const EventChannel events;
      const Where group("239.77.0.2", 0);
      const CmId id = datagram_id(events, group);
      const rdma_ud_param to_group = join(events, id, group);
      Note note(id, "12345");
      if (!sends) note.receive(id);
      line.meet();
      if (sends) {
        note.send(id, to_group);
      } else {
        EXPECT_EQ(note.received(id), "12345");
      }
      // Closing a context brings the file up to date.
      const Device closed_at_once;
    };
  };
  Peer receiver(counting("in", false));
  receiver.meet();
  Peer sender(counting("out", true));
  sender.meet();
  sender.finish();
  receiver.finish();
  const auto text_of = [&](const char* file) {
    return (std::ostringstream() << std::ifstream(scratch.path() / file).rdbuf()).str();
  };
  EXPECT_THAT(text_of("out"), testing::HasSubstr(R"("bytes_sent":{"multicast":45,)"));
  EXPECT_THAT(text_of("in"), testing::HasSubstr(R"("bytes_received":{"multicast":45,)"));
}

TEST_F(Groups, OnlyADatagramIdJoinsAndOnlyAGroup) {
  EXPECT_EQ(error_of(rdma_join_multicast(make_member().get(), Where("127.0.0.1", 0).get(), nullptr)), EINVAL);
  EXPECT_EQ(error_of(rdma_join_multicast(make_id(events, RDMA_PS_UDP).get(), group.get(), nullptr)), EINVAL);
  EXPECT_EQ(error_of(rdma_join_multicast(aim_at(events, {"127.0.0.1", 1}).get(), group.get(), nullptr)),
            EINVAL);
}

}  // namespace
}  // namespace weft::test

#include <fcntl.h>

#include "verbs/harness/fixtures.h"

namespace weft::test {
namespace {

int post_shared(const Owned<ibv_srq>& srq, ibv_sge into, std::uint64_t id = 0) {
  ibv_recv_wr request{id, nullptr, &into, 1};
  ibv_recv_wr* refused = nullptr;
  const int result = ibv_post_srq_recv(srq.get(), &request, &refused);
  EXPECT_TRUE(result == 0 || refused == &request);
  return result;
}

class SharedReceives : public OneProcess {
 protected:
  [[nodiscard]] ibv_srq_attr query() const {
    ibv_srq_attr attributes{};
    must(ibv_query_srq(srq.get(), &attributes), "ibv_query_srq");
    return attributes;
  }
  [[nodiscard]] int modify(ibv_srq_attr attributes, int mask) const {
    return ibv_modify_srq(srq.get(), &attributes, mask);
  }
  [[nodiscard]] Pair sharing_pair() const { return pair({}, {.srq = srq.get()}); }
  void supply(std::uint64_t first_id, std::uint64_t count) const {
    for (std::uint64_t id = first_id; id < first_id + count; ++id)
      must(post_shared(srq, target.sge(id * 100, 100), id), "ibv_post_srq_recv");
  }

  ibv_srq_init_attr wanted{.attr = {.max_wr = 16, .max_sge = 1}};
  Owned<ibv_srq> srq = own(ibv_create_srq(device.pd.get(), &wanted));
};

class Xrc : public OneProcess {
 protected:
  struct Inbox {
    Owned<ibv_cq> cq;
    Owned<ibv_srq> srq;
    std::uint32_t number = 0;
  };

  [[nodiscard]] Owned<ibv_xrcd> open_domain() const {
    ibv_xrcd_init_attr wanted{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
    return own(ibv_open_xrcd(device.context.get(), &wanted));
  }
  [[nodiscard]] Inbox make_inbox(const Owned<ibv_xrcd>& within) const {
    Inbox inbox{device.make_cq()};
    ibv_srq_init_attr_ex wanted{.attr = {.max_wr = 16, .max_sge = 1},
                                .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                             IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                .srq_type = IBV_SRQT_XRC,
                                .pd = device.pd.get(),
                                .xrcd = within.get(),
                                .cq = inbox.cq.get()};
    inbox.srq = own(ibv_create_srq_ex(device.context.get(), &wanted));
    must(ibv_get_srq_num(inbox.srq.get(), &inbox.number), "ibv_get_srq_num");
    return inbox;
  }

  Owned<ibv_xrcd> domain = open_domain();
  Inbox first = make_inbox(domain);
  Inbox second = make_inbox(domain);
  Pair qps = pair({.type = IBV_QPT_XRC_SEND}, {.type = IBV_QPT_XRC_RECV, .xrcd = domain.get()});
};

TEST_F(SharedReceives, ServeSeveralQpsInTheOrderPosted) {
  const Pair one = sharing_pair();
  const Pair two = sharing_pair();
  supply(0, 6);
  for (std::uint64_t id = 0; id < 6; ++id) {
    const Pair& qps = id % 2 == 0 ? one : two;
    qps.a.complete(sending(source.sge(id * 100, 100)));
    const ibv_wc done = qps.b.received();
    EXPECT_EQ(done.wr_id, id);
    EXPECT_EQ(done.qp_num, qps.b.number());
  }
  EXPECT_TRUE(arrived(600));
}

TEST_F(SharedReceives, LongMessagesOfTwoQpsDoNotMix) {
  const Buffer from(device, 4 * kMiB);
  const Buffer to(device, 4 * kMiB);
  from.fill(2);
  const Pair one = sharing_pair();
  const Pair two = sharing_pair();
  for (const std::size_t offset : {0 * kMiB, 2 * kMiB})
    must(post_shared(srq, to.sge(offset, 2 * kMiB), offset), "ibv_post_srq_recv");
  one.a.post(sending(from.sge(0, 2 * kMiB)));
  two.a.post(sending(from.sge(2 * kMiB)));
  EXPECT_TRUE(to.view(one.b.received().wr_id, 2 * kMiB) == from.view(0, 2 * kMiB));
  EXPECT_TRUE(to.view(two.b.received().wr_id, 2 * kMiB) == from.view(2 * kMiB));
}

TEST_F(SharedReceives, SendersWaitWhileTheQueueIsEmpty) {
  const Pair one = sharing_pair();
  const Pair two = sharing_pair();
  one.a.post(sending(source.sge(0, 100)));
  two.a.post(sending(source.sge(0, 100)));
  EXPECT_TRUE(stays_empty(one.a.send_cq()));
  supply(0, 2);
  EXPECT_EQ(one.a.sent().status, IBV_WC_SUCCESS);
  EXPECT_EQ(two.a.sent().status, IBV_WC_SUCCESS);
}

TEST_F(SharedReceives, ServeDatagramQps) {
  auto [a, b] = pair({.type = IBV_QPT_UD}, {.type = IBV_QPT_UD, .srq = srq.get()});
  ibv_ah_attr route = device.route_to(b.address());
  const auto ah = own(ibv_create_ah(device.pd.get(), &route));
  supply(0, 1);
  a.complete(sending(source.sge(0, 60)).to(ah, b.number()));
  EXPECT_EQ(b.received().byte_len, 100);
  EXPECT_EQ(target.view(kGrhSize, 60), source.view(0, 60));
}

TEST_F(SharedReceives, TheLimitFiresOnceWhenFewerAreLeft) {
  auto [a, b] = sharing_pair();
  supply(0, 5);
  ASSERT_EQ(modify({.srq_limit = 4}, IBV_SRQ_LIMIT), 0);
  EXPECT_EQ(query().srq_limit, 4);
  a.complete(sending(source.sge(0, 8)));
  EXPECT_TRUE(device.has_no_event());
  a.complete(sending(source.sge(0, 8)));
  const ibv_async_event event = device.next_event();
  EXPECT_EQ(event.event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
  EXPECT_EQ(event.element.srq, srq.get());
  EXPECT_EQ(query().srq_limit, 0);
  a.complete(sending(source.sge(0, 8)));
  EXPECT_TRUE(device.has_no_event());
}

TEST_F(SharedReceives, AFailedQpReportsItsLastRequestOnceAndLeavesTheQueueAlone) {
  const Pair failing = sharing_pair();
  auto [a, b] = sharing_pair();
  supply(0, 2);
  failing.b.move_to(IBV_QPS_ERR);
  const ibv_async_event event = device.next_event();
  EXPECT_EQ(event.event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
  EXPECT_EQ(event.element.qp, failing.b.get());
  failing.b.move_to(IBV_QPS_ERR);
  EXPECT_TRUE(device.has_no_event());
  EXPECT_TRUE(stays_empty(failing.b.recv_cq()));
  a.complete(sending(source.sge(0, 8)));
  EXPECT_EQ(b.received().wr_id, 0);
}

TEST_F(SharedReceives, GrowWithoutLosingRequests) {
  ASSERT_TRUE(device.attributes().device_cap_flags & IBV_DEVICE_SRQ_RESIZE);
  const std::uint32_t room = query().max_wr;
  supply(0, room);
  EXPECT_EQ(post_shared(srq, target.sge()), ENOMEM);
  ASSERT_EQ(modify({.max_wr = 100}, IBV_SRQ_MAX_WR), 0);
  supply(room, 100 - room);
  auto [a, b] = sharing_pair();
  for (std::uint64_t id = 0; id < 100; ++id) {
    a.complete(sending(source.sge(id * 100, 100)));
    ASSERT_EQ(b.received().wr_id, id);
  }
  EXPECT_TRUE(arrived(100 * 100));
}

TEST_F(SharedReceives, RefuseWrongUse) {
  auto [a, b] = sharing_pair();
  EXPECT_EQ(b.try_receive({target.sge()}), EINVAL);
  EXPECT_EQ(modify({.srq_limit = 1000}, IBV_SRQ_LIMIT), EINVAL);
  ASSERT_EQ(ibv_destroy_srq(srq.get()), EBUSY);
  const std::uint32_t most = device.attributes().max_srq_wr;
  for (const ibv_srq_attr& sizes : {ibv_srq_attr{0, 1}, ibv_srq_attr{most + 1, 1}, ibv_srq_attr{1, 33}}) {
    wanted.attr = sizes;
    EXPECT_EQ(refusal(ibv_create_srq(device.pd.get(), &wanted)), EINVAL);
  }
}

TEST_F(Xrc, EachSendChoosesItsQueue) {
  must(post_shared(first.srq, target.sge(0, 100), 1), "ibv_post_srq_recv");
  must(post_shared(second.srq, target.sge(100, 200), 2), "ibv_post_srq_recv");
  qps.a.complete(sending(source.sge(100, 200)).immediate(9).to_srq(second.number));
  qps.a.complete(sending(source.sge(0, 100)).to_srq(first.number));
  EXPECT_EQ(next_completion(first.cq.get()).wr_id, 1);
  const ibv_wc done = next_completion(second.cq.get());
  EXPECT_EQ(done.wr_id, 2);
  EXPECT_EQ(done.imm_data, 9);
  EXPECT_EQ(done.qp_num, qps.b.number());
  EXPECT_TRUE(arrived(300));
}

TEST_F(Xrc, OneSidedWorkUsesTheQueuesDomain) {
  qps.a.complete(writing(source.sge(0, 100), target.remote()).to_srq(first.number));
  qps.a.complete(reading(target.sge(100, 100), source.remote(100)).to_srq(first.number));
  EXPECT_TRUE(arrived(200));
  qps.a.complete(adding(source.sge(0, 8), target.remote(800), 5).to_srq(first.number));
  EXPECT_EQ(target.word(800), 5);
}

TEST_F(Xrc, AQueueOfAnotherDomainIsOutOfReach) {
  const auto other = open_domain();
  const Inbox foreign = make_inbox(other);
  must(post_shared(foreign.srq, target.sge()), "ibv_post_srq_recv");
  EXPECT_EQ(qps.a.run(sending(source.sge()).to_srq(foreign.number)), IBV_WC_REM_INV_REQ_ERR);
  EXPECT_TRUE(target.is_zero());
}

TEST_F(Xrc, AReceivingQpLivesWhileAnyHandleIsOpen) {
  ibv_qp_open_attr wanted{.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                          .qp_num = qps.b.number(),
                          .xrcd = domain.get(),
                          .qp_type = IBV_QPT_XRC_RECV};
  auto handle = own(ibv_open_qp(device.context.get(), &wanted));
  qps.b.destroy();
  EXPECT_EQ(qps.a.run(writing(source.sge(), target.remote()).to_srq(first.number)), IBV_WC_SUCCESS);
  handle.reset();
  EXPECT_EQ(refusal(ibv_open_qp(device.context.get(), &wanted)), EINVAL);
}

TEST_F(Xrc, RefusesWrongUse) {
  EXPECT_EQ(qps.a.try_receive({target.sge()}), EINVAL);
  EXPECT_EQ(qps.b.try_post(sending(source.sge())), EINVAL);
  EXPECT_EQ(ibv_close_xrcd(domain.get()), EBUSY);
  EXPECT_EQ(ibv_destroy_cq(first.cq.get()), EBUSY);
}

}  // namespace
}  // namespace weft::test

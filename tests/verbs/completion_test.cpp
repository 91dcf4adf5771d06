#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "verbs/harness/fixtures.h"

namespace weft::test {
namespace {

using Completions = OneProcess;

// The receiver's CQ has a channel.
class Notification : public OneProcess {
 protected:
  void deliver(unsigned flags = 0) const {
    qps.b.receive(target.sge());
    qps.a.complete(sending(source.sge(0, 8)).with(flags));
  }
  void arm(bool solicited_only = false) const {
    must(ibv_req_notify_cq(cq.get(), solicited_only), "ibv_req_notify_cq");
  }
  [[nodiscard]] bool is_silent() const { return !is_readable(channel->fd, kQuietSpell); }
  [[nodiscard]] int get_event() const {
    ibv_cq* which = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(channel.get(), &which, &context) != 0) return errno;
    EXPECT_EQ(which, cq.get());
    EXPECT_EQ(context, this);
    return 0;
  }
  [[nodiscard]] bool fires() const {
    if (!is_readable(channel->fd, kPatience) || get_event() != 0) return false;
    ibv_ack_cq_events(cq.get(), 1);
    return true;
  }

  Owned<ibv_comp_channel> channel = own(ibv_create_comp_channel(device.context.get()));
  Owned<ibv_cq> cq = own(ibv_create_cq(device.context.get(), 256, this, channel.get(), 0));
  Pair qps = pair({}, {.recv_cq = cq.get()});
};

using WeftNotification = Notification;

TEST_F(Completions, CreationChecksSizeAndVector) {
  ibv_context* context = device.context.get();
  EXPECT_EQ(refusal(ibv_create_cq(context, 0, nullptr, nullptr, 0)), EINVAL);
  EXPECT_EQ(refusal(ibv_create_cq(context, -1, nullptr, nullptr, 0)), EINVAL);
  EXPECT_EQ(refusal(ibv_create_cq(context, device.attributes().max_cqe + 1, nullptr, nullptr, 0)), EINVAL);
  EXPECT_EQ(refusal(ibv_create_cq(context, 1, nullptr, nullptr, context->num_comp_vectors)), EINVAL);
  EXPECT_GE(device.make_cq(device.attributes().max_cqe)->cqe, device.attributes().max_cqe);
}

TEST_F(Completions, PollReturnsNoMoreThanAskedOldestFirst) {
  auto [a, b] = pair();
  for (std::uint64_t id = 0; id < 5; ++id) b.receive(target.sge(), id);
  b.move_to(IBV_QPS_ERR);
  EXPECT_EQ(b.received().wr_id, 0);
  std::array<ibv_wc, 8> done{};
  EXPECT_EQ(ibv_poll_cq(b.recv_cq(), 0, done.data()), 0);
  ASSERT_EQ(ibv_poll_cq(b.recv_cq(), 3, done.data()), 3);
  EXPECT_EQ(done[2].wr_id, 3);
  ASSERT_EQ(ibv_poll_cq(b.recv_cq(), 8, done.data()), 1);
  EXPECT_EQ(done[0].wr_id, 4);
}

TEST_F(Completions, ResizingKeepsWhatIsQueued) {
  const auto cq = device.make_cq(8);
  const Qp qp(device, {.recv_cq = cq.get()});
  qp.move_to(IBV_QPS_INIT);
  qp.move_to(IBV_QPS_ERR);
  // First go part of the way round the ring.
  for (std::uint64_t id = 0; id < 13; ++id) {
    qp.receive(target.sge(), id);
    if (id < 7) (void)qp.received();
  }
  EXPECT_EQ(ibv_resize_cq(cq.get(), 2), EINVAL);
  EXPECT_EQ(ibv_resize_cq(cq.get(), device.attributes().max_cqe + 1), EINVAL);
  ASSERT_EQ(ibv_resize_cq(cq.get(), 100), 0);
  EXPECT_GE(cq->cqe, 100);
  for (std::uint64_t id = 13; id < 107; ++id) qp.receive(target.sge(), id);
  for (std::uint64_t id = 7; id < 107; ++id) ASSERT_EQ(qp.received().wr_id, id);
}

TEST_F(Completions, AnOverrunRaisesAnEvent) {
  const auto cq = device.make_cq(4);
  auto [a, b] = pair({.depth = 1024, .send_cq = cq.get()}, {});
  for (int i = 0; i <= cq->cqe + 1; ++i) a.post(writing(source.sge(0, 8), target.remote()));
  const ibv_async_event event = device.next_event();
  EXPECT_EQ(event.event_type, IBV_EVENT_CQ_ERR);
  EXPECT_EQ(event.element.cq, cq.get());
}

TEST_F(Completions, ASharedCqOutlivesAQpThatLeftEntriesInIt) {
  const auto cq = device.make_cq();
  auto [a, b] = pair({.send_cq = cq.get()});
  auto [c, d] = pair({.send_cq = cq.get()});
  c.move_to(IBV_QPS_ERR);
  for (int i = 0; i < 10; ++i) c.post(sending(source.sge()));
  c.destroy();
  a.post(writing(source.sge(), target.remote()).id(1));
  // Hardware's libraries drop the dead QP's entries, and Soft-RoCE keeps them.
  ibv_wc done = a.sent();
  while (done.status == IBV_WC_WR_FLUSH_ERR) done = a.sent();
  EXPECT_EQ(done.wr_id, 1);
}

TEST_F(Notification, ArmingIsOneShotAndForNewCompletions) {
  deliver();
  EXPECT_TRUE(is_silent());
  arm();
  EXPECT_TRUE(is_silent());
  deliver();
  EXPECT_TRUE(fires());
  deliver();
  EXPECT_TRUE(is_silent());
}

TEST_F(Notification, SolicitedOnlyFiresForSolicitedMessagesAndErrors) {
  arm(true);
  deliver();
  EXPECT_TRUE(is_silent());
  deliver(IBV_SEND_SOLICITED);
  EXPECT_TRUE(fires());
  arm(true);
  qps.b.receive(target.sge());
  qps.b.move_to(IBV_QPS_ERR);
  EXPECT_TRUE(fires());
}

TEST_F(Notification, ArmingForSolicitedDoesNotNarrowAnEarlierArming) {
  arm();
  arm(true);
  deliver();
  EXPECT_TRUE(fires());
}

TEST_F(Notification, NonBlockingDescriptorsGiveEagain) {
  must(fcntl(channel->fd, F_SETFL, O_NONBLOCK), "fcntl");
  must(fcntl(device.context->async_fd, F_SETFL, O_NONBLOCK), "fcntl");
  EXPECT_EQ(get_event(), EAGAIN);
  ibv_async_event event{};
  EXPECT_EQ(ibv_get_async_event(device.context.get(), &event), -1);
  EXPECT_EQ(errno, EAGAIN);
  arm();
  deliver();
  EXPECT_TRUE(fires());
  EXPECT_EQ(get_event(), EAGAIN);
}

TEST_F(Notification, EdgeTriggeredEpollSeesEveryEvent) {
  const int poller = epoll_create1(EPOLL_CLOEXEC);
  epoll_event watch{.events = EPOLLIN | EPOLLET};
  must(epoll_ctl(poller, EPOLL_CTL_ADD, channel->fd, &watch), "epoll_ctl");
  for (int i = 0; i < 100; ++i) {
    arm();
    qps.b.receive(target.sge());
    qps.a.post(sending(source.sge(0, 8)));
    ASSERT_EQ(epoll_wait(poller, &watch, 1, kPatience.count()), 1);
    ASSERT_TRUE(fires());
    ibv_wc done{};
    ASSERT_EQ(ibv_poll_cq(cq.get(), 1, &done), 1) << "the completion comes before its event";
  }
  close(poller);
}

// The alarm goes to the process, so this also shows that no thread of the device takes it.
TEST_F(Notification, ASignalInterruptsBothWaits) {
  deliver();
  struct sigaction action {};
  action.sa_handler = [](int) {};
  must(sigaction(SIGALRM, &action, nullptr), "sigaction");
  ualarm(20'000, 20'000);
  EXPECT_EQ(get_event(), EINTR);
  ibv_async_event event{};
  EXPECT_EQ(ibv_get_async_event(device.context.get(), &event), -1);
  EXPECT_EQ(errno, EINTR);
  ualarm(0, 0);
}

TEST_F(Notification, ASignalThatTheProgramBlocksStaysPending) {
  deliver();
  sigset_t signals{};
  sigaddset(&signals, SIGUSR1);
  must(pthread_sigmask(SIG_BLOCK, &signals, nullptr), "pthread_sigmask");
  kill(getpid(), SIGUSR1);
  EXPECT_TRUE(is_silent());
  const timespec at_once{};
  EXPECT_EQ(sigtimedwait(&signals, nullptr, &at_once), SIGUSR1);
}

TEST_F(Notification, AWaitingThreadCanBeCancelled) {
  using Body = void* (*)(void*);
  const Body wait_for_completion = [](void* waited) -> void* {
    ibv_cq* which = nullptr;
    ibv_get_cq_event(static_cast<ibv_cq*>(waited)->channel, &which, &waited);
    return nullptr;
  };
  const Body wait_for_event = [](void* waited) -> void* {
    static ibv_async_event event{};
    ibv_get_async_event(static_cast<ibv_cq*>(waited)->context, &event);
    return nullptr;
  };
  if (kSanitized) GTEST_SKIP() << "sanitizers lose track of a cancelled thread";
  for (const Body body : {wait_for_completion, wait_for_event}) {
    pthread_t thread{};
    must(pthread_create(&thread, nullptr, body, cq.get()), "pthread_create");
    EXPECT_TRUE(is_silent());
    pthread_cancel(thread);
    void* result = nullptr;
    pthread_join(thread, &result);
    EXPECT_EQ(result, PTHREAD_CANCELED);
  }
  arm();
  deliver();
  EXPECT_TRUE(fires());
}

TEST_F(Notification, DestroyingACqWaitsForItsEventsToBeAcknowledged) {
  arm();
  deliver();
  ASSERT_EQ(get_event(), 0);
  qps.b.destroy();
  std::atomic<bool> destroyed = false;
  ibv_cq* doomed = cq.release();
  const std::jthread destroyer([&] { destroyed = ibv_destroy_cq(doomed) == 0; });
  std::this_thread::sleep_for(kQuietSpell);
  ASSERT_FALSE(destroyed);
  ibv_ack_cq_events(doomed, 1);
  EXPECT_TRUE(eventually([&] { return destroyed.load(); }));
}

TEST_F(Notification, DestroyingAQpWaitsForItsEventsToBeAcknowledged) {
  ASSERT_EQ(qps.a.try_modify({{.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1},
                              IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY}),
            0);
  ibv_async_event event{};
  ASSERT_TRUE(is_readable(device.context->async_fd, kPatience));
  ASSERT_EQ(ibv_get_async_event(device.context.get(), &event), 0);
  std::atomic<bool> destroyed = false;
  const std::jthread destroyer([&] {
    qps.a.destroy();
    destroyed = true;
  });
  std::this_thread::sleep_for(kQuietSpell);
  ASSERT_FALSE(destroyed);
  ibv_ack_async_event(&event);
}

TEST_F(Notification, UnreadEventsEndWithTheirObjects) {
  arm();
  qps.b.receive(target.sge());
  EXPECT_EQ(qps.a.run(writing(source.sge(), target.remote(1))), IBV_WC_REM_ACCESS_ERR);
  ASSERT_TRUE(is_readable(channel->fd, kPatience));
  qps.b.destroy();
  cq.reset();
  EXPECT_TRUE(is_silent());
  EXPECT_TRUE(device.has_no_event());
}

// fio does this.
TEST_F(WeftNotification, AcknowledgingTooManyEventsIsTolerated) {
  arm();
  deliver();
  EXPECT_TRUE(fires());
  ibv_ack_cq_events(cq.get(), 5);
  qps.b.destroy();
  EXPECT_EQ(ibv_destroy_cq(cq.release()), 0);
}

}  // namespace
}  // namespace weft::test

#include <array>
#include <atomic>
#include <thread>

#include "verbs/harness/fixtures.h"

namespace weft::test {
namespace {

using Threads = OneProcess;

constexpr std::size_t kThreads = 4;

void in_parallel(const std::function<void(std::size_t)>& body) {
  std::array<std::jthread, kThreads> threads;
  for (std::size_t index = 0; index < kThreads; ++index) threads[index] = std::jthread(body, index);
}

TEST_F(Threads, ShareOneQpAndItsQueues) {
  constexpr std::uint64_t kEach = 1000;
  const Pair qps = pair();
  std::vector<std::atomic<int>> sends_seen(kThreads * kEach);
  std::vector<std::atomic<int>> messages_seen(kThreads * kEach);
  in_parallel([&](std::size_t index) {
    for (std::uint64_t id = index * kEach; id < (index + 1) * kEach; ++id) {
      qps.b.receive(target.sge(id * 8, 8), id);
      qps.a.post(sending({reinterpret_cast<std::uintptr_t>(&id), 8, 0}).with(IBV_SEND_INLINE).id(id));
      ++sends_seen.at(qps.a.sent().wr_id);
      ++messages_seen.at(target.word(qps.b.received().wr_id * 8));
    }
  });
  for (std::size_t id = 0; id < sends_seen.size(); ++id)
    ASSERT_TRUE(sends_seen[id] == 1 && messages_seen[id] == 1) << id;
}

TEST_F(Threads, BatchesOnOneQpDoNotInterleave) {
  const Pair qps = pair({.depth = 1024, .send_ops = IBV_QP_EX_WITH_RDMA_WRITE});
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(qps.a.get());
  in_parallel([&](std::size_t index) {
    for (int batch = 0; batch < 50; ++batch) {
      ibv_wr_start(qp);
      for (int i = 0; i < 4; ++i) {
        qp->wr_id = index;
        qp->wr_flags = IBV_SEND_SIGNALED;
        ibv_wr_rdma_write(qp, target.mr->rkey, target.remote().address);
        ibv_wr_set_sge(qp, source.mr->lkey, source.remote().address, 8);
        std::this_thread::yield();
      }
      EXPECT_EQ(ibv_wr_complete(qp), 0);
    }
  });
  for (std::size_t batch = 0; batch < kThreads * 50; ++batch) {
    const std::uint64_t author = qps.a.sent().wr_id;
    for (int i = 1; i < 4; ++i) ASSERT_EQ(qps.a.sent().wr_id, author);
  }
}

TEST_F(Threads, MakeUseAndDestroyObjectsAtOnce) {
  in_parallel([&](std::size_t index) {
    for (unsigned round = 0; round < 40; ++round) {
      const Device opened;
      const Device& used = index % 2 == 0 ? device : opened;
      const Buffer buffer(used, 512 * kKiB);
      const Pair qps = connected_pair(used, {}, {});
      buffer.fill(round);
      qps.b.receive(buffer.sge(256 * kKiB));
      qps.a.complete(sending(buffer.sge(0, 256 * kKiB)));
      (void)qps.b.received();
      EXPECT_TRUE(holds_pattern(buffer.view(256 * kKiB), round));
    }
  });
}

TEST_F(Threads, FailAndResizeUnderAPoster) {
  for (int round = 0; round < 30; ++round) {
    const Pair qps = pair();
    std::atomic<std::uint64_t> completed = 0;
    const std::jthread poster([&] {
      for (int flushed = 0; flushed < 10; ++completed) {
        qps.a.post(writing(source.sge(), target.remote()).id(completed));
        const ibv_wc done = qps.a.sent();
        EXPECT_EQ(done.wr_id, completed);
        flushed += done.status == IBV_WC_WR_FLUSH_ERR;
      }
    });
    for (int size = 10; completed < 20; ++size) EXPECT_EQ(ibv_resize_cq(qps.a.send_cq(), 10 + size % 100), 0);
    qps.a.move_to(IBV_QPS_ERR);
  }
}

TEST_F(Threads, OneSleepsOnTheChannelWhileAnotherPolls) {
  const auto channel = own(ibv_create_comp_channel(device.context.get()));
  const auto cq = device.make_cq(16, channel.get());
  const Pair qps = pair({}, {.recv_cq = cq.get()});
  const std::jthread sleeper([&] {
    for (int i = 0; i < 500; ++i) {
      must(ibv_req_notify_cq(cq.get(), 0), "ibv_req_notify_cq");
      qps.b.receive(target.sge());
      ibv_cq* which = nullptr;
      void* context = nullptr;
      must(ibv_get_cq_event(channel.get(), &which, &context), "ibv_get_cq_event");
      ibv_ack_cq_events(which, 1);
      EXPECT_EQ(qps.b.received().status, IBV_WC_SUCCESS);
    }
  });
  for (int i = 0; i < 500; ++i) qps.a.complete(sending(source.sge(0, 8)));
}

}  // namespace
}  // namespace weft::test

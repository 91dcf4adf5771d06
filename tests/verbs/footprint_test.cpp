#include <array>
#include <atomic>
#include <deque>
#include <thread>

#include "verbs/harness/fixtures.h"

namespace {
std::atomic<long> allocation_count = 0;
}

// The program's malloc is also Weft's. A sanitizer needs the name for itself.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
extern "C" void* __libc_malloc(std::size_t size);
extern "C" [[gnu::visibility("default")]] void* malloc(std::size_t size) noexcept {
  ++allocation_count;
  return __libc_malloc(size);
}
#endif

namespace weft::test {
namespace {

class WeftFootprint : public SeveralProcesses {
 protected:
  void SetUp() override {
    if (kSanitized) GTEST_SKIP() << "a sanitizer's own memory would be counted";
  }
};

TEST_F(WeftFootprint, AnIdleDeviceTakesNoTimeAndLittleMemory) {
  Peer peer(passive_side(kPage));
  const std::size_t before = status_bytes("VmRSS");
  const Side side(peer, kPage);
  side.qp.complete(writing(side.buffer.sge(), side.remote));
  EXPECT_LT(status_bytes("VmRSS") - before, 8 * kMiB);
  std::this_thread::sleep_for(500ms);
  const auto used = cpu_time();
  std::this_thread::sleep_for(2s);
  EXPECT_LT((cpu_time() - used) / 1us, 2000) << "0.1% of a core";
  peer.meet();
}

TEST_F(WeftFootprint, NoMessageAllocates) {
  const long at_start = allocation_count;
  ibv_free_device_list(ibv_get_device_list(nullptr));
  ASSERT_GT(allocation_count, at_start) << "the count does not see into Weft";

  const Device device;
  const Buffer from(device, kMiB);
  const Buffer to(device, kMiB);
  const Pair qps = connected_pair(device, {}, {});
  std::vector works{adding(from.sge(0, 8), to.remote(), 1), sending(from.sge(0, 8)).with(IBV_SEND_INLINE)};
  for (const std::size_t size : {std::size_t{8}, kPage, 300 * kKiB}) {
    works.insert(works.end(), {sending(from.sge(0, size)), writing(from.sge(0, size), to.remote()),
                               reading(to.sge(0, size), from.remote())});
  }
  ibv_sge into = to.sge();
  ibv_recv_wr receive{0, nullptr, &into, 1};
  const auto run_rounds = [&] {
    for (int round = 0; round < 300; ++round) {
      ibv_recv_wr* refused = nullptr;
      for (int i = 0; i < 4; ++i) must(ibv_post_recv(qps.b.get(), &receive, &refused), "ibv_post_recv");
      for (const Work& work : works) qps.a.post(work);
      for (std::size_t i = 0; i < works.size(); ++i) must(qps.a.sent().status, "a request");
      for (int i = 0; i < 4; ++i) must(qps.b.received().status, "a receive");
    }
  };
  run_rounds();
  const long warm = allocation_count;
  run_rounds();
  // A queue may still reach a new high-water mark; 3,300 messages passed.
  EXPECT_LT(allocation_count - warm, 10);
}

TEST_F(WeftFootprint, TenThousandConnectionsLeaveNothingBehind) {
  const auto cycle = [](const Line& line) {
    const Device device;
    std::size_t resident = 0;
    std::size_t descriptors = 0;
    constexpr std::size_t kAtOnce = 20;
    for (int round = 0; round < 500; ++round) {
      const Buffer buffer(device, kPage);
      std::deque<Qp> qps;
      std::array<Address, kAtOnce> addresses;
      for (Address& address : addresses) address = qps.emplace_back(device, QpOptions{.depth = 4}).address();
      addresses = line.swap(addresses);
      for (std::size_t i = 0; i < kAtOnce; ++i) qps[i].connect(addresses[i]);
      const Work write = writing(buffer.sge(0, 8), line.swap(buffer.remote(8)));
      for (const Qp& qp : qps) qp.post(write);
      for (const Qp& qp : qps) ASSERT_EQ(qp.sent().status, IBV_WC_SUCCESS);
      line.meet();
      if (round != 50) continue;
      resident = status_bytes("RssAnon");
      descriptors = open_descriptors();
    }
    EXPECT_LE(status_bytes("RssAnon"), resident + 512 * kKiB);
    // Spray opens each of its 33 source sockets when it first needs it. A leak in each round would show as
    // 450.
    EXPECT_LE(open_descriptors(), descriptors + (on_transport("spray") ? 33 : 0));
  };
  const Peer peer(cycle);
  cycle(peer);
}

TEST_F(WeftFootprint, OpeningAndClosingTheDeviceLeavesNothingBehind) {
  const auto use_once = [] {
    const Device device;
    connected_pair(device, {}, {}).a.complete({IBV_WR_RDMA_WRITE, {}});
  };
  use_once();
  const std::size_t descriptors = open_descriptors();
  const std::size_t resident = status_bytes("VmRSS");
  for (int i = 0; i < 200; ++i) use_once();
  EXPECT_LE(open_descriptors(), descriptors);
  EXPECT_LE(status_bytes("VmRSS"), resident + 2 * kMiB);
}

// 20,000 is more than one port can number.
TEST_F(WeftFootprint, ManyQpsShareAFewDescriptors) {
  const auto connect_many = [](const Line& line) {
    const Device device;
    const auto cq = device.make_cq();
    std::deque<Qp> qps;
    std::array<Address, 1000> addresses;
    for (int batch = 0; batch < 20; ++batch) {
      for (Address& address : addresses)
        address = qps.emplace_back(device,
                                   QpOptions{.depth = 1, .sges = 1, .send_cq = cq.get(), .recv_cq = cq.get()})
                      .address();
      addresses = line.swap(addresses);
      for (std::size_t i = 0; i < addresses.size(); ++i)
        qps[batch * addresses.size() + i].connect(addresses[i]);
    }
    line.meet();
    for (std::size_t i = 0; i < qps.size(); ++i) {
      qps[i].post({IBV_WR_RDMA_WRITE, {}});
      for (int done = 0; i % 500 == 499 && done < 500; ++done)
        ASSERT_EQ(next_completion(cq.get()).status, IBV_WC_SUCCESS);
    }
    EXPECT_LT(open_descriptors(), 64);
    line.meet();
  };
  const Peer peer(connect_many);
  connect_many(peer);
}

// Every pair passes more bytes in small messages than a ring holds, and a long one.
TEST_F(WeftFootprint, SixtyFourProcessesAllConnectedTakeUnderSixteenMiBEach) {
  constexpr std::size_t kRanks = 64;
  constexpr int kBurst = 40;
  using Row = std::array<Address, kRanks>;
  const auto rank = [](const Line& line) {
    const Device device;
    const Buffer buffer(device, 128 * kKiB);
    const auto cq = device.make_cq(4096);
    std::deque<Qp> qps;
    Row row;
    for (Address& address : row)
      address =
          qps.emplace_back(
                 device, QpOptions{.depth = kBurst + 1, .sges = 1, .send_cq = cq.get(), .recv_cq = cq.get()})
              .address();
    row = line.swap(row);
    for (std::size_t i = 0; i < kRanks; ++i) {
      qps[i].connect(row[i]);
      for (int message = 0; message <= kBurst; ++message) qps[i].receive(buffer.sge());
    }
    line.meet();
    line.meet();
    for (const Qp& qp : qps) {
      for (int message = 0; message < kBurst; ++message)
        qp.post(sending(buffer.sge(0, 2 * kKiB)).unsignaled());
      qp.post(sending(buffer.sge()));
    }
    for (std::size_t i = 0; i < kRanks * (kBurst + 2); ++i)
      ASSERT_EQ(next_completion(cq.get(), 2 * kPatience).status, IBV_WC_SUCCESS);
    // A ring counts at both its ends. The code, which all processes share, does not count.
    EXPECT_LT(status_bytes("RssAnon") + status_bytes("RssShmem"), 16 * kMiB);
    line.meet();
    line.meet();
  };
  std::deque<Peer> ranks;
  std::vector<Row> table;
  table.reserve(kRanks);
  for (std::size_t i = 0; i < kRanks; ++i) ranks.emplace_back(rank);
  for (const Peer& each : ranks) table.push_back(each.hear<Row>());
  for (std::size_t i = 0; i < kRanks; ++i) {
    Row column;
    for (std::size_t j = 0; j < kRanks; ++j) column[j] = table[j][i];
    ranks[i].tell(column);
  }
  for (int step = 0; step < 4; ++step) {
    for (const Peer& each : ranks) each.meet();
  }
}

}  // namespace
}  // namespace weft::test

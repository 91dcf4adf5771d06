#include <gmock/gmock.h>

#include <cstring>
#include <fstream>
#include <list>

#include "trust/failing_malloc.h"
#include "trust/ways.h"
#include "verbs/harness/fixtures.h"
#include "verbs/harness/initiator.h"
#include "verbs/harness/limits.h"
#include "verbs/harness/socket.h"

namespace weft::test {
namespace {

using testing::HasSubstr;

constexpr std::size_t kSize = 64 * kKiB;

// Opens the device, connects it to itself and moves checked bytes. What it has opened stays for the next try.
class Job {
 public:
  Job() { memory_.fill(1); }

  // Empty on success. Anything but a clean error fails the case.
  std::string attempt() {
    try {
      if (!device_) device_.emplace();
      if (!region_) region_ = device_->register_memory(memory_.data(), memory_.size());
      std::fill_n(memory_.data() + kSize, kSize, 0);
      const Pair pair = connected_pair(*device_, {}, {});
      pair.b.receive(half(1));
      pair.a.complete(sending(half(0)));
      EXPECT_EQ(pair.b.received().status, IBV_WC_SUCCESS);
      EXPECT_TRUE(holds_pattern(memory_.view(kSize), 1));
      pair.a.complete(reading(half(1), remote_of(region_)));
      return "";
    } catch (const std::runtime_error& error) {
      EXPECT_THAT(error.what(), testing::Not(HasSubstr("no completion came")));
      return error.what();
    }
  }
  // A connection that began in the shortage may still fail one more request.
  void expect_recovery() {
    attempt();
    EXPECT_EQ(attempt(), "");
  }

 private:
  [[nodiscard]] ibv_sge half(int which) const {
    return {sge_of(region_).addr + which * kSize, kSize, region_->lkey};
  }

  Pages memory_{2 * kSize};
  std::optional<Device> device_;
  Owned<ibv_mr> region_;
};

class Scarcity : public SeveralProcesses, public testing::WithParamInterface<Way> {
 protected:
  Scarcity() { GetParam().choose(); }
  ~Scarcity() override { EXPECT_EQ(open_descriptors(), descriptors_); }

  const ErrorOutput errors;

 private:
  const std::size_t descriptors_ = open_descriptors();
};

TEST_P(Scarcity, OfDescriptorsAtAnyStepIsAnErrorThatPasses) {
  std::size_t left = 0;
  for (bool enough = false; !enough && !HasFailure(); ++left) {
    SCOPED_TRACE(left);
    Job job;
    {
      const FewDescriptors few(left);
      const std::string error = job.attempt();
      enough = error.empty();
      if (!enough) {
        EXPECT_THAT(error, testing::ContainsRegex("Too many open files|retr"));
      }
    }
    job.expect_recovery();
  }
  EXPECT_GT(left, 5);
}

TEST_P(Scarcity, OfMemoryAtAnyAllocationIsAnErrorThatPasses) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer has its own malloc";
  // OpenSSL starts only once in a process; the next case starves its start.
  ASSERT_EQ(Job().attempt(), "");
  for (const bool lasts : {false, true}) {
    int errors_seen = 0;
    bool reached = true;
    const std::uint64_t density = lasts ? 1024 : 32768;
    // Past the first hundreds, nearly all are OpenSSL's.
    for (std::uint64_t first = 0; reached && !HasFailure(); first += 1 + first * first / density) {
      SCOPED_TRACE(std::to_string(first) + (lasts ? " and all later ones" : " alone"));
      Job job;
      {
        const FailingMalloc failing(first, lasts ? UINT64_MAX : first);
        errors_seen += job.attempt().empty() ? 0 : 1;
        reached = FailingMalloc::has_failed();
      }
      job.expect_recovery();
    }
    EXPECT_GT(errors_seen, 2);
  }
}

TEST_P(Scarcity, OfAddressSpaceIsAnErrorThatPasses) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer cannot work under this limit";
  // Most steps need their room just after the thread's stack of 8 MiB.
  std::size_t room = 0;
  for (bool enough = false; !enough && !HasFailure(); room += room < 12 * kMiB ? 512 * kKiB : room / 2) {
    SCOPED_TRACE(room);
    const Peer fresh([&](const Line& line) {
      Job job;
      {
        const Limit limit(RLIMIT_AS, status_bytes("VmSize") + room);
        line.tell(job.attempt().empty());
      }
      job.expect_recovery();
    });
    enough = fresh.hear<bool>();
  }
  EXPECT_GT(room, kMiB);
}

TEST_P(Scarcity, OfDescriptorsAtTheTargetFailsNewCallersAlone) {
  if (on_transport("spray")) GTEST_SKIP() << "a Spray peer takes no descriptor";
  Initiator old_peer;
  Initiator new_peer;
  const Device device;
  const Buffer target(device, kSize);
  old_peer.connect(device);
  ASSERT_EQ(old_peer.write_pattern(target.remote(), kSize, 1), IBV_WC_SUCCESS);
  new_peer.connect(device);
  {
    const FewDescriptors none(0);
    EXPECT_EQ(new_peer.write_pattern(target.remote(), kSize, 2), IBV_WC_RETRY_EXC_ERR);
    EXPECT_EQ(old_peer.read_pattern(target.remote(), kSize, 1), IBV_WC_SUCCESS);
  }
  EXPECT_THAT(errors.text(), HasSubstr("ulimit -n"));
  new_peer.connect(device);
  EXPECT_EQ(new_peer.write_pattern(target.remote(), kSize, 2), IBV_WC_SUCCESS);
  old_peer.disconnect();
  new_peer.disconnect();
}

// The connection has to copy what it still borrows from the QP, which takes a descriptor.
TEST_P(Scarcity, OfDescriptorsLetsABusyQpGoWithoutHarmToTheOthers) {
  Peer target([](const Line& line) {
    const Side first(line, 32 * kMiB);
    passive_side(kPage)(line);
  });
  Side busy(target, 32 * kMiB);
  const Side other(target, kPage);
  busy.qp.complete(writing(busy.buffer.sge(0, 8), busy.remote));
  target.stop();
  busy.qp.post(writing(busy.buffer.sge(), busy.remote));
  other.qp.post(writing(other.buffer.sge(), other.remote));
  EXPECT_TRUE(stays_empty(other.qp.recv_cq()));
  {
    const FewDescriptors none(0);
    busy.qp.destroy();
  }
  target.resume();
  EXPECT_EQ(other.qp.sent().status, IBV_WC_SUCCESS);
  target.meet();
}

TEST_P(Scarcity, OfPortsToListenOnIsAnErrorThatPasses) {
  if (!has_private_network()) GTEST_SKIP() << "this user may not make network namespaces here";
  setenv("WEFT_PORTS", "23552-23554", 1);
  std::list<Socket> others(2);
  others.front().listen_on(23553);
  others.back().listen_on(23554);
  Job job;
  EXPECT_THAT(job.attempt(), HasSubstr(std::strerror(ENOMEM)));
  expect_one_line(errors.text(), "--ports");
  others.pop_back();
  EXPECT_EQ(job.attempt(), "");
}

INSTANTIATE_TEST_SUITE_P(Each, Scarcity, testing::Values(kShm, kEncryptedTcp, kSpray),
                         [](const auto& way) { return way.param.name; });

TEST(OutgoingPorts, RunningOutIsAnErrorThatPasses) {
  if (!has_private_network()) GTEST_SKIP() << "this user may not make network namespaces here";
  const auto allow = [](const char* range) {
    return static_cast<bool>(std::ofstream("/proc/sys/net/ipv4/ip_local_port_range") << range << std::flush);
  };
  if (!allow("40000 40001")) GTEST_SKIP() << "/proc/sys is read-only here";
  std::list<Socket> others(2);
  others.front().listen_on(40000);
  others.back().listen_on(40001);
  const ErrorOutput errors;
  Job job;
  EXPECT_THAT(job.attempt(), HasSubstr("retr"));
  expect_one_line(errors.text(), "ip_local_port_range");
  others.pop_back();
  EXPECT_EQ(job.attempt(), "");
}

}  // namespace
}  // namespace weft::test

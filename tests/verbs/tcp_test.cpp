#include <array>
#include <thread>

#include "support/namespaces.h"
#include "verbs/harness/fixtures.h"
#include "verbs/harness/socket.h"

namespace weft::test {
namespace {

using TcpPort = OneProcess;
using TcpSettings = SeveralProcesses;

class TcpHosts : public testing::Test {
 protected:
  void SetUp() override {
    WEFT_SKIP_WITHOUT_NAMESPACES();
    if (kSanitized) GTEST_SKIP() << "a sanitizer may run a thread of its own, and then setns is refused";
    hosts = std::make_unique<process::TwoHosts>();
  }
  [[nodiscard]] std::function<void(const Line&)> on(int host,
                                                    const std::function<void(const Line&)>& body) const {
    return [=, this](const Line& line) {
      hosts->enter(host);
      setenv("WEFT_INTERFACE", process::TwoHosts::kInterface, 1);
      body(line);
    };
  }
  void filter_input(int host, const std::string& rule) const {
    hosts->administer(host,
                      "nft 'add table inet t; add chain inet t c { type filter hook input priority 0; }; add "
                      "rule inet t c " +
                          rule + "'");
  }

  std::unique_ptr<process::TwoHosts> hosts;
};

void expect_round_trips(const Side& side, unsigned rounds) {
  const std::size_t half = side.buffer.size() / 2;
  for (unsigned seed = 0; seed < rounds; ++seed) {
    side.buffer.fill(seed);
    side.qp.post(writing(side.buffer.sge(0, half), side.remote).unsignaled());
    side.qp.complete(reading(side.buffer.sge(half), side.remote));
    ASSERT_TRUE(holds_pattern(side.buffer.view(half), seed));
  }
}

TEST_F(TcpPort, GarbageClosesThatConnectionOnly) {
  using namespace std::string_literals;
  auto [a, b] = pair();
  a.complete(writing(source.sge(0, 8), target.remote()));
  const ErrorOutput errors;
  for (const std::string& opening : {""s, "GET / HTTP/1.1\r\n\r\n"s, "WEFT\1\0\0\0"s, "WEFT\xff\xff\0\0"s}) {
    const Socket caller;
    caller.dial(port_of(b));
    caller.say(opening + std::string(source.view()));
    EXPECT_TRUE(caller.is_hung_up_on());
    EXPECT_EQ(a.run(writing(source.sge(0, 8), target.remote())), IBV_WC_SUCCESS);
  }
  EXPECT_TRUE(arrived(8));
  EXPECT_EQ(errors.text(), "");
}

TEST_F(TcpPort, AnotherWireVersionOrProgramIsNamedInOneLine) {
  using namespace std::string_view_literals;
  for (const auto& [greeting, cause] :
       {std::pair{"WEFT\x63\0\0\0"sv, "wire version 99"}, std::pair{"SSH-2.0-OpenSSH\r\n"sv, "not Weft"}}) {
    const Socket listener;
    const Qp qp(device, {.timeout = 26});
    const ErrorOutput errors;
    qp.connect({device.address().gid, device.address().lid, listener.pose_as_device()});
    qp.post(sending(source.sge()));
    const Socket call = listener.answer();
    call.say(greeting);
    EXPECT_EQ(qp.sent().status, IBV_WC_RETRY_EXC_ERR);
    expect_one_line(errors.text(), cause);
  }
}

// The host falls silent before the first byte, and in mid-stream.
TEST_F(TcpHosts, ASilentHostFailsTheSendAfterTenSeconds) {
  const auto wait_out = [this](bool warm) {
    return [=, this](const Line& line) {
      Peer target(on(1, passive_side(kPage)));
      const Peer sender(on(0, [&](const Line&) {
        const Side side(target, kPage);
        if (warm) side.qp.complete(writing(side.buffer.sge(), side.remote));
        line.meet();
        line.meet();
        const ErrorOutput errors;
        const auto start = std::chrono::steady_clock::now();
        EXPECT_EQ(side.qp.run(sending(side.buffer.sge())), IBV_WC_RETRY_EXC_ERR);
        EXPECT_GE(std::chrono::steady_clock::now() - start, 9s);
        expect_one_line(errors.text(), "10.77.0.2");
        target.meet();
      }));
    };
  };
  const Peer warm(wait_out(true));
  warm.meet();
  for (const int host : {0, 1}) filter_input(host, "drop");
  const Peer cold(wait_out(false));
  cold.meet();
  warm.meet();
  cold.meet();
}

TEST_F(TcpHosts, TwoClientsKeepTheirDataUnderLossAndTheServerThenRests) {
  filter_input(0, "numgen random mod 100 < 2 drop");
  filter_input(1, "numgen random mod 100 < 2 drop");
  const auto client = on(1, [](const Line& line) {
    const Side side(line, kMiB);
    expect_round_trips(side, 8);
    line.meet();
    line.meet();
  });
  const Peer first(client);
  const Peer second(client);
  const Peer server(on(0, [&](const Line&) {
    const Side one(first, kMiB);
    const Side two(second, kMiB);
    first.meet();
    second.meet();
    const auto used = cpu_time();
    std::this_thread::sleep_for(1s);
    EXPECT_LT(cpu_time() - used, 50ms);
    first.meet();
    second.meet();
  }));
}

TEST_F(TcpSettings, EachCarriesTheSameBytes) {
  for (const auto& setting : {std::pair{"WEFT_TCP_STREAMS", "4"},
                              {"WEFT_IO_THREADS", "3"},
                              {"WEFT_TCP_ZEROCOPY", "on"},
                              {"WEFT_TCP_CONGESTION", "reno"}}) {
    SCOPED_TRACE(setting.first);
    // The settings pile up.
    setenv(setting.first, setting.second, 1);
    Peer([](const Line&) {
      const Peer target([](const Line& line) {
        for (int qp = 0; qp < 5; ++qp) passive_side(4 * kMiB)(line);
      });
      const Device keeps_the_streams_open;
      for (int qp = 0; qp < 5; ++qp) {
        expect_round_trips(Side(target, 4 * kMiB), 3);
        target.meet();
      }
    }).finish();
  }
}

}  // namespace
}  // namespace weft::test

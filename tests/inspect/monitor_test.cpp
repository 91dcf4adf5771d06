#include <sys/socket.h>
#include <sys/un.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "inspect/rig.h"

namespace weft::test {
namespace {

using nlohmann::json;

std::string own_pid() { return std::to_string(getpid()); }

json own_state() {
  return json::parse(weft({"stat", "--json", "--interval=0.01", own_pid()}).out).at("processes").at(0);
}

json qp_in(const json& state, const Qp& qp) {
  for (const json& each : state["qps"]) {
    if (each["number"] == qp.number()) return each;
  }
  return {};
}

// A connection to this test's own process, or to one that it started.
int call_monitor(pid_t pid) {
  std::ifstream table("/proc/net/unix");
  sockaddr_un address{AF_UNIX};
  std::size_t size = 0;
  for (std::string word; size == 0 && table >> word;) {
    if (word.starts_with("@weft-monitor/") &&
        word.find("/" + std::to_string(pid) + "/", 14) != std::string::npos)
      size = word.copy(&address.sun_path[1], sizeof(address.sun_path) - 1, 1);
  }
  const int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  must(connect(line, reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + size),
       "connect");
  return line;
}

TEST(Stat, CountsTrafficAndErrors) {
  const Rig rig("WEFT_MONITOR", "on", {.rnr_retry = 2});
  rig.b.receive(rig.target.sge());
  rig.a.complete(sending(rig.source.sge(0, 1000)));
  rig.a.complete(rig.write(24));
  const std::string transport = std::getenv("WEFT_TRANSPORT");
  json state = own_state();
  EXPECT_EQ(state["program"], "inspect_test");
  // Shared memory adds a permit for the write.
  EXPECT_THAT(state["bytes_sent"][transport].get<int>(), AllOf(testing::Ge(1024), testing::Lt(1124)));
  EXPECT_EQ(state["registered_bytes"], 2 * Rig::kSize);
  EXPECT_EQ(state["connections"][0]["transport"], transport);
  EXPECT_GE(state["connections"][0]["paths"], 1);
  EXPECT_EQ(qp_in(state, rig.a)["requests_completed"], 2);
  EXPECT_EQ(qp_in(state, rig.a)["peer_qp"], rig.b.number());
  EXPECT_EQ(qp_in(state, rig.b)["receives_completed"], 1);

  EXPECT_EQ(rig.a.run(sending(rig.source.sge())), IBV_WC_RNR_RETRY_EXC_ERR);
  state = own_state();
  EXPECT_EQ(state["retries"]["rnr"], 3);
  EXPECT_EQ(state["errors"], json({{"RNR_RETRY_EXC_ERR", 1}}));
  EXPECT_EQ(state["qp_states"]["ERR"], 1);
  EXPECT_EQ(qp_in(state, rig.a)["error"], "RNR_RETRY_EXC_ERR");
}

TEST(StatOnce, TopShowsRatesOfAProcessAtWork) {
  const Rig rig("WEFT_MONITOR", "on");
  const process::Child top({.argv = {WEFT_PROGRAM, "top", "--json", "--interval=0.02", own_pid()}});
  EXPECT_TRUE(eventually([&] {
    rig.a.complete(rig.write(Rig::kSize));
    const std::string out = top.out();
    if (!out.ends_with('\n')) return false;
    const json state = json::parse(out.substr(out.rfind("{\"processes\"")))["processes"][0];
    return state["send_gbps"] > 0 && qp_in(state, rig.a)["requests_per_second"] > 0 &&
           qp_in(state, rig.b)["requests_per_second"] == 0;
  }));
  EXPECT_THAT(weft({"top", "-n", "1", "--interval=0.01", own_pid()}).out,
              AllOf(HasSubstr("inspect_test  weft0 active"), HasSubstr("RC    RTS")));
}

TEST(StatOnce, PrometheusTextDeclaresEachMetricBeforeItsSamples) {
  const Rig rig("WEFT_MONITOR", "on");
  rig.b.receive(rig.target.sge());
  rig.a.complete(sending(rig.source.sge(0, 100)));
  const std::string text = weft({"stat", "--prometheus", own_pid()}).out;
  EXPECT_THAT(text, HasSubstr("weft_sent_bytes_total{pid=\"" + own_pid() +
                              "\",program=\"inspect_test\",transport=\"shm\"} 100\n"));
  std::istringstream lines(text);
  std::string metric;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("# TYPE ")) metric = line.substr(7, line.rfind(' ') - 7);
    if (line.starts_with('#')) continue;
    EXPECT_THAT(line, testing::MatchesRegex(metric + R"(\{([a-z]+="[^"]*",?)+\} [0-9.e+-]+)"));
  }
}

TEST(StatOnce, CanBeTurnedOff) {
  const Rig rig("WEFT_MONITOR", "off");
  const process::Outcome outcome = weft({"stat", own_pid()});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("process " + own_pid() + " is not one of yours"));
}

TEST(StatOnce, AnswersOnlyItsOwnUser) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root, to be two users";
  Peer other([](const Line& line) {
    line.tell(become_user(kNobody));
    passive_side(kPage)(line);
  });
  if (!other.hear<bool>()) {
    other.kill();
    GTEST_SKIP() << "there is no second user";
  }
  const Side side(other, kPage);
  EXPECT_EQ(weft({"stat", std::to_string(other.pid())}).status, 1);
  const int line = call_monitor(other.pid());
  send(line, "stat\n", 5, MSG_NOSIGNAL);
  char first = 0;
  EXPECT_LE(recv(line, &first, 1, 0), 0);
  close(line);
  other.meet();
}

TEST(StatOnce, SilentAndGarbledCallersHoldNothingUp) {
  const Rig rig("WEFT_MONITOR", "on");
  std::vector<int> lines(40);
  for (int& line : lines) line = call_monitor(getpid());
  send(lines.back(), "fault \xff=\n", 9, MSG_NOSIGNAL);
  std::string answer(12, '\0');
  recv(lines.back(), answer.data(), answer.size(), MSG_WAITALL);
  EXPECT_EQ(answer, R"({"refusal":")");
  EXPECT_EQ(own_state()["qp_count"], 2);
  for (const int line : lines) close(line);
}

}  // namespace
}  // namespace weft::test

// Packaged programs that run as a server and a client, unmodified, over each route.
#include "programs/lab.h"

namespace weft::test {
namespace {

constexpr std::uint64_t kKiB = 1 << 10;
constexpr std::uint64_t kMiB = 1 << 20;

struct Pair {
  std::string name;
  Port port;
  std::string server;  // What follows `weft run`.
  std::string client;
  std::uint64_t payload_bytes;
  std::string result;  // Found in the client's output.
  bool from_conda = false;
  bool slow = false;
};

void PrintTo(const Pair& pair, std::ostream* out) { *out << pair.client; }

using Pairs = std::vector<Pair>;

// Most clients are the server's line and its address.
Pair mirrored(const std::string& name, Port port, const std::string& line, std::uint64_t payload_bytes,
              const std::string& result) {
  return {name, port, line, line + " $SERVER", payload_bytes, result};
}

void add_pingpongs(Pairs& pairs) {
  const auto add = [&](const std::string& name, const std::string& line, std::uint64_t size) {
    pairs.push_back(mirrored(name + "_pingpong", tcp_port(18515), line + " -n 50 -s " + std::to_string(size),
                             100 * size, "50 iters in"));
  };
  add("rc", "ibv_rc_pingpong -g 0 -c", 64 * kKiB);
  add("rc_events", "ibv_rc_pingpong -g 0 -c -e", 4 * kKiB);
  add("rc_by_lid", "--link-layer infiniband ibv_rc_pingpong -c", 4 * kKiB);
  add("rc_new_send", "ibv_rc_pingpong -g 0 -c -N", 4 * kKiB);
  add("rc_timestamps", "ibv_rc_pingpong -g 0 -c -t", 4 * kKiB);
  add("rc_on_demand", "ibv_rc_pingpong -g 0 -c -o", 4 * kKiB);
  add("rc_device_memory", "ibv_rc_pingpong -g 0 -c -j", 4 * kKiB);
  add("uc", "ibv_uc_pingpong -g 0 -c", 4 * kKiB);
  add("ud", "ibv_ud_pingpong -g 0 -c", kKiB);
  add("srq", "ibv_srq_pingpong -g 0 -c -q 4", 4 * kKiB);
  // Only its client sends.
  pairs.push_back(mirrored("xsrq_pingpong", tcp_port(18515), "ibv_xsrq_pingpong -g 0 -n 50 -s 4096",
                           50 * 4 * kKiB, "success"));
}

void add_connection_manager_programs(Pairs& pairs) {
  const std::string pings = " -a $SERVER -C 20 -S 4096 -V";
  const Pairs more = {
      {"rping", rdma_port(7174), "rping -s" + pings, "rping -c -v" + pings, 40 * 4 * kKiB, "rdma-ping-19"},
      {"rping_own_qp", rdma_port(7174), "rping -s -q" + pings, "rping -c -v -q" + pings, 40 * 4 * kKiB,
       "rdma-ping-19"},
      {"ucmatose", rdma_port(7471), "ucmatose -c 16", "ucmatose -c 16 -s $SERVER", 2 * 16 * 1000,
       "return status 0"},
      {"ucmatose_migrate", rdma_port(7471), "ucmatose -c 4 -m", "ucmatose -c 4 -m -s $SERVER", 2 * 4 * 1000,
       "return status 0"},
      {"rdma_client", rdma_port(7471), "rdma_server -s $SERVER", "rdma_client -s $SERVER", 32, "end 0"},
      {"udaddy", rdma_port(7174), "udaddy", "udaddy -s $SERVER", 2 * 1000, "return status 0"},
  };
  pairs.insert(pairs.end(), more.begin(), more.end());
}

void add_perftest(Pairs& pairs) {
  const auto add = [&](const std::string& test, const std::string& variant, const std::string& flags,
                       std::uint64_t bytes) {
    const Port port = flags.find("-R") == std::string::npos ? tcp_port(18515) : rdma_port(18515);
    pairs.push_back(mirrored("ib_" + test + variant, port, "ib_" + test + " -F " + flags, bytes, "#bytes"));
  };
  for (const std::string operation : {"send", "write", "read", "atomic"}) {
    const bool atomic = operation == "atomic";
    const std::uint64_t bytes = atomic ? 20 * 8 : 20 * (64 * kKiB);
    const std::string usual = atomic ? "-n 20" : "-n 20 -s 65536";
    for (const std::string& test : {operation + "_bw", operation + "_lat"}) {
      add(test, "", usual, bytes);
      add(test, "_R", usual + " -R", bytes);
      if (atomic) continue;
      add(test, "_a", "-n 5 -a", 5 * (16 * kMiB - 2));
      // perftest times the processor anew for each size, which takes five seconds in all.
      pairs.back().slow = true;
    }
    add(operation + "_bw", "_b", usual + " -b", 2 * bytes);
    add(operation + "_bw", "_q8", usual + " -q 8", 8 * bytes);
  }
  add("send_bw", "_events", "-n 20 -e", 20 * (64 * kKiB));
  add("send_bw", "_srq", "-n 20 --use-srq", 20 * (64 * kKiB));
  add("atomic_bw", "_compare", "-n 20 -A CMP_AND_SWAP", 20 * 8);
  for (const std::string test : {"send_bw", "send_lat"})
    add(test, "_ud", "-n 20 -c UD -s 2048", 20 * (2 * kKiB));
  for (const std::string test : {"send_bw", "write_lat"})
    add(test, "_uc", "-n 20 -c UC -s 65536", 20 * (64 * kKiB));
}

void add_fio(Pairs& pairs) {
  // A forked job would start a session of its own, and so outlive a failed test.
  const std::string common = "fio --thread --name=job --ioengine=rdma --port=8998 --bs=64k --size=4m ";
  const std::string client = common + "--iodepth=8 --rw=write --hostname=$SERVER --verb=";
  // fio asks for no retry when the receiver is not ready, so the server posts a receive for every block.
  const std::string server = common + "--iodepth=64 --rw=read";
  for (const std::string verb : {"write", "read", "send"}) {
    pairs.push_back({"fio_" + verb, rdma_port(8998), server, client + verb, 4 * kMiB, "err= 0"});
  }
}

void add_ucx(Pairs& pairs, const std::string& name, const std::string& program, bool from_conda) {
  const auto add = [&](const std::string& test, const std::string& transports, std::uint64_t size) {
    const std::string line = "--for ucx env UCX_TLS=" + transports + " " + program;
    pairs.push_back({name + "_" + transports.substr(0, 2) + "_" + test, tcp_port(13337), line,
                     line + " $SERVER -w 0 -n 50 -t " + test + " -s " + std::to_string(size), 50 * size,
                     "Final:", from_conda});
  };
  add("tag_bw", "rc_verbs,ud_verbs", kMiB);
  add("tag_lat", "rc_verbs,ud_verbs", 8);
  add("ucp_put_lat", "rc_verbs,ud_verbs", 64);
  add("ucp_get", "rc_verbs,ud_verbs", 64 * kKiB);
  add("ucp_fadd", "rc_verbs,ud_verbs", 8);
  add("tag_bw", "ud_verbs", 64 * kKiB);
}

void add_libfabric(Pairs& pairs) {
  const auto add = [&](const std::string& endpoint, std::uint64_t size) {
    // libfabric passes over loopback, so it needs an interface even on one host.
    const std::string line = "--interface eth0 --for libfabric fi_pingpong -c -I 10 -p verbs -e " + endpoint +
                             " -S " + std::to_string(size);
    pairs.push_back(mirrored("fi_pingpong_" + endpoint, tcp_port(47592), line, 20 * size, "usec/xfer"));
  };
  add("msg", 64 * kKiB);
  add("dgram", kKiB);
}

Pairs all_pairs() {
  Pairs pairs;
  add_pingpongs(pairs);
  add_connection_manager_programs(pairs);
  add_perftest(pairs);
  add_fio(pairs);
  add_ucx(pairs, "ucx", "ucx_perftest", false);
  add_ucx(pairs, "conda_ucx", "$WEFT_CONDA_PREFIX/bin/ucx_perftest", true);
  add_libfabric(pairs);
  return pairs;
}

using Case = std::tuple<Pair, Route>;

// The slow pairs share out the routes, unless the slow tests are on.
std::vector<Case> all_cases() {
  std::vector<Case> cases;
  std::size_t slow_count = 0;
  for (const Pair& pair : all_pairs()) {
    if (pair.slow && !runs_slow_tests()) {
      cases.emplace_back(pair, kRoutes[slow_count++ % kRoutes.size()]);
    } else {
      for (const Route& route : kRoutes) cases.emplace_back(pair, route);
    }
  }
  return cases;
}

class Packaged : public testing::TestWithParam<Case> {};

TEST_P(Packaged, Runs) {
  WEFT_SKIP_WITHOUT_NAMESPACES();
  const auto& [pair, route] = GetParam();
  if (pair.from_conda && conda_prefix().empty()) GTEST_SKIP() << "WEFT_CONDA_PREFIX is not set";
  const Lab lab(route);
  const Lab::Outcomes ends = lab.expect_pair_succeeds(pair.port, pair.server, pair.client);
  EXPECT_THAT(ends.client.out, testing::HasSubstr(pair.result));
  // The pingpongs report wrong data and still succeed.
  EXPECT_THAT(ends.server.out, testing::Not(testing::HasSubstr("invalid data")));
  lab.expect_carried(pair.payload_bytes);
}

INSTANTIATE_TEST_SUITE_P(, Packaged, testing::ValuesIn(all_cases()), [](const auto& each) {
  return std::get<0>(each.param).name + "_" + std::get<1>(each.param).name;
});

class Debugged : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { WEFT_SKIP_WITHOUT_NAMESPACES(); }
};

TEST_P(Debugged, GivesNoFindingOnASlowAndLossyFabric) {
  const Pairs pairs = all_pairs();
  const auto found = std::ranges::find(pairs, GetParam(), &Pair::name);
  ASSERT_NE(found, pairs.end());
  const Pair& pair = *found;
  // Only reliable QPs get over a loss.
  const std::string flags = pair.name == "udaddy" ? "--check " : "--check --fault delay=100us,loss=0.2% ";
  const Lab lab(kRoutes.front());
  EXPECT_THAT(lab.expect_pair_succeeds(pair.port, flags + pair.server, flags + pair.client).client.out,
              testing::HasSubstr(pair.result));
}

INSTANTIATE_TEST_SUITE_P(, Debugged,
                         testing::Values("rc_events_pingpong", "srq_pingpong", "xsrq_pingpong", "rping",
                                         "ucmatose", "udaddy", "ib_write_bw_R", "ib_read_bw",
                                         "ucx_rc_ucp_get", "fi_pingpong_msg"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace weft::test

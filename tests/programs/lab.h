#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/namespaces.h"
#include "support/scratch_dir.h"

namespace weft::test {

struct Route {
  std::string name;
  std::string transport;
  bool crosses_hosts = false;
};

// Every program runs over each of these.
inline const std::vector<Route> kRoutes = {
    {"shm", "shm"}, {"tcp", "tcp"}, {"tcp_two_hosts", "tcp", true}, {"spray", "spray", true}};

inline void PrintTo(const Route& route, std::ostream* out) { *out << route.name; }

enum class Side : std::uint8_t { kServer, kClient };

// How to tell that a server is ready.
struct Port {
  enum class Kind : std::uint8_t { kTcp, kRdma };
  Kind kind;
  int number;
};

inline Port tcp_port(int number) { return {Port::Kind::kTcp, number}; }
inline Port rdma_port(int number) { return {Port::Kind::kRdma, number}; }

inline constexpr std::chrono::seconds kPatience(240);

// Succeeds on exit status 0, and otherwise shows the output.
testing::AssertionResult succeeded(const process::Outcome& outcome);
// The lines that Weft printed unasked.
std::vector<std::string> notices_in(const process::Outcome& outcome);
// Empty unless the conda-forge tier is on.
std::string conda_prefix();
inline bool runs_slow_tests() { return std::getenv("WEFT_SLOW_TESTS") != nullptr; }

struct Confinement {
  uid_t user = 65534;              // When the tests run as root.
  std::function<void()> restrict;  // Runs last before each program starts.
};

// A copy of the build outside the checkout, and an ordinary user to run it.
class Installation {
 public:
  explicit Installation(Confinement confinement = {});

  [[nodiscard]] std::string operator/(std::string_view name) const { return folder_ / name; }
  // A line for sh, with the copy first on the PATH, that runs in a home folder of this name.
  [[nodiscard]] process::Command shell(const std::string& line, const std::string& home = "home") const;
  // Puts a program of tests/programs/subjects on the PATH.
  void add_subject(const std::string& name) const;

 private:
  Confinement confinement_;
  ScratchDir folder_;
};

// Two private hosts with separate homes. Unless the route crosses hosts, both sides are on the first.
class Lab {
 public:
  struct Outcomes {
    process::Outcome server;
    process::Outcome client;
  };

  // Shares the key as the README says.
  explicit Lab(Route route, Confinement confinement = {});

  [[nodiscard]] std::string server_address() const;
  // A line for sh, in which $SERVER is the server's address and $WEFT_RUN is `weft run` with the route's
  // flags.
  [[nodiscard]] process::Command shell(Side side, const std::string& line) const;
  // The same after `weft run` and those flags, to which the line may add.
  [[nodiscard]] process::Command weft_run(Side side, const std::string& line) const;

  [[nodiscard]] static testing::AssertionResult ready(const process::Child& server, Port port);
  // Expects both ends to succeed, with no line from Weft.
  Outcomes expect_pair_succeeds(Port port, const std::string& server_line,
                                const std::string& client_line) const;
  // Bytes by carrier. The stats of a process that still runs may be a second old.
  [[nodiscard]] std::map<std::string, std::uint64_t> received() const;
  // This much was received on the route's transport, and nothing on another.
  void expect_carried(std::uint64_t least_bytes) const { expect_carried_by(route_.transport, least_bytes); }
  void expect_carried_by(const std::string& carrier, std::uint64_t least_bytes) const;

  Installation installation;
  process::TwoHosts hosts;

 private:
  Route route_;
};

// For a test of each route.
class OnEachRoute : public testing::TestWithParam<Route> {
 protected:
  void SetUp() override { WEFT_SKIP_WITHOUT_NAMESPACES(); }
};

}  // namespace weft::test

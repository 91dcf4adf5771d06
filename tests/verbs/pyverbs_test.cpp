// Runs the vendor-neutral tests of rdma-core itself, which Debian ships among python3-pyverbs' documents.

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "support/namespaces.h"
#include "support/scratch_dir.h"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kShippedSuite = "/usr/share/doc/rdma-core/tests";
constexpr std::size_t kCases = 171;

std::vector<std::string> skipped_cases(const std::string& report) {
  std::vector<std::string> skipped;
  std::istringstream lines(report);
  std::string name;
  // "test_x (tests.module.Class.test_x)", perhaps a line of description, then "... skipped 'why'".
  for (std::string line; std::getline(lines, line);) {
    if (const std::size_t at = line.find(" (tests."); line.starts_with("test_") && at != std::string::npos)
      name = line.substr(at + 8, line.find(')') - at - 8);
    if (line.find("... skipped ") != std::string::npos) skipped.push_back(name);
  }
  return skipped;
}

void expect_only_pinned(std::vector<std::string> skipped) {
  std::ifstream pins(WEFT_SOURCE_DIR "/tests/verbs/pyverbs_skips.txt");
  std::string prefix;
  std::string reason;
  std::getline(pins, reason);
  for (std::size_t most = 0; pins >> prefix >> most && std::getline(pins, reason);) {
    EXPECT_LE(std::erase_if(skipped, [&](const std::string& name) { return name.starts_with(prefix); }), most)
        << prefix;
  }
  EXPECT_EQ(skipped, std::vector<std::string>());
}

using Pyverbs = testing::TestWithParam<std::string>;

TEST_P(Pyverbs, NoneFailsAndOnlyThePinnedSkip) {
  WEFT_SKIP_WITHOUT_NAMESPACES();
  const process::Outcome version = process::run({{"dpkg-query", "-Wf", "${Version}", "python3-pyverbs"}});
  ASSERT_TRUE(version.ok()) << version.err;
  if (!version.out.starts_with("44.")) GTEST_SKIP() << "the pins are for release 44, not " << version.out;
  if (!std::filesystem::exists(kShippedSuite))
    GTEST_SKIP() << "this system installs packages without their documents";

  const ScratchDir folder;
  const std::string unpack = R"(cp "$0"/*.py* "$1"; cd "$1"; gunzip *.gz; rm test_mlx5* test_efa*)";
  ASSERT_TRUE(process::run({{"sh", "-ec", unpack, kShippedSuite, folder.path()}}).ok());
  const process::TwoHosts hosts;
  const process::Command suite{{WEFT_PROGRAM, "run", "--transport", GetParam(), "--interface",
                                process::TwoHosts::kInterface, "--stats", folder / "stats", "--",
                                "/usr/bin/python3", folder / "run_tests.py", "--dev", "weft0", "-v"},
                               {{"WEFT_KEY", std::string(64, '7')}}};
  const process::Outcome outcome = process::run(hosts.on(0, suite), 220s);

  ASSERT_TRUE(outcome.ok()) << outcome.err;
  ASSERT_NE(outcome.err.find("Ran " + std::to_string(kCases) + " tests"), std::string::npos) << outcome.err;
  const std::vector<std::string> skipped = skipped_cases(outcome.err);
  EXPECT_NE(outcome.err.find("OK (skipped=" + std::to_string(skipped.size()) + ")"), std::string::npos);
  EXPECT_GE(kCases - skipped.size(), 135);
  expect_only_pinned(skipped);

  std::map<std::string, std::uint64_t> sent;
  std::ifstream stats(folder / "stats");
  for (std::string line; std::getline(stats, line);) {
    const nlohmann::json counters = nlohmann::json::parse(line).at("bytes_sent");
    for (const auto& entry : counters.items()) sent[entry.key()] += entry.value().get<std::uint64_t>();
  }
  sent.erase("multicast");
  for (const auto& [transport, bytes] : sent) EXPECT_EQ(bytes > 0, transport == GetParam()) << transport;
  EXPECT_GT(sent[GetParam()], 1'000'000);
}

INSTANTIATE_TEST_SUITE_P(, Pyverbs, testing::Values(WEFT_TRANSPORTS),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace weft::test

// Wireshark's own dissector judges the capture.
#include <arpa/inet.h>

#include "inspect/rig.h"
#include "support/scratch_dir.h"

namespace weft::test {
namespace {

using Lines = std::vector<std::string>;

// One line for each packet that passes the filter, with the fields that it has.
Lines dissect(const std::string& file, const std::string& filter, const Lines& fields) {
  process::Command command{
      .argv = {"tshark", "-n", "-r", file, "-o", "ip.check_checksum:TRUE", "-Y", filter, "-T", "fields"},
      .environment = {{"LD_PRELOAD", std::nullopt}}};
  for (const std::string& field : fields) command.argv.insert(command.argv.end(), {"-e", field});
  const process::Outcome outcome = process::run(command);
  EXPECT_TRUE(outcome.ok()) << outcome.err;
  Lines lines;
  std::istringstream text(outcome.out);
  for (std::string line; std::getline(text, line);) {
    std::istringstream words(line);
    std::string& joined = lines.emplace_back();
    for (std::string word; words >> word;) joined += (joined.empty() ? "" : " ") + word;
  }
  return lines;
}

TEST(Trace, ShowsEachOperationAsItsPacketsInBothDirections) {
  const ScratchDir folder;
  const std::string file = folder / "trace.pcapng";
  {
    const Rig rig("WEFT_TRACE", file, {.mtu = IBV_MTU_4096, .rnr_retry = 0}, {.mtu = IBV_MTU_4096});
    for (int count = 0; count < 2; ++count) rig.b.receive(rig.target.sge());
    rig.a.complete(rig.write(5 * 4096 + 1).immediate(htonl(0xabcd)));
    EXPECT_TRUE(rig.has_arrived(5 * 4096 + 1));
    rig.a.complete(sending(rig.source.sge(0, 300)));
    rig.a.complete(reading(rig.source.sge(0, 8200), rig.target.remote()));
    rig.target.word() = 40;
    rig.a.complete(adding(rig.source.sge(0, 8), rig.target.remote(), 2));
    EXPECT_EQ(rig.a.run(sending(rig.source.sge(0, 300))), IBV_WC_RNR_RETRY_EXC_ERR);
  }
  // The direction, and then the opcode, sequence number, IP length and extended headers.
  const Lines seen =
      dissect(file, "infiniband && !_ws.malformed && ip.checksum.status == 1",
              {"frame.packet_flags_direction", "infiniband.bth.opcode", "infiniband.bth.psn", "ip.len",
               "infiniband.reth.dmalen", "infiniband.immdt", "infiniband.atomiceth.swapdt",
               "infiniband.atomicacketh.origremdt", "infiniband.aeth.syndrome"});
  for (const char direction : {'1', '2'}) {
    Lines packets;
    for (const std::string& line : seen) {
      if (line[line.find(' ') - 1] == direction) packets.push_back(line.substr(line.find(' ') + 1));
    }
    EXPECT_THAT(packets,
                testing::ElementsAre(
                    "6 16777200 4156 20481", "7 16777201 4140", "7 16777202 4140", "7 16777203 4140",
                    "7 16777204 4140", testing::StartsWith("9 16777205 52 0000abcd"), "17 16777205 48 31",
                    "4 16777206 344", "17 16777206 48 31", "12 16777207 60 8200", "13 16777207 4144 31",
                    "14 16777208 4140", "15 16777209 56 31", "17 16777209 48 31", "20 16777210 72 2",
                    "18 16777210 56 40 31", "4 16777211 344", "17 16777211 48 33"));
  }
}

TEST(TraceOnce, TwoProcessesShareAFileAndALongMessageStaysInSequence) {
  const ScratchDir folder;
  const std::string file = folder / "trace.pcapng";
  const ScopedVariable tracing("WEFT_TRACE", file.c_str());
  const QpOptions options{.type = IBV_QPT_UC, .mtu = IBV_MTU_4096};
  {
    Peer peer([&](const Line& line) {
      const Side side(line, kMiB, options);
      EXPECT_TRUE(eventually([&] { return side.buffer.word(kMiB - 8) != 0; }));
    });
    const Side side(peer, kMiB, options);
    side.buffer.fill(1);
    side.qp.complete(writing(side.buffer.sge(), side.remote));
    peer.finish();
  }
  Lines expected;
  for (int index = 0; index < 256; ++index) {
    const std::string packet = (index == 0     ? "38 "
                                : index == 255 ? "40 "
                                               : "39 ") +
                               std::to_string((0xfffff0 + index) & 0xffffff);
    expected.insert(expected.end(), 2, packet);
  }
  Lines seen = dissect(file, "infiniband", {"infiniband.bth.opcode", "infiniband.bth.psn"});
  std::ranges::sort(seen);
  std::ranges::sort(expected);
  EXPECT_EQ(seen, expected);
}

TEST(TraceOnce, RunStartsAFreshCaptureAndRefusesAFileThatItCannotWrite) {
  const ScratchDir folder;
  const std::string file = folder / "trace.pcapng";
  for (int run = 0; run < 2; ++run) weft({"run", "--trace", file, WEFT_SUBJECTS "example_bug"});
  EXPECT_THAT(dissect(file, "infiniband", {"infiniband.bth.opcode", "infiniband.deth.q_key"}),
              testing::ElementsAre("100 0x0000000000001234", "100 0x0000000000001234"));
  const process::Outcome outcome = weft({"run", "--trace", folder / "missing/trace", "true"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("--trace: cannot write"));
}

}  // namespace
}  // namespace weft::test

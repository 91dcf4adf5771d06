#include <gmock/gmock.h>
#include <poll.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <span>
#include <thread>
#include <utility>

#include "verbs/harness/fixtures.h"
#include "verbs/harness/initiator.h"
#include "verbs/harness/socket.h"

namespace weft::test {
namespace {

using testing::HasSubstr;

constexpr int kPort = kFirstPort + 1;
constexpr std::size_t kLength = 300 * kKiB;
constexpr unsigned kPatternSeed = 5;

// Changes a chunk that starts at this position of the caller's stream.
using Meddler = std::function<void(std::string& chunk, std::size_t position)>;

// Passes one call from a listener on to our own device, and keeps all that went by.
class Wire {
 public:
  Wire(const Socket& listener, const Meddler& meddle) : thread_([&, meddle] { relay(listener, meddle); }) {}
  // Once either end has closed.
  std::string recording() {
    thread_.join();
    return said_[0] + said_[1];
  }

 private:
  void relay(const Socket& listener, const Meddler& meddle) {
    const Socket caller = listener.answer();
    const Socket device;
    device.dial(kPort);
    const std::array ends{&caller, &device};
    std::array<pollfd, 2> watches{{{caller.fd(), POLLIN}, {device.fd(), POLLIN}}};
    while (poll(watches.data(), watches.size(), kPatience / 1ms) > 0) {
      // The device first, so that its last words are passed on.
      const int from = watches[1].revents != 0 ? 1 : 0;
      std::string chunk = ends[from]->hear();
      if (chunk.empty()) return;
      const std::size_t position = said_[from].size();
      said_[from] += chunk;
      if (from == 0 && meddle) meddle(chunk, position);
      ends[1 - from]->say(chunk);
    }
  }

  std::array<std::string, 2> said_;
  std::jthread thread_;
};

// The initiator stays in a network where the wire has the port that our device takes in a new one. Both know
// it as 127.0.0.1, so neither can tell.
struct Tapped {
  explicit Tapped(const Meddler& meddle = nullptr) {
    must(enter_private_network() ? 0 : -1, "unshare");
    listener.emplace().listen_on(kPort);
    initiator.emplace();
    must(enter_private_network() ? 0 : -1, "unshare");
    target.emplace(device.emplace(), kLength);
    initiator->connect(*device);
    wire.emplace(*listener, meddle);
  }
  ~Tapped() {
    initiator->process().finish();
    initiator->disconnect();
  }

  ErrorOutput errors;
  std::optional<Socket> listener;
  std::optional<Initiator> initiator;
  std::optional<Device> device;
  std::optional<Buffer> target;
  std::optional<Wire> wire;
};

class EncryptedWire : public testing::Test {
 protected:
  void SetUp() override {
    if (!has_private_network()) GTEST_SKIP() << "this user may not make network namespaces here";
    setenv("WEFT_ENCRYPT", "on", 1);
  }
};

TEST_F(EncryptedWire, HidesWhatAPlainOneShows) {
  for (const bool encrypt : {false, true}) {
    setenv("WEFT_ENCRYPT", encrypt ? "on" : "off", 1);
    Tapped link;
    const Remote remote = link.target->remote();
    for (const std::size_t size : {std::size_t{32}, kLength}) {
      ASSERT_EQ(link.initiator->write_pattern(remote, size, kPatternSeed), IBV_WC_SUCCESS);
      ASSERT_EQ(link.initiator->read_pattern(remote, size, kPatternSeed), IBV_WC_SUCCESS);
    }
    link.initiator->process().finish();
    const std::string seen = link.wire->recording();
    const auto shows = [&](std::string_view bytes) { return seen.find(bytes) != std::string::npos; };
    EXPECT_GT(seen.size(), 2 * kLength);
    for (std::size_t offset = 0; offset < kLength; offset += 10'000) {
      EXPECT_EQ(shows(link.target->view(offset, 16)), !encrypt) << offset;
    }
    EXPECT_EQ(shows({reinterpret_cast<const char*>(&remote.address), sizeof(remote.address)}), !encrypt);
    // A ServerHello's extensions: version 1.3, a share of X25519, and the first pre-shared key.
    using namespace std::string_view_literals;
    for (const auto extension : {"\0\x2b\0\2\3\4"sv, "\0\x33\0\x24\0\x1d"sv, "\0\x29\0\2\0\0"sv}) {
      EXPECT_EQ(shows(extension), encrypt);
    }
  }
}

TEST_F(EncryptedWire, EndsAtAChangedRepeatedOrMissingByteAndPlacesNoWrongOne) {
  const std::array<std::function<void(std::string&, std::size_t)>, 3> changes{
      [](std::string& chunk, std::size_t at) { chunk[at] ^= 1; },
      [](std::string& chunk, std::size_t at) { chunk.insert(at, 1, chunk[at]); },
      [](std::string& chunk, std::size_t at) { chunk.erase(at, 1); }};
  // In the ClientHello's random number, in the first record of the payload, and deep in the payload.
  for (const std::size_t place : {160, 1'000, 200'000}) {
    for (const auto& change : std::span(changes).first(place == 160 ? 1 : 3)) {
      SCOPED_TRACE(place);
      Tapped link([&](std::string& chunk, std::size_t position) {
        if (place - position < chunk.size()) change(chunk, place - position);
      });
      EXPECT_EQ(link.initiator->write_pattern(link.target->remote(), kLength, kPatternSeed),
                IBV_WC_RETRY_EXC_ERR);
      expect_one_line(link.errors.text(), "changed on the way");
      const std::size_t placed = link.target->view().find('\0');
      EXPECT_LT(placed, place);
      EXPECT_TRUE(holds_pattern(link.target->view(0, placed), kPatternSeed) && link.target->is_zero(placed));
    }
  }
}

TEST_F(EncryptedWire, TakesNoRequestTwice) {
  std::atomic<bool> repeating = false;
  Tapped link([&](std::string& chunk, std::size_t) { chunk += repeating ? chunk : ""; });
  ASSERT_EQ(link.initiator->add_one(link.target->remote()), IBV_WC_SUCCESS);
  repeating = true;
  link.initiator->add_one(link.target->remote());
  link.wire->recording();
  EXPECT_LE(link.target->word(), 2);
}

TEST_F(EncryptedWire, ASlowHandshakeOutlastsMoreStrangersThanFit) {
  bool crowded = false;
  Tapped link([&](std::string& /*chunk*/, std::size_t position) {
    if (position == 0 || std::exchange(crowded, true)) return;
    const std::vector<Socket> strangers(300);
    for (const Socket& stranger : strangers) stranger.dial(kPort);
    EXPECT_TRUE(strangers.front().is_hung_up_on());
  });
  EXPECT_EQ(link.initiator->add_one(link.target->remote()), IBV_WC_SUCCESS);
}

using Encryption = SeveralProcesses;

TEST_F(Encryption, IsRequiredOfBothEndsOrNeither) {
  for (const char* transport : {"tcp", "shm"}) {
    for (const bool caller_encrypts : {false, true}) {
      setenv("WEFT_TRANSPORT", transport, 1);
      setenv("WEFT_ENCRYPT", caller_encrypts ? "off" : "on", 1);
      const ErrorOutput errors;
      Initiator initiator([&] { setenv("WEFT_ENCRYPT", caller_encrypts ? "on" : "off", 1); });
      const Device device;
      const Buffer target(device, kPage);
      initiator.connect(device);
      EXPECT_EQ(initiator.write_pattern(target.remote(), kPage, kPatternSeed), IBV_WC_RETRY_EXC_ERR);
      EXPECT_TRUE(target.is_zero());
      expect_one_line(errors.text(), "give both --encrypt");
      EXPECT_THAT(errors.text(), HasSubstr(caller_encrypts ? "runs without" : "it requires"));
      initiator.disconnect();
    }
  }
}

TEST_F(Encryption, OutlastsItsFirstKeyAndIsNoCancellationPoint) {
  setenv("WEFT_ENCRYPT", "on", 1);
  const Device device;
  const Buffer words(device, kPage);
  const Pair pair = connected_pair(device, {}, {});
  constexpr std::uint64_t kMoreRecordsThanOneKeySeals = 17'000;
  std::jthread([&] {
    pthread_cancel(pthread_self());
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    for (std::uint64_t count = 0; count < kMoreRecordsThanOneKeySeals; ++count) {
      pair.a.post(adding(words.sge(8, 8), words.remote(), 1));
      // The harness's own wait sleeps, which would act on the cancellation.
      for (ibv_wc done{}; ibv_poll_cq(pair.a.send_cq(), 1, &done) == 0;) {
        if (std::chrono::steady_clock::now() > deadline) return;
      }
    }
  }).join();
  EXPECT_EQ(words.word(), kMoreRecordsThanOneKeySeals);
}

}  // namespace
}  // namespace weft::test

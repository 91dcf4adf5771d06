#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "transport/multicast_seal.h"

namespace weft::transport {
namespace {

class Seal : public testing::Test {
 protected:
  std::vector<std::byte> sealed(std::uint8_t group = 1) {
    MulticastSeal::Buffer buffer;
    const auto datagram = sender.seal({IpAddress::v4(239, 0, 0, group), {.length = 64}}, payload, buffer);
    return {datagram.begin(), datagram.end()};
  }
  static bool opens(MulticastSeal& seal, std::vector<std::byte> datagram) {
    return seal.open(datagram).has_value();
  }

  const std::vector<std::byte> payload{64, std::byte{0x5a}};
  MulticastSeal sender{auth::Key{}};
  MulticastSeal receiver{auth::Key{}};
};

TEST_F(Seal, HidesThePayloadFromAllButAnotherHolderOfTheKey) {
  std::vector<std::byte> datagram = sealed();
  EXPECT_LT(std::ranges::count(datagram, payload[0]), payload.size() / 2);
  MulticastSeal stranger{auth::Key{{std::byte{1}}}};
  EXPECT_FALSE(opens(stranger, datagram));
  EXPECT_FALSE(opens(sender, datagram));
  const MulticastSeal::Opened opened = receiver.open(datagram).value_or(MulticastSeal::Opened{});
  EXPECT_EQ(opened.group, IpAddress::v4(239, 0, 0, 1));
  EXPECT_TRUE(std::ranges::equal(std::span(opened.payload, opened.frame.length), payload));
}

TEST_F(Seal, RefusesEveryChangedByteAndEveryCut) {
  const std::vector<std::byte> datagram = sealed();
  for (std::size_t index = 0; index < datagram.size(); ++index) {
    std::vector<std::byte> changed = datagram;
    changed[index] ^= std::byte{1};
    EXPECT_FALSE(opens(receiver, changed)) << index;
    changed.resize(index);
    EXPECT_FALSE(opens(receiver, changed)) << index;
  }
  EXPECT_TRUE(opens(receiver, datagram));
}

TEST_F(Seal, RefusesRepeatsButLetsLanesOvertakeEachOther) {
  const auto first = sealed(1);
  const auto other_lane = sealed(2);
  const auto last = sealed(1);
  EXPECT_TRUE(opens(receiver, last));
  EXPECT_FALSE(opens(receiver, last));
  EXPECT_FALSE(opens(receiver, first));
  EXPECT_TRUE(opens(receiver, other_lane));
}

}  // namespace
}  // namespace weft::transport

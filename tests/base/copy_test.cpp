#include "base/copy.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>
#include <random>
#include <vector>

#include "base/memory_map.h"

namespace weft {
namespace {

using Copier = void (*)(std::byte*, const std::byte*, std::size_t);

// Two ranges between pages that fault, so that even a load outside them is caught.
class Copy : public testing::TestWithParam<Copier> {
 protected:
  static constexpr std::size_t kRoom = 256 * 1024;
  static constexpr std::size_t kMargin = 256;

  Copy() {
    std::mt19937 random(1);
    for (std::size_t at = 0; at < kRoom; ++at) source[at] = static_cast<std::byte>(random() % 255 + 1);
  }
  ~Copy() override {
    for (std::byte* range : {source, target}) munmap(range - page_size(), kRoom + 2 * page_size());
  }

  static std::byte* map_guarded() {
    void* whole = mmap(nullptr, kRoom + 2 * page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::byte* range = static_cast<std::byte*>(whole) + page_size();
    EXPECT_EQ(mprotect(range, kRoom, PROT_READ | PROT_WRITE), 0);
    return range;
  }

  [[nodiscard]] testing::AssertionResult copies(std::size_t to, std::size_t from, std::size_t size) const {
    GetParam()(target + to, source + from, size);
    const bool arrived = std::memcmp(target + to, source + from, size) == 0;
    std::memset(target + to, 0, size);
    const std::size_t first = to - std::min(to, kMargin);
    const std::size_t last = std::min(to + size + kMargin, kRoom);
    if (arrived && std::memcmp(target + first, zeros.data(), last - first) == 0)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << size << " bytes from " << from << " to " << to;
  }

  std::byte* source = map_guarded();
  std::byte* target = map_guarded();
  std::vector<std::byte> zeros{kRoom};
};

TEST_P(Copy, IsExactAtEverySmallSizeAndPairOfAlignments) {
  for (std::size_t size = 0; size <= 520; ++size) {
    for (std::size_t to = 0; to < 64; ++to) {
      for (std::size_t from = 0; from < 64; ++from) ASSERT_TRUE(copies(to, from, size));
    }
  }
}

// The distance decides whether the copy runs forwards or backwards.
TEST_P(Copy, IsExactAtEveryDistanceWithinAPage) {
  for (std::size_t to = 0; to < 4096; ++to) {
    for (const std::size_t size : {4096 + to, 65'536 + to % 129}) ASSERT_TRUE(copies(to, 5, size));
  }
}

TEST_P(Copy, TouchesNothingPastEitherEnd) {
  for (std::size_t size = 0; size <= 9000; ++size) {
    ASSERT_TRUE(copies(kRoom - size, 0, size));
    ASSERT_TRUE(copies(0, kRoom - size, size));
  }
}

INSTANTIATE_TEST_SUITE_P(, Copy, testing::Values(copy_bytes, copy_end_last),
                         [](const auto& each) { return each.index == 0 ? "InAnyOrder" : "EndLast"; });

}  // namespace
}  // namespace weft

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <random>

#include "base/fd.h"
#include "base/memory_map.h"
#include "base/safe_copy.h"

namespace weft {
namespace {

// Four pages: writable, read-only, closed, and unmapped.
class MixedPages : public testing::Test {
 protected:
  MixedPages() {
    mprotect(page(1), page_size(), PROT_READ);
    mprotect(page(2), page_size(), PROT_NONE);
    munmap(page(3), page_size());
  }
  ~MixedPages() override { munmap(start_, 3 * page_size()); }
  [[nodiscard]] std::byte* page(int index) const {
    return static_cast<std::byte*>(start_) + index * page_size();
  }

  SafeCopier copier_;
  void* start_ = mmap(nullptr, 4 * page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

TEST_F(MixedPages, AreListedWithTheirRights) {
  const auto start = reinterpret_cast<std::uintptr_t>(page(1));
  const auto areas = memory_areas(start, start + 2 * page_size()).value_or(std::vector<MemoryArea>());
  ASSERT_EQ(areas.size(), 2);
  EXPECT_EQ(areas[0].start, start);
  EXPECT_EQ(areas[0].protection, PROT_READ);
  EXPECT_EQ(areas[1].protection, PROT_NONE);
  EXPECT_FALSE(areas[0].shared);
}

TEST_F(MixedPages, AreAccessibleOnlyAsTheirRightsAllow) {
  EXPECT_TRUE(is_accessible(page(0), page_size(), true));
  EXPECT_FALSE(is_accessible(page(0), page_size() + 1, true));
  EXPECT_TRUE(is_accessible(page(0), 2 * page_size(), false));
  EXPECT_FALSE(is_accessible(page(2), 1, false));
  EXPECT_FALSE(is_accessible(page(3), 1, false));
  EXPECT_FALSE(is_accessible(page(0), SIZE_MAX, false));
  EXPECT_TRUE(is_word_writable(page(0)));
  for (const int index : {1, 2, 3}) EXPECT_FALSE(is_word_writable(page(index))) << index;
}

TEST_F(MixedPages, MakeACopyFailInsteadOfRaisingASignal) {
  std::array<std::byte, 64> bytes{};
  EXPECT_TRUE(copier_.read(bytes.data(), page(1) - 32, bytes.size()));
  EXPECT_FALSE(copier_.write(page(1) - 32, bytes.data(), bytes.size()));
  EXPECT_FALSE(copier_.read(bytes.data(), page(2) - 32, bytes.size()));
  EXPECT_FALSE(copier_.write(page(3), bytes.data(), bytes.size()));
}

TEST(SafeCopier, CopiesExactlyAtAnySizeAndAlignment) {
  std::mt19937 random(2);
  SafeCopier copier;
  std::vector<std::byte> source(3 * SafeCopier::kCapacity);
  for (std::byte& each : source) each = static_cast<std::byte>(random() | 1);
  for (const std::size_t size : {1UL, 7UL, 8UL, 9UL, 4097UL, SafeCopier::kCapacity + 1, source.size()}) {
    for (const std::size_t offset : {1, 7, 8}) {
      std::vector<std::byte> target(size + 16);
      std::vector<std::byte> expected = target;
      std::copy_n(source.begin(), size, &expected[offset]);
      ASSERT_TRUE(copier.write(&target[offset], source.data(), size));
      EXPECT_TRUE(target == expected) << size << " at " << offset;
      std::vector<std::byte> back(target.size());
      ASSERT_TRUE(copier.read(&back[offset], &target[offset], size));
      EXPECT_TRUE(back == expected) << size << " at " << offset;
    }
  }
}

TEST(MemoryFile, CannotBeShrunkUnderAMappingNorOutliveExec) {
  const Fd file = make_memory_file("test", 8192);
  EXPECT_NE(ftruncate(file.get(), 0), 0);
  EXPECT_EQ(fcntl(file.get(), F_GETFD), FD_CLOEXEC);
}

TEST(Fd, AForkedChildClosesOursAndKeepsTheProgramsOwn) {
  const Fd ours = make_memory_file("test", 1);
  const int number_that_was_ours = make_memory_file("test", 1).get();
  ASSERT_EQ(dup(STDIN_FILENO), number_that_was_ours);
  const auto in_child = [&] {
    Fd::close_all();
    _exit(fcntl(ours.get(), F_GETFD) < 0 && fcntl(number_that_was_ours, F_GETFD) >= 0 ? 0 : 1);
  };
  EXPECT_EXIT(in_child(), testing::ExitedWithCode(0), "");
  close(number_that_was_ours);
}

}  // namespace
}  // namespace weft

// The functions that need no device answer as the system's library does.

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <numeric>

#include "support/scratch_dir.h"

namespace weft::test {
namespace {

template <typename Function>
struct Both {
  explicit Both(const char* name)
      : ours(find(WEFT_ABI_DIR "/libibverbs.so.1", name)),
        theirs(find(WEFT_SYSTEM_LIB_DIR "/libibverbs.so.1", name)) {
    if (ours == nullptr || theirs == nullptr || ours == theirs)
      throw std::runtime_error(std::string("cannot load two of ") + name);
  }
  static Function* find(const char* library, const char* name) {
    return reinterpret_cast<Function*>(dlsym(dlopen(library, RTLD_NOW | RTLD_LOCAL), name));
  }

  Function* ours;
  Function* theirs;
};

TEST(Helpers, NameEveryValueOfAnEnum) {
  for (const auto& [name, count] : {std::pair{"ibv_node_type_str", 8},
                                    {"ibv_port_state_str", 8},
                                    {"ibv_event_type_str", 20},
                                    {"ibv_wc_status_str", 32}}) {
    const Both<const char*(int)> text(name);
    for (int value = 0; value < count; ++value) EXPECT_STREQ(text.ours(value), text.theirs(value)) << name;
  }
}

TEST(Helpers, ConvertRatesBothWays) {
  for (const auto& [to, from] :
       {std::pair{"ibv_rate_to_mult", "mult_to_ibv_rate"}, {"ibv_rate_to_mbps", "mbps_to_ibv_rate"}}) {
    const Both<int(int)> forward(to);
    const Both<int(int)> back(from);
    for (int rate = 0; rate <= 22; ++rate) {
      const int value = forward.theirs(rate);
      EXPECT_EQ(forward.ours(rate), value) << to << ' ' << rate;
      EXPECT_EQ(back.ours(value), back.theirs(value)) << from << ' ' << value;
    }
  }
}

TEST(Helpers, CopyEveryFieldOfTheKernelsStructs) {
  for (const char* name : {"ibv_copy_ah_attr_from_kern", "ibv_copy_qp_attr_from_kern",
                           "ibv_copy_path_rec_from_kern", "ibv_copy_path_rec_to_kern"}) {
    const Both<void(void*, const void*)> copy(name);
    alignas(8) std::array<std::uint8_t, 200> input{};
    std::iota(input.begin(), input.end(), 1);
    alignas(8) std::array<std::uint8_t, 200> ours{};
    alignas(8) std::array<std::uint8_t, 200> theirs{};
    copy.ours(ours.data(), input.data());
    copy.theirs(theirs.data(), input.data());
    EXPECT_EQ(ours, theirs) << name;
  }
}

TEST(Helpers, ReadASysfsFileWithoutItsLineEnd) {
  const Both<int(const char*, const char*, char*, std::size_t)> read("ibv_read_sysfs_file");
  const ScratchDir folder;
  folder.write("line", "RoCE v2\n");
  folder.write("bare", "RoCE v2");
  for (const char* file : {"line", "bare", "absent"}) {
    for (const std::size_t size : {4, 7, 8, 16}) {
      std::array<char, 17> ours{};
      std::array<char, 17> theirs{};
      EXPECT_EQ(read.ours(folder.path().c_str(), file, ours.data(), size),
                read.theirs(folder.path().c_str(), file, theirs.data(), size));
      EXPECT_STREQ(ours.data(), theirs.data());
    }
  }
}

}  // namespace
}  // namespace weft::test

#pragma once

#include <cstdint>

namespace weft::test {

// While it lives, the allocations that libibverbs makes on any thread are counted from 0, and those from
// `first` to `last` fail. Does nothing under a sanitizer, which has a malloc of its own.
class FailingMalloc {
 public:
  FailingMalloc(std::uint64_t first, std::uint64_t last);
  FailingMalloc(const FailingMalloc&) = delete;
  ~FailingMalloc();

  [[nodiscard]] static bool has_failed();
};

}  // namespace weft::test

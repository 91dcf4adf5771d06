#include "base/random.h"

#include "base/error.h"
#include "base/syscall.h"

namespace weft {

void fill_random(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const long count = system_call(SYS_getrandom, bytes.data(), bytes.size(), 0);
    if (count == -EINTR) continue;
    if (count < 0) throw SetupError(static_cast<int>(-count), "the kernel gives no random numbers");
    bytes = bytes.subspan(count);
  }
}

}  // namespace weft

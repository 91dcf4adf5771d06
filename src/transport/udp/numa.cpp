#include "transport/udp/numa.h"

#include <fcntl.h>

#include <array>
#include <charconv>

#include "base/fd.h"
#include "base/syscall.h"

namespace weft::transport::udp {
namespace {

std::string read_line(const std::string& path) {
  const Fd file(system_call(SYS_openat, AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> text{};
  system_call(SYS_read, file.get(), text.data(), text.size() - 1);
  const std::string all(text.data());
  return all.substr(0, all.find('\n'));
}

}  // namespace

std::optional<cpu_set_t> processors_near(const std::string& interface, const std::string& sysfs) {
  const std::string node = read_line(sysfs + "/class/net/" + interface + "/device/numa_node");
  const std::string list = read_line(sysfs + "/devices/system/node/node" + node + "/cpulist");
  cpu_set_t processors{};
  const char* end = list.data() + list.size();
  // As in "0-3,8,12-15". The string's own terminator stands at its end.
  for (const char* next = list.data(); next < end; ++next) {
    unsigned first = CPU_SETSIZE;
    next = std::from_chars(next, end, first).ptr;
    unsigned last = first;
    if (*next == '-') next = std::from_chars(next + 1, end, last).ptr;
    for (; first <= last && first < CPU_SETSIZE; ++first) CPU_SET(first, &processors);
  }
  return CPU_COUNT(&processors) == 0 ? std::nullopt : std::optional(processors);
}

void keep_thread_on(const cpu_set_t& processors) {
  cpu_set_t allowed{};
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  CPU_AND(&allowed, &allowed, &processors);
  if (CPU_COUNT(&allowed) > 0) sched_setaffinity(0, sizeof(allowed), &allowed);
}

}  // namespace weft::transport::udp

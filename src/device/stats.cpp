#include "device/stats.h"

#include <fcntl.h>

#define JSON_NO_IO
#include <nlohmann/json.hpp>

#include "base/syscall.h"

namespace weft::device {
namespace {

constexpr std::size_t kLineSize = 1024;
constexpr std::size_t kLongestName = 64;

nlohmann::json by_name(const Stats::ByTransport& counts, std::uint64_t multicast) {
  nlohmann::json named{{"multicast", multicast}};
  for (std::size_t kind = 0; kind < counts.size(); ++kind) named[transport::kKindNames[kind]] = counts[kind];
  return named;
}

}  // namespace

Stats& process_stats() {
  static constinit Stats stats;
  return stats;
}

void Stats::keep(const transport::shm::Hub& hub) {
  earlier_.ring_bytes += hub.tally().ring_bytes;
  earlier_.copied_bytes += hub.tally().copied_bytes;
  earlier_.mapped_bytes += hub.tally().mapped_bytes;
}

std::string Stats::line(const transport::shm::Hub* hub) const {
  const transport::shm::Tally now = hub != nullptr ? hub->tally() : transport::shm::Tally{};
  const char* unused = "no QP was made";
  const nlohmann::json report{{"pid", getpid()},
                              {"program", std::string(program_invocation_short_name).substr(0, kLongestName)},
                              {"bytes_sent", by_name(bytes_sent, multicast_sent)},
                              {"bytes_received", by_name(bytes_received, multicast_received)},
                              {"shm",
                               {{"ring_bytes", earlier_.ring_bytes + now.ring_bytes},
                                {"copied_bytes", earlier_.copied_bytes + now.copied_bytes},
                                {"mapped_bytes", earlier_.mapped_bytes + now.mapped_bytes},
                                {"cross_copy", hub != nullptr ? hub->cross_copy_status() : unused},
                                {"page_moving", hub != nullptr ? hub->page_moving_status() : unused}}}};
  std::string text = report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  text.resize(std::max(text.size(), kLineSize - 1), ' ');
  return text + "\n";
}

void Stats::write(const std::string& path, const transport::shm::Hub* hub, bool last) noexcept {
  if (streamed_) return;
  try {
    const std::string text = line(hub);
    const int flags = O_WRONLY | O_CLOEXEC | O_NONBLOCK | (position_ < 0 ? O_CREAT | O_APPEND : 0);
    const Fd file(system_call(SYS_openat, AT_FDCWD, path.c_str(), flags, 0666));
    if (position_ >= 0) {
      system_call(SYS_pwrite64, file.get(), text.data(), text.size(), position_);
      return;
    }
    const bool seekable = system_call(SYS_lseek, file.get(), 0, SEEK_CUR) >= 0;
    if (!seekable && !last) return;
    const long count = system_call(SYS_write, file.get(), text.data(), text.size());
    streamed_ = !seekable && count > 0;
    if (seekable && count > 0) position_ = system_call(SYS_lseek, file.get(), 0, SEEK_CUR) - count;
  } catch (const std::exception&) {
    // Out of memory; the next call tries again.
  }
}

}  // namespace weft::device

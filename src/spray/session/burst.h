#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "spray/session/wire.h"

namespace weft::spray {

// Datagrams for one path, end to end and all of one size but for a shorter last, which is what
// segmentation offload takes. Its parts point into the session, so send it before calling that again.
class Burst {
 public:
  static constexpr std::size_t kMostBytes = 65'000;
  static constexpr std::size_t kMostDatagrams = 64;
  static constexpr std::size_t kMostParts = 4 * kMostDatagrams;

  [[nodiscard]] Path path() const { return path_; }
  [[nodiscard]] std::span<const Bytes> parts() const { return {parts_.data(), part_count_}; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t datagram_bytes() const { return datagram_bytes_; }
  [[nodiscard]] std::size_t most_datagrams() const { return most_datagrams_; }

  void allow_one_datagram_only() { most_datagrams_ = 1; }
  void start(Path path, std::size_t datagram_bytes) {
    path_ = path;
    datagram_bytes_ = datagram_bytes;
    part_count_ = size_ = used_ = 0;
  }
  void add(Bytes part) {
    if (part.empty()) return;
    size_ += part.size();
    if (part_count_ > 0 && parts_[part_count_ - 1].end() == part.begin()) {
      parts_[part_count_ - 1] = {parts_[part_count_ - 1].data(),
                                 parts_[part_count_ - 1].size() + part.size()};
    } else {
      parts_[part_count_++] = part;
    }
  }
  // Adds bytes of its own, for the caller to fill.
  std::byte* extend(std::size_t size) {
    std::byte* start = own_.data() + used_;
    used_ += size;
    add({start, size});
    return start;
  }

 private:
  std::size_t most_datagrams_ = kMostDatagrams;
  Path path_ = 0;
  std::size_t datagram_bytes_ = 0;
  std::size_t part_count_ = 0;
  std::size_t size_ = 0;
  std::size_t used_ = 0;
  std::array<Bytes, kMostParts> parts_;
  alignas(64) std::array<std::byte, kMostBytes> own_;
};

}  // namespace weft::spray

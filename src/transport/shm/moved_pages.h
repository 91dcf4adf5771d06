#pragma once

#include <map>
#include <vector>

#include "base/memory_map.h"
#include "transport/shm/shared_file.h"

namespace weft::transport::shm {

// Whole pages of the program's memory that now live in a slot of the shared file.
struct Segment {
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
  std::uint64_t slot = 0;

  [[nodiscard]] std::size_t size() const { return end - start; }
};

// Swaps the pages under the program's addresses, where it cannot tell. docs/shared-memory.md argues each
// step.
class MovedPages {
 public:
  explicit MovedPages(OwnFile& file) : file_(file) {}
  MovedPages(const MovedPages&) = delete;
  ~MovedPages();

  // Returns why nothing can be moved, or null. The count is of our own threads, which the caller's lock
  // keeps away from the range.
  const char* move(std::uintptr_t start, std::uintptr_t end, std::size_t own_threads);
  // With a late writer, holes of the file must not show through either.
  void restore(const Segment& segment, std::size_t own_threads, bool late_writer);
  // False if the program has unmapped or replaced any of it.
  [[nodiscard]] bool is_intact(const Segment& segment) const;

  [[nodiscard]] const Segment* first_in(std::uintptr_t start, std::uintptr_t end) const {
    const auto found = segments_.upper_bound(start);
    return found != segments_.end() && found->second.start < end && start < end ? &found->second : nullptr;
  }
  [[nodiscard]] std::vector<Segment> segments() const;

  // For madvise(MADV_DONTNEED), which would leave shared pages as they are: zeroes the moved part of the
  // range, and says whether there is any. Allocators call it, so it takes no lock and no memory.
  static bool discard(std::uintptr_t start, std::uintptr_t end);
  static bool overlaps(std::uintptr_t start, std::uintptr_t end);
  // For a forked child.
  static void forget_all();

 private:
  [[nodiscard]] bool is_movable(const MemoryArea& area) const;
  [[nodiscard]] bool maps(const MemoryArea& area, const Segment& segment) const;
  bool move_run(std::uintptr_t start, std::uintptr_t end, const Fd& page_map);
  void make_private(const MemoryArea& area, bool alone, bool late_writer);

  OwnFile& file_;
  std::map<std::uintptr_t, Segment> segments_;  // By end.
};

}  // namespace weft::transport::shm

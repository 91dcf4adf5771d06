// Listing a folder of the tree. The program gets a real stream, so that every call of libc is safe on it,
// and we answer the reads.

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <utility>

#include "abi/shim/interpose.h"
#include "abi/shim/route.h"
#include "base/syscall.h"

namespace shim = weft::shim;
using weft::system_call;
using Entry = dirent64;
static_assert(sizeof(Entry) == sizeof(dirent));

namespace {

struct Listing {
  std::atomic<DIR*> stream = nullptr;
  std::vector<Entry>* entries = nullptr;
  std::size_t next = 0;
};

// There is no lock, because the program may fork at any moment.
constinit std::array<Listing, 64> listings;
constinit std::atomic<int> open_listings = 0;

Listing* listing_of(DIR* stream) {
  if (open_listings.load(std::memory_order_relaxed) == 0 || stream == nullptr) return nullptr;
  const auto found =
      std::ranges::find_if(listings, [&](const Listing& each) { return each.stream == stream; });
  return found == listings.end() ? nullptr : &*found;
}

bool remember(DIR* stream, std::unique_ptr<std::vector<Entry>> entries) {
  for (Listing& listing : listings) {
    DIR* unused = nullptr;
    if (!listing.stream.compare_exchange_strong(unused, stream)) continue;
    listing.entries = entries.release();
    listing.next = 0;
    ++open_listings;
    return true;
  }
  return false;
}

// libc makes a stream only for a real folder, so one is lent the descriptor's number for a moment.
DIR* stream_over(int fd) {
  const long ours = system_call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0);
  const long real = system_call(SYS_openat, AT_FDCWD, "/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DIR* stream = nullptr;
  errno = EMFILE;
  if (ours >= 0 && real >= 0 && system_call(SYS_dup3, real, fd, O_CLOEXEC) >= 0) {
    stream = fdopendir(fd);
    system_call(SYS_dup3, ours, fd, O_CLOEXEC);
  }
  for (const long spare : {ours, real}) {
    if (spare >= 0) system_call(SYS_close, spare);
  }
  return stream;
}

// Takes over the descriptor if it succeeds.
[[gnu::noinline]] DIR* start_listing(int fd) noexcept {
  shim::Path path;
  if (!shim::locate(fd, ".", path)) return nullptr;
  std::unique_ptr<std::vector<Entry>> entries(new (std::nothrow) std::vector<Entry>);
  if (entries == nullptr || !shim::list_folder(path.data(), *entries)) return nullptr;
  errno = EMFILE;
  DIR* stream = open_listings < int{listings.size()} ? stream_over(fd) : nullptr;
  if (stream != nullptr) remember(stream, std::move(entries));
  return stream;
}

DIR* open_listing(const char* path) {
  const int fd = shim::open_node(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DIR* stream = fd < 0 ? nullptr : start_listing(fd);
  if (fd >= 0 && stream == nullptr) system_call(SYS_close, fd);
  return stream;
}

Entry* next_entry(Listing& listing) {
  return listing.next < listing.entries->size() ? &(*listing.entries)[listing.next++] : nullptr;
}

using Filter = int (*)(const Entry*);
using Order = int (*)(const Entry**, const Entry**);

[[gnu::noinline]] int scan_listing(const char* path, Entry*** result, Filter filter, Order order) noexcept {
  std::vector<Entry> entries;
  if (!shim::list_folder(path, entries)) return -1;
  if (filter != nullptr) std::erase_if(entries, [&](const Entry& entry) { return filter(&entry) == 0; });
  if (order != nullptr) {
    std::ranges::sort(entries, [&](const Entry& left, const Entry& right) {
      std::array pair{&left, &right};
      return order(&pair[0], &pair[1]) < 0;
    });
  }
  auto** copies = static_cast<Entry**>(std::calloc(entries.size() + 1, sizeof(void*)));
  for (std::size_t index = 0; copies != nullptr && index < entries.size(); ++index) {
    copies[index] = static_cast<Entry*>(std::malloc(sizeof(Entry)));
    if (copies[index] != nullptr) {
      *copies[index] = entries[index];
    } else {
      std::for_each(copies, copies + index, std::free);
      std::free(std::exchange(copies, nullptr));
    }
  }
  if (copies == nullptr) return -1;
  *result = copies;
  return static_cast<int>(entries.size());
}

}  // namespace

WEFT_INTERPOSE(DIR*, opendir, const char* path) {
  return shim::route(AT_FDCWD, path, WEFT_NEXT(opendir), open_listing);
}

WEFT_INTERPOSE(DIR*, fdopendir, int fd) {
  DIR* stream = WEFT_NEXT(fdopendir)(fd);
  return stream == nullptr && errno == ENOTDIR ? start_listing(fd) : stream;
}

WEFT_INTERPOSE(int, closedir, DIR* stream) {
  if (Listing* listing = listing_of(stream)) {
    delete listing->entries;
    listing->stream = nullptr;
    --open_listings;
  }
  return WEFT_NEXT(closedir)(stream);
}

WEFT_INTERPOSE(void, rewinddir, DIR* stream) {
  if (Listing* listing = listing_of(stream)) listing->next = 0;
  WEFT_NEXT(rewinddir)(stream);
}

#define WEFT_FOLDER_READERS(read, scan)                                                                 \
  WEFT_INTERPOSE(Entry*, read, DIR* stream) {                                                           \
    Listing* listing = listing_of(stream);                                                              \
    return listing == nullptr ? WEFT_NEXT(read)(stream) : next_entry(*listing);                         \
  }                                                                                                     \
  WEFT_INTERPOSE(int, scan, const char* path, Entry*** result, Filter filter, Order order) {            \
    return shim::route(                                                                                 \
        AT_FDCWD, path, [&](const char* real) { return WEFT_NEXT(scan)(real, result, filter, order); }, \
        [&](const char* ours) { return scan_listing(ours, result, filter, order); });                   \
  }

WEFT_FOLDER_READERS(readdir, scandir)
WEFT_FOLDER_READERS(readdir64, scandir64)

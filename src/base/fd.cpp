#include "base/fd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "base/error.h"
#include "base/syscall.h"

namespace weft {
namespace {

// One bit for each descriptor up to the kernel's default ceiling. Untouched pages cost nothing.
constexpr int kListedDescriptors = 1 << 20;
std::array<std::atomic<std::uint64_t>, kListedDescriptors / 64> owned_descriptors;

std::uint64_t bit_of(int number) { return std::uint64_t{1} << (number % 64); }

}  // namespace

Fd::Fd(long number) : number_(number < 0 ? -1 : static_cast<int>(number)) {
  if (number_ >= 0 && number_ < kListedDescriptors) owned_descriptors[number_ / 64] |= bit_of(number_);
}

void Fd::reset() {
  if (number_ < 0) return;
  if (number_ < kListedDescriptors) owned_descriptors[number_ / 64] &= ~bit_of(number_);
  system_call(SYS_close, std::exchange(number_, -1));
}

void Fd::close_all() {
  for (std::size_t word = 0; word < owned_descriptors.size(); ++word) {
    if (owned_descriptors[word] == 0) continue;
    for (std::uint64_t bits = owned_descriptors[word].exchange(0); bits != 0; bits &= bits - 1) {
      system_call(SYS_close, word * 64 + std::countr_zero(bits));
    }
  }
}

Fd make_memory_file(const char* name, std::size_t bytes) {
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  // Growing a file past this limit raises SIGXFSZ, which would end the program.
  if (bytes > file_size.rlim_cur) throw SetupError(EFBIG, "the file size limit (ulimit -f) is too low");
  Fd file(checked(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create"));
  checked(ftruncate(file.get(), static_cast<off_t>(bytes)), "ftruncate");
  checked(fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW), "sealing a memory file");
  return file;
}

Mapping::Mapping(const Fd& file, std::size_t bytes, int protection, std::uint64_t offset) : size_(bytes) {
  const long start = system_call(SYS_mmap, nullptr, bytes, protection, MAP_SHARED, file.get(), offset);
  if (start < 0)
    throw Error(static_cast<int>(-start), std::string("mmap: ") + std::strerror(static_cast<int>(-start)));
  data_ = reinterpret_cast<std::byte*>(start);
  system_call(SYS_madvise, data_, bytes, MADV_DONTFORK);
}

// Not libc's munmap, nor its mmap above: UCX hooks them and takes its own locks there, while we may hold
// ours.
Mapping::~Mapping() {
  if (data_ != nullptr) system_call(SYS_munmap, data_, size_);
}

}  // namespace weft

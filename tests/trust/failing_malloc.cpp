#include "trust/failing_malloc.h"

#include <link.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <span>

namespace {

std::atomic<std::uintptr_t> code_start = 0;
std::atomic<std::uintptr_t> code_size = 0;
std::atomic<std::uint64_t> first_failing = 0;
std::atomic<std::uint64_t> last_failing = 0;
std::atomic<std::uint64_t> counted = 0;

[[maybe_unused]] bool fails(const void* caller) {
  if (reinterpret_cast<std::uintptr_t>(caller) - code_start >= code_size) return false;
  const std::uint64_t number = counted++;
  if (number < first_failing || number > last_failing) return false;
  errno = ENOMEM;
  return true;
}

int note_code_of_library(dl_phdr_info* library, std::size_t /*size*/, void* /*data*/) {
  if (std::strstr(library->dlpi_name, "/libibverbs.") == nullptr) return 0;
  for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if ((segment.p_flags & PF_X) == 0) continue;
    code_start = library->dlpi_addr + segment.p_vaddr;
    code_size = segment.p_memsz;
  }
  return 1;
}

}  // namespace

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* block, std::size_t size);

[[gnu::visibility("default")]] void* malloc(std::size_t size) noexcept {
  return fails(__builtin_return_address(0)) ? nullptr : __libc_malloc(size);
}

[[gnu::visibility("default")]] void* calloc(std::size_t count, std::size_t size) noexcept {
  return fails(__builtin_return_address(0)) ? nullptr : __libc_calloc(count, size);
}

[[gnu::visibility("default")]] void* realloc(void* block, std::size_t size) noexcept {
  return fails(__builtin_return_address(0)) ? nullptr : __libc_realloc(block, size);
}
}
// NOLINTEND(bugprone-reserved-identifier)
#endif

namespace weft::test {

FailingMalloc::FailingMalloc(std::uint64_t first, std::uint64_t last) {
  first_failing = first;
  last_failing = last;
  counted = 0;
  dl_iterate_phdr(note_code_of_library, nullptr);
}

FailingMalloc::~FailingMalloc() { code_size = 0; }

bool FailingMalloc::has_failed() { return counted > first_failing; }

}  // namespace weft::test

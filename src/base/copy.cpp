#include "base/copy.h"

namespace weft {
namespace {

using Vector [[gnu::vector_size(32)]] = char;
constexpr std::size_t kBlock = 4 * sizeof(Vector);

[[gnu::always_inline]] inline void copy_block(std::byte* target, const std::byte* source) {
  Vector first, second, third, fourth;
  __builtin_memcpy(&first, source, sizeof(Vector));
  __builtin_memcpy(&second, source + sizeof(Vector), sizeof(Vector));
  __builtin_memcpy(&third, source + 2 * sizeof(Vector), sizeof(Vector));
  __builtin_memcpy(&fourth, source + 3 * sizeof(Vector), sizeof(Vector));
  __builtin_memcpy(target, &first, sizeof(Vector));
  __builtin_memcpy(target + sizeof(Vector), &second, sizeof(Vector));
  __builtin_memcpy(target + 2 * sizeof(Vector), &third, sizeof(Vector));
  __builtin_memcpy(target + 3 * sizeof(Vector), &fourth, sizeof(Vector));
  // Keeps the compiler from turning the caller's loop back into a call of memcpy.
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

[[gnu::always_inline]] inline void copy_blocks(std::byte* target, const std::byte* source, std::size_t size) {
  const std::size_t first_aligned = -reinterpret_cast<std::uintptr_t>(target) % 64;
  const std::size_t blocks = (size - first_aligned) / kBlock;
  copy_block(target, source);
  // A load stalls behind a store to the same address modulo 4096, so run away from the stores.
  if ((reinterpret_cast<std::uintptr_t>(target) - reinterpret_cast<std::uintptr_t>(source) - 1) % 4096 <
      512) {
    for (std::size_t block = blocks; block-- > 0;) {
      copy_block(target + first_aligned + block * kBlock, source + first_aligned + block * kBlock);
    }
  } else {
    for (std::size_t block = 0; block < blocks; ++block) {
      copy_block(target + first_aligned + block * kBlock, source + first_aligned + block * kBlock);
    }
  }
  copy_block(target + size - kBlock, source + size - kBlock);
}

#if defined(__x86_64__)
[[gnu::target("avx2")]] void copy_wide_blocks(std::byte* target, const std::byte* source, std::size_t size) {
  copy_blocks(target, source, size);
}

// Intel's string copy spares the read of each line that it overwrites. AMD's is slow unless both are aligned.
bool prefers_string_copy(std::size_t size) { return size >= 16 * 1024 && __builtin_cpu_is("intel"); }

void copy_string(std::byte* target, const std::byte* source, std::size_t size) {
  const std::size_t first_aligned = -reinterpret_cast<std::uintptr_t>(target) % 64;
  copy_block(target, source);
  target += first_aligned;
  source += first_aligned;
  size -= first_aligned;
  asm volatile("rep movsb" : "+D"(target), "+S"(source), "+c"(size) : : "memory");
}
#endif

}  // namespace

void copy_many_bytes(std::byte* target, const std::byte* source, std::size_t size) {
  if (size <= 32) return copy_both_ends<16>(target, source, size);
  if (size <= 64) return copy_both_ends<32>(target, source, size);
  if (size <= kBlock) return copy_both_ends<64>(target, source, size);
#if defined(__x86_64__)
  if (prefers_string_copy(size)) return copy_string(target, source, size);
  if (__builtin_cpu_supports("avx2")) return copy_wide_blocks(target, source, size);
#endif
  copy_blocks(target, source, size);
}

}  // namespace weft

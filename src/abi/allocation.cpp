// Each library's own operator new, which the program never sees.

#include <new>

#include "base/reserve.h"

void* operator new(std::size_t size) {
  if (void* block = weft::allocate_or_borrow(size)) return block;
  throw std::bad_alloc();
}

void operator delete(void* block) noexcept { weft::free_or_return(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { weft::free_or_return(block); }

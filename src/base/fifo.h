#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "base/inlining.h"

namespace weft {

// A queue that takes no memory until used and, unlike std::deque, none anew once it has grown.
template <typename Item>
class Fifo {
 public:
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::uint32_t size() const { return size_; }
  Item& operator[](std::uint64_t position) { return items_[(first_ + position) & (capacity_ - 1)]; }
  const Item& operator[](std::uint64_t position) const {
    return items_[(first_ + position) & (capacity_ - 1)];
  }
  Item& front() { return items_[first_]; }
  [[nodiscard]] const Item& front() const { return items_[first_]; }
  Item& back() { return (*this)[size_ - 1]; }

  void reserve(std::uint32_t size) {
    while (capacity_ < size) grow();
  }
  void push(Item item) {
    if (size_ == capacity_) grow();
    (*this)[size_++] = std::move(item);
  }
  void pop() {
    first_ = (first_ + 1) & (capacity_ - 1);
    --size_;
  }
  void clear() { size_ = 0; }
  void release() { *this = {}; }

 private:
  WEFT_RARE void grow() {
    const std::uint32_t capacity = std::max(capacity_ * 2, 2U);
    auto items = std::make_unique<Item[]>(capacity);
    for (std::uint32_t position = 0; position < size_; ++position) {
      items[position] = std::move((*this)[position]);
    }
    items_ = std::move(items);
    capacity_ = capacity;
    first_ = 0;
  }

  std::unique_ptr<Item[]> items_;
  std::uint32_t capacity_ = 0;
  std::uint32_t first_ = 0;
  std::uint32_t size_ = 0;
};

}  // namespace weft

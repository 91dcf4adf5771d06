#pragma once

#include <cstdint>
#include <memory>
#include <utility>

namespace weft::spray {

// A queue that, unlike std::deque, can hold no memory at all. That is what keeps an idle peer small.
template <typename Item>
class Ring {
 public:
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::uint32_t size() const { return size_; }
  Item& operator[](std::uint64_t index) { return items_[(head_ + index) & (capacity_ - 1)]; }
  const Item& operator[](std::uint64_t index) const { return items_[(head_ + index) & (capacity_ - 1)]; }

  void reserve(std::uint32_t size) {
    while (capacity_ < size) grow();
  }
  void push(Item item) {
    if (size_ == capacity_) grow();
    (*this)[size_++] = std::move(item);
  }
  void pop() {
    ++head_;
    --size_;
  }
  void release() { *this = {}; }

 private:
  void grow() {
    const std::uint32_t capacity = capacity_ == 0 ? 4 : 2 * capacity_;
    auto items = std::make_unique<Item[]>(capacity);
    for (std::uint32_t index = 0; index < size_; ++index) items[index] = std::move((*this)[index]);
    items_ = std::move(items);
    capacity_ = capacity;
    head_ = 0;
  }

  std::unique_ptr<Item[]> items_;
  std::uint32_t capacity_ = 0;
  std::uint32_t head_ = 0;
  std::uint32_t size_ = 0;
};

}  // namespace weft::spray

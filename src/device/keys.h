#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <span>
#include <vector>

#include "device/domains.h"
#include "transport/link.h"
#include "transport/pieces.h"

namespace weft::device {

class Region;

// The right that every region has and no window does.
inline constexpr std::uint32_t kLocalRead = 1U << 31;
inline constexpr std::uint32_t kRemoteRights =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

// What a key opens.
struct Key {
  std::uint32_t value = 0;
  std::uint32_t rights = 0;  // None while a window is unbound.
  const Domain* domain = nullptr;
  std::uint64_t start = 0;  // The address by which work requests name the first byte.
  std::uint64_t size = 0;
  std::uintptr_t memory = 0;
  Region* region = nullptr;
  ibv_mw* window = nullptr;
  std::uint32_t only_qp = 0;
  bool permitted = false;  // A peer may hold a permit for it.

  [[nodiscard]] std::byte* at(std::uint64_t address) const {
    return reinterpret_cast<std::byte*>(memory + (address - start));
  }
  [[nodiscard]] bool covers(std::uint64_t address, std::uint64_t length) const {
    return address >= start && address - start <= size && length <= size - (address - start);
  }
  [[nodiscard]] bool on_demand() const { return (rights & IBV_ACCESS_ON_DEMAND) != 0; }
};

// Part of a work request's buffers, as memory.
struct LocalMemory {
  transport::Pieces pieces;
  Region* region = nullptr;  // Of the last piece.
  bool on_demand = false;
};

// Puts an incoming payload of this length, or the first part of it, into a work request's buffers.
inline transport::Pulled place(const LocalMemory& memory, transport::Payload payload, std::uint32_t length) {
  if (length == 0) return {};
  if (payload.bytes == nullptr) return payload.puller->pull(memory.pieces, memory.on_demand);
  transport::scatter(memory.pieces, payload.bytes);
  return {length};
}

// The one place where keys, bounds and rights are checked.
class KeyTable {
 public:
  KeyTable() : slots_(64) {}

  // Gives the key a value that is hard to guess.
  void insert(Key& key);
  void erase(const Key& key);

  // Ignores the low byte, which a window's owner chooses.
  [[nodiscard]] Key* find_by_index(std::uint32_t value) const {
    Key* key = slots_[value >> 8 & (slots_.size() - 1)];
    return key != nullptr && key->value >> 8 == value >> 8 ? key : nullptr;
  }
  [[nodiscard]] Key* find(std::uint32_t value, const Domain* domain) const {
    Key* key = slots_[value >> 8 & (slots_.size() - 1)];
    return key != nullptr && key->value == value && key->domain == domain ? key : nullptr;
  }

  // Null unless the key allows all of it.
  [[nodiscard]] Key* check(std::uint32_t value, const Domain* domain, std::uint32_t qp, std::uint64_t address,
                           std::uint64_t length, std::uint32_t rights) const {
    Key* key = find(value, domain);
    const bool allowed = key != nullptr && (key->rights & rights) == rights && key->covers(address, length) &&
                         (key->only_qp == 0 || key->only_qp == qp);
    return allowed ? key : nullptr;
  }

  // Finds `length` bytes of the buffers from `offset` on, which must lie within them. False for a bad key.
  bool locate(std::span<const ibv_sge> buffers, const Domain* domain, std::uint64_t offset,
              std::uint64_t length, std::uint32_t rights, LocalMemory& found) const {
    if (buffers.size() == 1 && length != 0)
      return add_piece(buffers[0], domain, offset, length, rights, found);
    for (const ibv_sge& buffer : buffers) {
      if (length == 0) break;
      if (offset >= buffer.length) {
        offset -= buffer.length;
        continue;
      }
      const std::uint64_t size = std::min(buffer.length - offset, length);
      if (!add_piece(buffer, domain, offset, size, rights, found)) return false;
      length -= size;
      offset = 0;
    }
    return true;
  }

  // As ibv_advise_mr, for one range.
  void prefetch(const ibv_sge& range, const Domain* domain, ibv_advise_mr_advice advice) const;

  // With nulls among them.
  [[nodiscard]] std::span<Key* const> slots() const { return slots_; }

 private:
  bool add_piece(const ibv_sge& buffer, const Domain* domain, std::uint64_t offset, std::uint64_t size,
                 std::uint32_t rights, LocalMemory& found) const {
    const Key* key = check(buffer.lkey, domain, 0, buffer.addr, offset + size, rights | kLocalRead);
    if (key == nullptr) return false;
    std::byte* start = key->at(buffer.addr + offset);
    if (key->on_demand() && !page_in(start, size, rights != 0)) return false;
    found.pieces.add(start, size);
    found.region = key->region;
    found.on_demand |= key->on_demand();
    return true;
  }
  std::uint32_t next_random();

  std::vector<Key*> slots_;
  std::size_t count_ = 0;
  std::array<std::uint32_t, 64> random_{};
  std::size_t random_left_ = 0;
};

}  // namespace weft::device

#pragma once

#include "base/clock.h"
#include "device/keys.h"

namespace weft::device {

class Engine;

// Memory "on the device": ordinary memory that the program reaches only through verbs.
struct DeviceMemory : ibv_dm, Usable {
  DeviceMemory(ibv_context& owner, Engine& engine, const ibv_alloc_dm_attr& attributes);
  DeviceMemory(const DeviceMemory&) = delete;
  ~DeviceMemory();

  // Null if the range is not all inside.
  [[nodiscard]] std::byte* range(std::uint64_t offset, std::size_t length) const {
    return offset <= size && length <= size - offset ? bytes.get() + offset : nullptr;
  }

  Engine& engine;
  std::size_t size;
  LazyArray<std::byte> bytes;
};

struct RegionShape {
  Domain* domain = nullptr;
  void* memory = nullptr;
  std::size_t size = 0;
  std::uint64_t start = 0;  // As Key::start.
  unsigned access = 0;
  DeviceMemory* device_memory = nullptr;
};

// Registered memory. Nothing is pinned: the region follows its addresses.
class Region : public ibv_mr, public Usable {
 public:
  // What PagePolicy remembers.
  struct PageHistory {
    std::int64_t traffic_until_move = 0;
    Instant pays_off_at;  // Of the last move.
  };

  Region(Engine& engine, const RegionShape& shape);
  Region(const Region&) = delete;
  ~Region();

  // Throws if such a region cannot be registered.
  static void check(const RegionShape& shape);
  // Leaves the region as it was if it throws.
  void reshape(const RegionShape& shape);

  [[nodiscard]] const Key& key() const { return key_; }
  [[nodiscard]] const RegionShape& shape() const { return shape_; }
  PageHistory pages;

 private:
  void take_shape(const RegionShape& shape);
  void withdraw();

  Engine& engine_;
  RegionShape shape_;
  Use<Domain> domain_;
  Use<DeviceMemory> device_memory_;
  Key key_;
};

// A request to bind a window. It names objects by key, as they may be gone when its turn comes.
struct Binding {
  std::uint64_t size;
  std::uint32_t region_key;
  std::uint32_t window_key;
  std::uint32_t access;
};

class Window : public ibv_mw {
 public:
  Window(Engine& engine, Domain& domain, ibv_mw_type window_type);
  Window(const Window&) = delete;
  ~Window();

  // Both are false where verbs forbids it, and then change nothing.
  WEFT_RARE static bool bind(Engine& engine, const Domain* domain, std::uint32_t qp, const Binding& binding,
                             std::uint64_t address, std::uint32_t new_key);
  WEFT_RARE static bool invalidate(Engine& engine, const Domain* domain, std::uint32_t key);

 private:
  void unbind();

  Engine& engine_;
  Use<Domain> domain_;
  Use<Region> region_;
  Key key_;
};

}  // namespace weft::device

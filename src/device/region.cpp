#include "device/region.h"

#include "device/engine.h"

namespace weft::device {
namespace {

constexpr unsigned kKnownAccess = IBV_ACCESS_LOCAL_WRITE | kRemoteRights | IBV_ACCESS_MW_BIND |
                                  IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB |
                                  IBV_ACCESS_OPTIONAL_RANGE;
constexpr unsigned kRemoteChanges = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

// On return nothing reads or writes memory under this key any more.
void revoke(Engine& engine, Key& key) {
  key.rights = 0;
  engine.channels.recall({.start = key.memory, .end = key.memory + key.size});
  if (std::exchange(key.permitted, false)) engine.revoke_permits();
}

}  // namespace

DeviceMemory::DeviceMemory(ibv_context& owner, Engine& of_engine, const ibv_alloc_dm_attr& attributes)
    : ibv_dm{&owner}, engine(of_engine), size(attributes.length) {
  require(
      size != 0 && size <= kDeviceMemoryBytes && attributes.comp_mask == 0 && attributes.log_align_req < 32,
      EINVAL, "the size or alignment of device memory is impossible");
  require(size <= kDeviceMemoryBytes - engine.device_memory_used, ENOMEM, "device memory is used up");
  bytes = make_lazy_array<std::byte>(size);
  engine.device_memory_used += size;
}

DeviceMemory::~DeviceMemory() { engine.device_memory_used -= size; }

void Region::check(const RegionShape& shape) {
  const unsigned access = shape.access;
  require((access & ~kKnownAccess) == 0, EINVAL, "an access flag is unknown");
  require((access & kRemoteChanges) == 0 || (access & IBV_ACCESS_LOCAL_WRITE) != 0, EINVAL,
          "remote write and atomic access need IBV_ACCESS_LOCAL_WRITE");
  const auto address = reinterpret_cast<std::uintptr_t>(shape.memory);
  require(address + shape.size >= address && shape.start + shape.size >= shape.start, EINVAL,
          "the range wraps around the address space");
  const bool present =
      (access & IBV_ACCESS_ON_DEMAND) == 0 && shape.device_memory == nullptr && shape.size != 0;
  require(!present || is_accessible(shape.memory, shape.size, (access & IBV_ACCESS_LOCAL_WRITE) != 0), EFAULT,
          "part of the range is not mapped with the rights asked for");
}

Region::Region(Engine& engine, const RegionShape& shape) : ibv_mr{shape.domain->context}, engine_(engine) {
  engine.inspector->on_registering();
  engine.keys.insert(key_);
  handle = lkey = rkey = key_.value;
  take_shape(shape);
}

Region::~Region() {
  withdraw();
  engine_.keys.erase(key_);
}

void Region::reshape(const RegionShape& shape) {
  require(users == 0, EBUSY, "a window is bound to the region");
  withdraw();
  take_shape(shape);
}

void Region::take_shape(const RegionShape& shape) {
  shape_ = shape;
  domain_ = Use(shape.domain);
  device_memory_ = Use(shape.device_memory);
  pd = shape.domain;
  addr = shape.device_memory != nullptr ? nullptr : shape.memory;
  length = shape.size;
  key_ = {.value = key_.value,
          .rights = shape.access | kLocalRead,
          .domain = shape.domain->protection,
          .start = (shape.access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : shape.start,
          .size = shape.size,
          .memory = reinterpret_cast<std::uintptr_t>(shape.memory),
          .region = this};
  engine_.page_policy.on_registered(*this);
}

void Region::withdraw() {
  engine_.inspector->on_withdrawn(*this);
  revoke(engine_, key_);
  engine_.page_policy.on_withdrawn(*this);
}

Window::Window(Engine& engine, Domain& domain, ibv_mw_type window_type)
    : ibv_mw{.context = domain.context, .pd = &domain, .type = window_type},
      engine_(engine),
      domain_(&domain),
      key_{.domain = domain.protection, .window = this} {
  require(type == IBV_MW_TYPE_1 || type == IBV_MW_TYPE_2, EINVAL, "the window type is unknown");
  engine.keys.insert(key_);
  handle = rkey = key_.value;
}

Window::~Window() {
  unbind();
  engine_.keys.erase(key_);
}

void Window::unbind() {
  if (region_) revoke(engine_, key_);
  region_ = {};
}

bool Window::bind(Engine& engine, const Domain* domain, std::uint32_t qp, const Binding& binding,
                  std::uint64_t address, std::uint32_t new_key) {
  Key* key = engine.keys.find_by_index(binding.window_key);
  if (key == nullptr || key->window == nullptr || key->domain != domain) return false;
  auto& window = *static_cast<Window*>(key->window);
  const bool zero_based = (binding.access & IBV_ACCESS_ZERO_BASED) != 0;
  if (window.type == IBV_MW_TYPE_1 ? zero_based : window.region_ || binding.size == 0) return false;

  const std::uint32_t needed =
      kLocalRead | IBV_ACCESS_MW_BIND | ((binding.access & kRemoteChanges) != 0 ? IBV_ACCESS_LOCAL_WRITE : 0);
  const Key* region = engine.keys.check(binding.region_key, domain, 0, address, binding.size, needed);
  if (binding.size != 0 && region == nullptr) return false;
  window.unbind();
  key->value = (key->value & ~0xffU) | (new_key & 0xff);
  if (binding.size == 0) return true;
  window.region_ = Use(region->region);
  *key = {.value = key->value,
          .rights = (binding.access & kRemoteRights) | (region->rights & IBV_ACCESS_ON_DEMAND),
          .domain = domain,
          .start = zero_based ? 0 : address,
          .size = binding.size,
          .memory = reinterpret_cast<std::uintptr_t>(region->at(address)),
          .region = region->region,
          .window = &window,
          .only_qp = window.type == IBV_MW_TYPE_2 ? qp : 0};
  return true;
}

bool Window::invalidate(Engine& engine, const Domain* domain, std::uint32_t key) {
  const Key* found = engine.keys.find(key, domain);
  if (found == nullptr || found->window == nullptr || found->window->type != IBV_MW_TYPE_2) return false;
  static_cast<Window*>(found->window)->unbind();
  return true;
}

}  // namespace weft::device

#include "cm/options.h"

#include <mutex>

#include "base/error.h"
#include "cm/manager.h"
#include "cm/routing.h"

namespace weft::cm {
namespace {

constexpr std::uint8_t kLongestAckTimeout = 31;

template <typename Value>
Value option_value(const void* value, std::size_t size) {
  require(value != nullptr && size == sizeof(Value), EINVAL, "the option has another size");
  return load_bytes<Value>(static_cast<const std::byte*>(value));
}

void set_id_option(Id& id, int name, const void* value, std::size_t size) {
  const std::lock_guard lock(*id.manager);
  switch (name) {
    case RDMA_OPTION_ID_TOS:
      id.type_of_service = option_value<std::uint8_t>(value, size);
      return;
    case RDMA_OPTION_ID_REUSEADDR: {
      const bool reuse = option_value<int>(value, size) != 0;
      require(id.state == State::kIdle || (reuse && id.state != State::kListening), EINVAL, "too late");
      id.reuse_address = reuse;
      return;
    }
    case RDMA_OPTION_ID_AFONLY:
      require(id.state == State::kIdle || id.state == State::kBound, EINVAL, "too late");
      id.ipv6_only = option_value<int>(value, size) != 0;
      return;
    case RDMA_OPTION_ID_ACK_TIMEOUT: {
      const auto timeout = option_value<std::uint8_t>(value, size);
      require(id.qp_type == IBV_QPT_RC || id.qp_type == IBV_QPT_XRC_SEND, EINVAL,
              "the QP awaits no acknowledgement");
      require(timeout <= kLongestAckTimeout, EINVAL, "the time-out has five bits");
      id.ack_timeout = timeout;
      return;
    }
    default:
      throw Error(ENOSYS, "unknown option");
  }
}

}  // namespace

void set_option(Id& id, int level, int name, const void* value, std::size_t size) {
  if (level == RDMA_OPTION_ID) return set_id_option(id, name, value, size);
  require(level == RDMA_OPTION_IB && name == RDMA_OPTION_IB_PATH, ENOSYS, "unknown option");
  require(value != nullptr && size != 0 && size % sizeof(ibv_path_data) == 0, EINVAL, "not path records");
  // IP routing chooses the way, so a path from the program only stands in for resolving one.
  resolve_route(id);
}

void set_local_ece(Id& id, const ibv_ece* ece) {
  require(id.qp == nullptr && ece != nullptr && ece->vendor_id != 0 && ece->comp_mask == 0, EINVAL,
          "the id has a QP, or the options have no vendor");
  const std::lock_guard lock(*id.manager);
  id.ours.ece_vendor = ece->vendor_id;
  id.ours.ece_options = ece->options;
}

void get_remote_ece(Id& id, ibv_ece* ece) {
  require(id.qp == nullptr && ece != nullptr, EINVAL, "the id has a QP");
  const std::lock_guard lock(*id.manager);
  *ece = {.vendor_id = id.theirs.ece_vendor, .options = id.theirs.ece_options};
}

}  // namespace weft::cm

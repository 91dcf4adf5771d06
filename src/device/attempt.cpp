#include "device/attempt.h"

#include "base/error.h"
#include "base/notice.h"

namespace weft::device {

int absorb(const std::exception& failure) noexcept {
  if (dynamic_cast<const SetupError*>(&failure) != nullptr) notice(failure.what());
  const auto* error = dynamic_cast<const Error*>(&failure);
  return errno = error != nullptr ? error->code() : ENOMEM;
}

}  // namespace weft::device

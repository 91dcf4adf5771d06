#pragma once

#include <exception>

namespace weft::device {

// Sets errno from the failure and returns it. A fault of the set-up is also printed.
int absorb(const std::exception& failure) noexcept;

// Where exceptions end: returns 0 or an errno.
template <typename Body>
int attempt(Body&& body) noexcept {
  try {
    body();
    return 0;
  } catch (const std::exception& failure) {
    return absorb(failure);
  }
}

}  // namespace weft::device

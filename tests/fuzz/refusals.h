#pragma once

#include <stdexcept>

namespace weft::fuzz {

// Bad input must be refused as such. Any other exception is a fault.
template <typename Work>
void unless_refused(const Work& work) {
  try {
    work();
  } catch (const std::invalid_argument&) {
    return;
  }
}

}  // namespace weft::fuzz

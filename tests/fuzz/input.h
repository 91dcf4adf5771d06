#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace weft::fuzz {

// The fuzzer's bytes, read as a list of choices. Past their end every choice is 0.
class Input {
 public:
  explicit Input(std::span<const std::byte> bytes) : rest_(bytes) {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }
  [[nodiscard]] std::string_view text() const {
    return {reinterpret_cast<const char*>(rest_.data()), rest_.size()};
  }

  std::span<const std::byte> bytes(std::size_t most) {
    const auto taken = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }
  template <typename Value>
  Value take() {
    Value value{};
    std::ranges::copy(bytes(sizeof(value)), reinterpret_cast<std::byte*>(&value));
    return value;
  }
  unsigned below(unsigned bound) {
    return (bound <= 256 ? take<std::uint8_t>() : take<std::uint32_t>()) % bound;
  }
  bool chance() { return below(2) != 0; }
  template <typename Value>
  Value pick(std::initializer_list<Value> values) {
    return values.begin()[below(values.size())];
  }

  // Overwrites a few short runs. Damaging a good message reaches the checks behind keys and random numbers,
  // which plain noise never passes.
  void damage(std::span<std::byte> message) {
    for (unsigned runs = pick({0, 0, 1, 1, 2, 6}); runs > 0 && !message.empty(); --runs) {
      const auto rest = message.subspan(take<std::uint16_t>() % message.size());
      std::ranges::copy(bytes(std::min<std::size_t>(1 << below(4), rest.size())), rest.begin());
    }
  }
  template <typename Value>
  Value damaged(Value value) {
    damage(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

 private:
  std::span<const std::byte> rest_;
};

// Ends the process, which is how a fuzzer learns of a fault.
void insist(bool condition, const char* otherwise);

}  // namespace weft::fuzz

#pragma once

#include <cstdlib>
#include <ostream>
#include <utility>
#include <vector>

namespace weft::test {

// Settings under which bytes take a path of their own.
struct Way {
  const char* name;
  const char* transport;
  std::vector<std::pair<const char*, const char*>> variables;

  // For devices opened from now on.
  void choose() const {
    setenv("WEFT_TRANSPORT", transport, 1);
    for (const auto& [variable, value] : variables) setenv(variable, value, 1);
  }
};

inline std::ostream& operator<<(std::ostream& out, const Way& way) { return out << way.name; }

inline const Way kShm{"shm", "shm", {}};
inline const Way kEncryptedTcp{"tcp_encrypted", "tcp", {{"WEFT_ENCRYPT", "on"}}};
inline const Way kSpray{"spray", "spray", {}};

inline std::vector<Way> every_way() {
  return {
      kShm,
      {"shm_rings", "shm", {{"WEFT_SHM_CROSS_COPY", "off"}, {"WEFT_SHM_MOVE_PAGES", "off"}}},
      {"tcp", "tcp", {}},
      {"tcp_threads", "tcp", {{"WEFT_TCP_STREAMS", "2"}, {"WEFT_IO_THREADS", "2"}}},
      kEncryptedTcp,
      kSpray,
      {"spray_encrypted", "spray", {{"WEFT_ENCRYPT", "on"}}},
  };
}

}  // namespace weft::test

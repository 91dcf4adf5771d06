#pragma once

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string>

namespace weft {

// A failed call: the errno for the program, and the cause in words. Thrown on slow paths only, and never
// past the C boundary.
class Error : public std::runtime_error {
 public:
  Error(int code, const std::string& cause) : std::runtime_error(cause), code_(code) {}
  [[nodiscard]] int code() const { return code_; }

 private:
  int code_;
};

// The machine or the settings are wrong, not the call. An errno cannot explain that, so the cause is printed.
class SetupError : public Error {
 public:
  using Error::Error;
};

inline void require(bool condition, int code, const char* cause) {
  if (!condition) throw Error(code, cause);
}

inline bool is_shortage(int code) {
  return code == EMFILE || code == ENFILE || code == ENOMEM || code == ENOBUFS;
}

// For calls that return a negative value and set errno.
template <typename Result>
Result checked(Result result, const char* action) {
  const int code = errno;
  if (result < 0) throw Error(code, std::string(action) + ": " + std::strerror(code));
  return result;
}

}  // namespace weft

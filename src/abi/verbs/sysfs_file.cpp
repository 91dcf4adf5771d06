#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>

#include "abi/export.h"

// Gives the text without its last line end, and its length; -1 if it does not fit with its terminator.
// The file is opened through libc, so that the path shim sees it.
WEFT_EXPORT int ibv_read_sysfs_file(const char* folder, const char* file, char* text, std::size_t size) {
  std::array<char, PATH_MAX> path{};
  if (std::snprintf(path.data(), path.size(), "%s/%s", folder, file) >= PATH_MAX) {
    errno = ENAMETOOLONG;
    return -1;
  }
  const int fd = open(path.data(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return -1;
  ssize_t length = read(fd, text, size);
  close(fd);
  if (length < 0) return -1;
  if (length > 0 && text[length - 1] == '\n') --length;
  if (static_cast<std::size_t>(length) == size) {
    errno = EOVERFLOW;
    return -1;
  }
  text[length] = '\0';
  return static_cast<int>(length);
}

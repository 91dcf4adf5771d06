#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <list>

#include "verbs/harness/peer.h"

namespace weft::test {

// Lowers a limit of this process while it lives.
class Limit {
 public:
  Limit(decltype(RLIMIT_AS) resource, rlim_t value) : resource_(resource) {
    getrlimit(resource, &before_);
    const rlimit lower{value, before_.rlim_max};
    must(setrlimit(resource, &lower), "setrlimit");
  }
  Limit(const Limit&) = delete;
  ~Limit() { setrlimit(resource_, &before_); }

 private:
  decltype(RLIMIT_AS) resource_;
  rlimit before_{};
};

// Takes all descriptors but these.
class FewDescriptors {
 public:
  explicit FewDescriptors(std::size_t left) {
    for (int fd = 0; (fd = dup(STDOUT_FILENO)) >= 0;) taken_.emplace_back(fd);
    for (; left > 0; --left) taken_.pop_back();
  }

 private:
  Limit limit_{RLIMIT_NOFILE, 200};
  std::list<Line> taken_;
};

}  // namespace weft::test

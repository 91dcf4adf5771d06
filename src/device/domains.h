#pragma once

#include <infiniband/verbs.h>
#include <sys/types.h>

#include <map>

#include "device/owned.h"

namespace weft::device {

// Every verb is safe from any thread already, so a thread domain only has to exist.
struct ThreadDomain : ibv_td, Usable {
  explicit ThreadDomain(ibv_context& owner) : ibv_td{&owner} {}
};

// A protection domain, or a parent domain that stands for one.
struct Domain : ibv_pd, Usable {
  Domain(ibv_context& owner, std::uint32_t number) : ibv_pd{&owner, number} {}
  Domain(Domain& original, ThreadDomain* thread_domain)
      : ibv_pd(original), protection(original.protection), stands_for(&original), threads(thread_domain) {}

  static Domain& of(ibv_pd* domain) { return *static_cast<Domain*>(domain); }

  const Domain* protection = this;  // What keys are checked against.
  Use<Domain> stands_for;
  Use<ThreadDomain> threads;
};

struct SharedReceiveQueue;

// What all openings of one XRC domain have in common.
struct XrcShare {
  std::map<std::uint32_t, SharedReceiveQueue*> queues;
};

struct XrcDomain : ibv_xrcd, Usable {
  XrcDomain(ibv_context& owner, std::shared_ptr<XrcShare> common)
      : ibv_xrcd{&owner}, share(std::move(common)) {}

  std::shared_ptr<XrcShare> share;
};

// Finds XRC domains by the file that names them, within this process.
class XrcFiles {
 public:
  std::shared_ptr<XrcShare> open(int fd, int flags);

 private:
  std::map<std::pair<dev_t, ino_t>, std::weak_ptr<XrcShare>> shares_;
};

}  // namespace weft::device

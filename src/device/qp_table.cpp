#include "device/qp_table.h"

#include "base/random.h"
#include "device/engine.h"
#include "device/queue_pair.h"

namespace weft::device {

QpTable::QpTable(Engine& engine) : engine_(engine), alarm_(engine.reactor, [this] { wake_sleepers(); }) {}

QpTable::~QpTable() = default;

bool QpTable::has_given_out(std::uint32_t number) const {
  const std::size_t slot = number >> kBitsInPort;
  if (slot >= blocks_.size() || !blocks_[slot]) return false;
  return (blocks_[slot]->next - number) % kQpsInPort < blocks_[slot]->passed;
}

std::uint32_t QpTable::choose_number() {
  require(size_ < kMostQps, ENOMEM, "there are too many QPs");
  transport::Network& network = engine_.start_network();
  for (std::size_t index = 0;; ++index) {
    if (index == network.ports().size()) network.claim_port();
    const std::uint32_t slot = network.ports()[index] - engine_.settings.first_port;
    if (slot >= blocks_.size()) blocks_.resize(slot + 1);
    if (!blocks_[slot]) {
      blocks_[slot].reset(make_lazy_array<Block>(1).release());
      blocks_[slot]->next = random_value<std::uint32_t>();
    }
    Block& block = *blocks_[slot];
    if (block.used == kQpsInPort) continue;
    do {
      block.next = (block.next + 1) % kQpsInPort;
      ++block.passed;
    } while (block.qps[block.next] != nullptr);
    return slot << kBitsInPort | block.next;
  }
}

QueuePair& QpTable::insert(std::unique_ptr<QueuePair> qp) {
  const std::uint32_t number = qp->number;
  Block& block = *blocks_[number >> kBitsInPort];
  ++block.used;
  ++size_;
  return *(block.qps[number % kQpsInPort] = qp.release());
}

void QpTable::destroy(QueuePair& qp) {
  qp.reset();
  const std::unique_ptr<QueuePair> doomed(&qp);
  Block& block = *blocks_[qp.number >> kBitsInPort];
  block.qps[qp.number % kQpsInPort] = nullptr;
  --block.used;
  --size_;
}

void QpTable::for_each(const std::function<void(QueuePair&)>& visit) const {
  for (const auto& block : blocks_) {
    if (!block || block->used == 0) continue;
    for (QueuePair* qp : block->qps) {
      if (qp != nullptr) visit(*qp);
    }
  }
}

void QpTable::wake_at(Instant deadline, std::uint32_t number, std::uint8_t attempt) {
  sleepers_.emplace(deadline, Sleeper{number, attempt});
  alarm_.set(sleepers_.begin()->first);
}

void QpTable::wake_sleepers() {
  for (const Instant now = Clock::now(); !sleepers_.empty() && sleepers_.begin()->first <= now;) {
    const Sleeper sleeper = sleepers_.extract(sleepers_.begin()).mapped();
    if (QueuePair* qp = find(sleeper.number)) qp->requester.retry(sleeper.attempt);
  }
  if (!sleepers_.empty()) alarm_.set(sleepers_.begin()->first);
}

}  // namespace weft::device

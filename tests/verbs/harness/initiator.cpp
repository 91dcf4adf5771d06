#include "verbs/harness/initiator.h"

namespace weft::test {

Initiator::Initiator(const std::function<void()>& prepare)
    : peer_([&](const Line& line) {
        prepare();
        serve(line);
      }) {}

void Initiator::serve(const Line& line) {
  const Device device;
  const Buffer buffer(device, kLongest);
  std::unique_ptr<Qp> qp;
  while (line.awaits_more()) {
    const auto order = line.hear<Order>();
    if (order.opcode == IBV_WR_DRIVER1) {
      qp = std::make_unique<Qp>(device);
      qp->connect(line.swap(qp->address()));
      line.meet();
      continue;
    }
    const bool reads = order.opcode == IBV_WR_RDMA_READ && !order.repeats;
    fill_pattern(buffer.data(), order.size, order.seed + reads);
    const Work work = order.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD
                          ? adding(buffer.sge(0, 8), order.remote, 1)
                          : Work(order.opcode, {buffer.sge(0, order.size)}, order.remote);
    ibv_wc_status status = qp->run(work);
    while (order.repeats && status == IBV_WC_SUCCESS && !line.has_news()) status = qp->run(work);
    if (order.repeats) line.meet();
    if (reads && status == IBV_WC_SUCCESS && !holds_pattern(buffer.view(0, order.size), order.seed))
      status = IBV_WC_GENERAL_ERR;
    line.tell(status);
  }
}

void Initiator::connect(const Device& device, const QpOptions& options) {
  qp_ = std::make_unique<Qp>(device, options);
  peer_.tell(Order{});
  qp_->connect(peer_.swap(qp_->address()));
  peer_.meet();
}

ibv_wc_status Initiator::order(const Order& order) {
  peer_.tell(order);
  return peer_.hear<ibv_wc_status>();
}

ibv_wc_status Initiator::stop_repeating() {
  peer_.meet();
  return peer_.hear<ibv_wc_status>();
}

}  // namespace weft::test

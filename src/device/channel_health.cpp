// How a channel finds that its peer is stuck, silent or gone, and what follows for its QPs.

#include "base/notice.h"
#include "device/channel.h"
#include "device/engine.h"
#include "device/queue_pair.h"

namespace weft::device {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCheckEvery = 1s;
constexpr Duration kShortestSilence = 10s;
constexpr const char* kSilentHost = "no answer; the host is down, or the network to it";

}  // namespace

void Channel::note_use() {
  used_ = true;
  if (health_alarm_.deadline() == kNever) health_alarm_.set(Clock::now() + kCheckEvery);
}

bool Channel::is_awaited() const {
  bool awaited = false;
  engine_.qps.for_each(
      [&](QueuePair& qp) { awaited |= qp.requester.channel() == this && !qp.requester.is_idle(); });
  return awaited;
}

void Channel::check_health() {
  const bool used = std::exchange(used_, false);
  if (used) engine_.write_stats(false);
  if (!used && Clock::now() > control_awaited_until_ && !is_awaited()) {
    silence_ = {};
    return;
  }
  health_alarm_.set(Clock::now() + kCheckEvery);
  // Unreliable senders must not wait for ever on a peer that has stopped reading.
  if (!std::exchange(had_room_, !blocked_) && blocked_) {
    stuck_ = true;
    for (std::uint32_t index = 0, count = ready_.size(); index < count; ++index) {
      QueuePair* qp = engine_.qps.find(ready_[index]);
      if (qp != nullptr && !qp->is_reliable()) qp->requester.take_turn(*this);
    }
  }
  silence_ = !link_ || link_->responsive() ? Duration() : silence_ + kCheckEvery;
  if (silence_ >= kShortestSilence) on_silence();
}

void Channel::on_silence() {
  engine_.qps.for_each([&](QueuePair& qp) {
    if (qp.requester.channel() != this || qp.requester.is_idle() || !qp.is_reliable() ||
        qp.patience() > silence_)
      return;
    notice(explain(kSilentHost));
    qp.requester.fail_oldest(IBV_WC_RETRY_EXC_ERR);
  });
  if (is_awaited()) return;
  on_lost(ETIMEDOUT, kSilentHost);
  link_.reset();
}

void Channel::on_lost(int error, const std::string& cause) {
  if (tap) tap->on_lost();
  engine_.inspector->on_lost(*this, explain(cause));
  engine_.writes->commit();
  count_served();
  blocked_ = true;
  paused_ = false;
  direct_access_ = nullptr;
  health_alarm_.set(kNever);
  pause_alarm_.set(kNever);
  engine_.channels.retire(*this);
  // A peer that ends is no news, and the completion says so. Nor is it when datagrams find nobody.
  const bool ended = error == ECONNRESET || error == ECONNREFUSED || error == ESTALE;
  bool worth_a_line = !ended && std::ranges::any_of(backlog_, [](const Queued& each) {
    return each.frame.op != transport::Op::kControl;
  });
  engine_.qps.for_each([&](QueuePair& qp) {
    qp.responder.on_lost(*this);
    const bool failed = qp.requester.on_lost(*this, error, link_ != nullptr);
    worth_a_line |= failed && !(ended && qp.requester.has_lost_a_link());
  });
  if (worth_a_line) notice(explain(cause));
  engine_.control.on_lost(id_, error == ESTALE ? ECONNRESET : error, explain(cause));
}

// A peer on another host that lacks --interface hands out its loopback address, and most likely our own port.
void Channel::explain_absent_qp(std::uint32_t number) const {
  const bool own_port = std::ranges::count(engine_.network->ports(), route_.port) != 0;
  if (route_.remote.is_loopback() && own_port && !engine_.qps.has_given_out(number)) {
    notice(explain("that is this process, which has no such QP; a peer on another host needs --interface"));
  }
}

std::string Channel::explain(const std::string& cause) const {
  if (route_.port == 0)
    return "cannot reach a QP at " + route_.remote.text() + ": its number is none of Weft's";
  return "cannot reach " + route_.remote.text() + " port " + std::to_string(route_.port) + ": " + cause;
}

}  // namespace weft::device

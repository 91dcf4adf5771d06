#include "sim/transport/sequence.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace weft::sim {

void PsnStates::set(std::uint64_t psn, State state) {
  if (psn - base_ >= ring_.size()) {
    std::vector<State> wider(std::bit_ceil(psn - base_ + 64), kUnknown);
    for (std::uint64_t old = base_; old < base_ + ring_.size(); ++old)
      wider[old & (wider.size() - 1)] = at(old);
    ring_ = std::move(wider);
  }
  ring_[psn & (ring_.size() - 1)] = state;
}

PsnStates::State PsnStates::shift() {
  const std::uint64_t psn = base_++;
  return ring_.empty() ? kUnknown : std::exchange(ring_[psn & (ring_.size() - 1)], kUnknown);
}

std::uint64_t SendSequence::next() {
  lowest_lost_ = std::max(lowest_lost_, acknowledged());
  while (lowest_lost_ < next_new_ && states_.at(lowest_lost_) != PsnStates::kLost) ++lowest_lost_;
  return lowest_lost_;
}

void SendSequence::sent(std::uint64_t psn) {
  ++in_flight_;
  if (psn == next_new_) {
    ++next_new_;
  } else {
    states_.set(psn, PsnStates::kResent);
  }
}

std::uint64_t SendSequence::acknowledge_before(std::uint64_t psn) {
  std::uint64_t newly = 0;
  while (acknowledged() < psn) {
    const PsnStates::State state = states_.shift();
    if (PsnStates::in_flight(state)) --in_flight_;
    if (state != PsnStates::kArrived) ++newly;
  }
  return newly;
}

std::uint64_t SendSequence::acknowledge_one(std::uint64_t psn) {
  if (psn < acknowledged() || states_.at(psn) == PsnStates::kArrived) return 0;
  if (PsnStates::in_flight(states_.at(psn))) --in_flight_;
  states_.set(psn, PsnStates::kArrived);
  return 1;
}

bool SendSequence::lose_one(std::uint64_t psn) {
  if (psn < acknowledged() || !PsnStates::in_flight(states_.at(psn))) return false;
  states_.set(psn, PsnStates::kLost);
  --in_flight_;
  lowest_lost_ = std::min(lowest_lost_, psn);
  return true;
}

bool SendSequence::lose_holes_before(std::uint64_t psn) {
  bool any = false;
  for (holes_from_ = std::max(holes_from_, acknowledged()); holes_from_ < psn; ++holes_from_) {
    any |= states_.at(holes_from_) == PsnStates::kUnknown && lose_one(holes_from_);
  }
  return any;
}

bool SendSequence::lose_holes_again() {
  bool any = false;
  for (std::uint64_t psn = acknowledged(); psn < holes_from_; ++psn) any |= lose_one(psn);
  return any;
}

bool SendSequence::lose_all() {
  const bool any = in_flight_ > 0;
  for (std::uint64_t psn = acknowledged(); in_flight_ > 0; ++psn) lose_one(psn);
  return any;
}

ReceiveSequence::Verdict ReceiveSequence::accept(std::uint64_t psn, Recovery recovery) {
  if (psn == expected()) {
    do {
      states_.shift();
    } while (states_.at(expected()) == PsnStates::kArrived);
    last_discarded_ = UINT64_MAX;
    return Verdict::kInOrder;
  }
  if (psn < expected() || states_.at(psn) == PsnStates::kArrived) return Verdict::kDuplicate;
  if (recovery == Recovery::kGoBackN) return Verdict::kDiscarded;
  states_.set(psn, PsnStates::kArrived);
  return Verdict::kKeptOutOfOrder;
}

bool ReceiveSequence::reports_gap(std::uint64_t psn, Time now, Time repeat_after) {
  const bool went_back = psn <= std::exchange(last_discarded_, psn);
  if (!went_back && now - reported_at_ < repeat_after) return false;
  reported_at_ = now;
  return true;
}

}  // namespace weft::sim

#pragma once

#include <cstdint>
#include <vector>

#include "sim/scenario/scenario.h"

// Loss recovery for one connection, in packet sequence numbers (PSNs) that never wrap.
namespace weft::sim {

// A state for each PSN from a moving base. It takes no memory while all are kUnknown.
class PsnStates {
 public:
  enum State : std::uint8_t { kUnknown, kResent, kArrived, kLost };
  static bool in_flight(State state) { return state == kUnknown || state == kResent; }

  [[nodiscard]] std::uint64_t base() const { return base_; }
  [[nodiscard]] State at(std::uint64_t psn) const {
    return psn - base_ < ring_.size() ? ring_[psn & (ring_.size() - 1)] : kUnknown;
  }
  void set(std::uint64_t psn, State state);
  // Moves the base on by one, and returns the state that it had.
  State shift();

 private:
  std::uint64_t base_ = 0;
  std::vector<State> ring_;  // Its size is a power of two.
};

class SendSequence {
 public:
  [[nodiscard]] std::uint64_t acknowledged() const { return states_.base(); }
  [[nodiscard]] std::uint64_t next_new() const { return next_new_; }
  [[nodiscard]] std::uint64_t in_flight() const { return in_flight_; }

  // The lowest lost packet, or else next_new().
  [[nodiscard]] std::uint64_t next();
  void sent(std::uint64_t psn);

  // These return how many packets are newly known to have arrived.
  std::uint64_t acknowledge_before(std::uint64_t psn);
  std::uint64_t acknowledge_one(std::uint64_t psn);

  // These return whether anything is newly known to be lost.
  bool lose_one(std::uint64_t psn);
  // Passes over what has been resent: the packets after a hole say nothing about that.
  bool lose_holes_before(std::uint64_t psn);
  bool lose_holes_again();
  bool lose_all();

 private:
  PsnStates states_;
  std::uint64_t next_new_ = 0;
  std::uint64_t in_flight_ = 0;
  std::uint64_t lowest_lost_ = 0;  // None before this is lost.
  std::uint64_t holes_from_ = 0;
};

class ReceiveSequence {
 public:
  enum class Verdict { kInOrder, kKeptOutOfOrder, kDiscarded, kDuplicate };

  [[nodiscard]] std::uint64_t expected() const { return states_.base(); }
  Verdict accept(std::uint64_t psn, Recovery recovery);
  // Whether go-back-N reports the gap before this discarded packet. It does so once, and again when the
  // sender is seen to have gone back, or when so much time has passed that the report was probably lost.
  bool reports_gap(std::uint64_t psn, Time now, Time repeat_after);

 private:
  PsnStates states_;
  std::uint64_t last_discarded_ = UINT64_MAX;
  Time reported_at_ = 0;
};

}  // namespace weft::sim

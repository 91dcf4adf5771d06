#include "trust/soak_traffic.h"

#include <poll.h>

#include <cstring>
#include <random>
#include <string>

namespace weft::test {
namespace {

constexpr int kLongestBits = 20;
constexpr std::size_t kMargin = 64;
constexpr std::size_t kAreaSize = (std::size_t{1} << kLongestBits) + 2 * kPage;
constexpr int kSendsInRound = 4;

const Pages& pattern() {
  static const Pages pages(kAreaSize);
  [[maybe_unused]] static const bool filled = (pages.fill(1), true);
  return pages;
}

// Made before any fork, so that no new process spends its short life on it.
const Pages& kPattern = pattern();

bool has_hung_up(const Line& line) {
  pollfd watch{line.fd(), POLLRDHUP, 0};
  return poll(&watch, 1, 0) == 1;
}

Remote at(Remote start, std::size_t offset) { return {start.address + offset, start.key}; }

}  // namespace

Exchange::Exchange(const Device& device, const Line& line, int end, std::uint64_t seed, Tally& tally)
    : line_(line),
      end_(end),
      seed_(seed),
      tally_(tally),
      source_(device, kAreaSize),
      landings_(device, kAreas * kAreaSize),
      words_(device, kPage),
      // A time-out of 17 s, so that a starved peer does not count as a dead one.
      qp_(device, {.depth = 8, .timeout = 19}) {
  std::memcpy(source_.data(), kPattern.data(), kAreaSize);
  peer_source_ = swap_or_gone(line, source_.remote());
  peer_landings_ = swap_or_gone(line, landings_.remote());
  peer_words_ = swap_or_gone(line, words_.remote());
  qp_.connect(swap_or_gone(line, qp_.address()));
}

// Every power of two is as likely as the next.
Exchange::Slice Exchange::draw(int end, Area area) const {
  std::minstd_rand random((seed_ + (round_ * kAreas + area) * 2 + end) * 0x9e37'79b9'7f4a'7c15 >> 33);
  const std::size_t longest = std::size_t{1} << random() % (kLongestBits + 1);
  const std::size_t size = 1 + random() % longest;
  return {.from = random() % (kAreaSize - size), .to = kMargin + random() % kPage, .size = size};
}

ibv_sge Exchange::landing(Area area, const Slice& slice) const {
  return landings_.sge(area * kAreaSize + slice.to, slice.size);
}

void Exchange::run_round() {
  // The peer may be one round ahead, so its writes take turns between two areas.
  const Area written = round_ % 2 == 0 ? kWritten : kAlsoWritten;
  const Slice send = draw(end_, kSent);
  const Slice write = draw(end_, written);
  const Slice read = draw(end_, kRead);
  const Slice their_send = draw(1 - end_, kSent);
  const Slice their_write = draw(1 - end_, written);

  qp_.receive(landing(kSent, their_send));
  must(qp_.try_receive({}), "ibv_post_recv");
  qp_.post(sending(source_.sge(send.from, send.size)).immediate(round_));
  qp_.post(writing(source_.sge(write.from, write.size), at(peer_landings_, written * kAreaSize + write.to))
               .immediate(round_));
  qp_.post(reading(landing(kRead, read), at(peer_source_, read.from)));
  qp_.post(adding(words_.sge(8, 8), peer_words_, 1));

  await_sends();
  check(kRead, read);
  if (words_.word(8) != round_) throw std::runtime_error("an atomic was lost or repeated");
  await_receive(their_send.size);
  check(kSent, their_send);
  await_receive(their_write.size);
  check(written, their_write);
  ++round_;
}

void Exchange::await_sends() {
  ibv_wc_status first_error = IBV_WC_SUCCESS;
  for (int count = 0; count < kSendsInRound; ++count) {
    const ibv_wc_status status = qp_.sent().status;
    if (first_error == IBV_WC_SUCCESS) first_error = status;
  }
  if (first_error != IBV_WC_SUCCESS) on_error(first_error);
}

void Exchange::await_receive(std::size_t size) {
  ibv_wc done{};
  int count = 0;
  if (!eventually([&] { return (count = ibv_poll_cq(qp_.recv_cq(), 1, &done)) != 0 || has_hung_up(line_); }))
    throw std::runtime_error("no message came");
  if (count == 0) throw PeerGone();
  if (done.status != IBV_WC_SUCCESS) on_error(done.status);
  if (done.byte_len != size || done.imm_data != round_)
    throw std::runtime_error("a message was lost, repeated or cut");
}

// No byte of the pattern is zero, so neither stale bytes nor stray ones can pass.
void Exchange::check(Area area, const Slice& slice) {
  const std::size_t start = area * kAreaSize + slice.to;
  if (landings_.view(start, slice.size) != kPattern.view(slice.from, slice.size) ||
      !landings_.is_zero(start - kMargin, kMargin) || !landings_.is_zero(start + slice.size, kMargin)) {
    throw std::runtime_error("wrong bytes in area " + std::to_string(area) + ", size " +
                             std::to_string(slice.size) + ", round " + std::to_string(round_));
  }
  std::memset(landings_.data() + start, 0, slice.size);
  ++tally_.messages;
  tally_.bytes += slice.size;
}

void Exchange::on_error(ibv_wc_status status) const {
  if (status == IBV_WC_RETRY_EXC_ERR && eventually([&] { return has_hung_up(line_); })) throw PeerGone();
  throw std::runtime_error(std::string("an error that no death explains: ") + ibv_wc_status_str(status));
}

}  // namespace weft::test

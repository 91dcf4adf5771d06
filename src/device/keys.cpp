#include "device/keys.h"

#include "base/random.h"

namespace weft::device {

void KeyTable::insert(Key& key) {
  require(count_ < 2 * kMostKeys - 1, ENOMEM, "there are too many regions and windows");
  if (2 * (count_ + 1) > slots_.size()) {
    std::vector<Key*> larger(2 * slots_.size());
    for (Key* each : slots_) {
      if (each != nullptr) larger[each->value >> 8 & (larger.size() - 1)] = each;
    }
    slots_ = std::move(larger);
  }
  // Programs use 0 and all ones to mean "no key".
  do {
    key.value = next_random();
  } while (key.value >> 8 == 0 || key.value >> 8 == 0xffffff ||
           slots_[key.value >> 8 & (slots_.size() - 1)] != nullptr);
  slots_[key.value >> 8 & (slots_.size() - 1)] = &key;
  ++count_;
}

void KeyTable::erase(const Key& key) {
  slots_[key.value >> 8 & (slots_.size() - 1)] = nullptr;
  --count_;
}

void KeyTable::prefetch(const ibv_sge& range, const Domain* domain, ibv_advise_mr_advice advice) const {
  const bool writes = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
  const Key* key = find(range.lkey, domain);
  require(key != nullptr && (key->rights & kLocalRead) != 0, ENOENT, "the key is no region's of this domain");
  require(key->on_demand(), EINVAL, "the region is not paged on demand");
  require(!writes || (key->rights & IBV_ACCESS_LOCAL_WRITE) != 0, EPERM, "the region is not writable");
  require(key->covers(range.addr, range.length), EFAULT, "the range is outside the region");
  require(
      advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT || page_in(key->at(range.addr), range.length, writes),
      EFAULT, "part of the range is not mapped");
}

std::uint32_t KeyTable::next_random() {
  if (random_left_ == 0) {
    fill_random(std::as_writable_bytes(std::span(random_)));
    random_left_ = random_.size();
  }
  return random_[--random_left_];
}

}  // namespace weft::device

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>

#include "abi/export.h"

namespace {

constexpr int kNoValue = -1;

struct RateRow {
  int rate;
  int mbps;
  int multiple = kNoValue;  // Of 2.5 Gb/s. The ABI gives none for the rates of FDR and EDR lanes.
};

constexpr std::array kRateRows = std::to_array<RateRow>({
    {IBV_RATE_2_5_GBPS, 2'500, 1},
    {IBV_RATE_5_GBPS, 5'000, 2},
    {IBV_RATE_10_GBPS, 10'000, 4},
    {IBV_RATE_14_GBPS, 14'062},
    {IBV_RATE_20_GBPS, 20'000, 8},
    {IBV_RATE_25_GBPS, 25'781},
    {IBV_RATE_28_GBPS, 28'125, 11},
    {IBV_RATE_30_GBPS, 30'000, 12},
    {IBV_RATE_40_GBPS, 40'000, 16},
    {IBV_RATE_50_GBPS, 53'125, 20},
    {IBV_RATE_56_GBPS, 56'250},
    {IBV_RATE_60_GBPS, 60'000, 24},
    {IBV_RATE_80_GBPS, 80'000, 32},
    {IBV_RATE_100_GBPS, 103'125},
    {IBV_RATE_112_GBPS, 112'500},
    {IBV_RATE_120_GBPS, 120'000, 48},
    {IBV_RATE_168_GBPS, 168'750},
    {IBV_RATE_200_GBPS, 206'250},
    {IBV_RATE_300_GBPS, 309'375},
    {IBV_RATE_400_GBPS, 425'000, 160},
    {IBV_RATE_600_GBPS, 637'500, 240},
    // Older headers have no names for these two.
    {23, 850'000, 320},
    {24, 1'275'000, 480},
});

RateRow rate_row(int RateRow::*column, int value) {
  const auto* row = std::ranges::find(kRateRows, value, column);
  return row == kRateRows.end() || value == kNoValue ? RateRow{IBV_RATE_MAX, kNoValue} : *row;
}

}  // namespace

WEFT_EXPORT int ibv_rate_to_mult(ibv_rate rate) { return rate_row(&RateRow::rate, rate).multiple; }

WEFT_EXPORT int ibv_rate_to_mbps(ibv_rate rate) { return rate_row(&RateRow::rate, rate).mbps; }

WEFT_EXPORT ibv_rate mult_to_ibv_rate(int multiple) {
  return static_cast<ibv_rate>(rate_row(&RateRow::multiple, multiple).rate);
}

WEFT_EXPORT ibv_rate mbps_to_ibv_rate(int mbps) {
  return static_cast<ibv_rate>(rate_row(&RateRow::mbps, mbps).rate);
}

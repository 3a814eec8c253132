// Dense ranks of a column of numbers.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "batches.hpp"
#include "buffer.hpp"
#include "entry.hpp"

namespace leastloss {

// Divides the values' range into equal steps, about 16 for each row, and radix sorts the rows by
// step in two passes. Most rows are then alone in their step. Rows that share one are ranked
// recursively.
class Ranker {
 public:
  Ranker(std::span<const double> values, std::uint32_t* ranks) : values_(values), ranks_(ranks) {}

  // Fills the ranks and returns their number. NaN has a last rank of its own, and -0.0 equals 0.0.
  std::uint32_t run() {
    Item* items = items_.reserve(2 * values_.size());
    std::size_t present = 0;
    for (Row row = 0; row < values_.size(); ++row) {
      if (!std::isnan(values_[row])) items[present++].row = row;
    }
    if (present) rank({items, present}, 0);
    if (present == values_.size()) return next_;
    for (Row row = 0; row < values_.size(); ++row) {
      if (std::isnan(values_[row])) ranks_[row] = next_;
    }
    return next_ + 1;
  }

 private:
  struct Item {
    Row row;
    std::uint32_t step;
  };
  static constexpr std::size_t kFewItems = 24;
  static constexpr int kMostRounds = 4;  // Values of very many magnitudes would need far more.

  void rank(std::span<Item> items, int round) {
    if (items.size() <= kFewItems) return rank_by_comparing(items);
    const auto [low, high] = range_of(items);
    if (low == high) {
      for (const Item item : items) ranks_[item.row] = next_;
      return void(++next_);
    }
    const int digit_bits = std::min(12, int(std::bit_width(items.size()) + 5) / 2);
    const double scale = ((1 << 2 * digit_bits) - 1) / (high - low);
    if (round == kMostRounds || !std::isnormal(scale)) return rank_by_comparing(items);
    sort_by_step(items, low, scale, digit_bits);
    rank_by_step(items, round);
  }

  std::pair<double, double> range_of(std::span<const Item> items) const {
    // Two running minima and maxima, so that each comparison need not wait for the last.
    const double first = values_[items[0].row];
    double lows[] = {first, first}, highs[] = {first, first};
    for (std::size_t at = items.size() % 2; at < items.size(); at += 2) {
      for (int turn : {0, 1}) {
        lows[turn] = std::min(lows[turn], values_[items[at + turn].row]);
        highs[turn] = std::max(highs[turn], values_[items[at + turn].row]);
      }
    }
    return {std::min(lows[0], lows[1]), std::max(highs[0], highs[1])};
  }

  // Ranks items that are sorted by step. If the values within a step turn out not to ascend, that
  // step's items are sorted and ranked again.
  void rank_by_step(std::span<Item> items, int round) {
    constexpr std::size_t kAhead = 16;
    const double* values = values_.data();
    std::uint32_t *ranks = ranks_, last = next_;
    double previous = values[items[0].row];
    for (std::size_t at = 0; at < items.size(); ++at) {
      if (at + kAhead < items.size()) __builtin_prefetch(values + items[at + kAhead].row);
      const Item item = items[at];
      const double value = values[item.row];
      if (value < previous) {
        std::size_t begin = at;
        while (begin > 0 && items[begin - 1].step == item.step) --begin;
        while (at + 1 < items.size() && items[at + 1].step == item.step) ++at;
        next_ = ranks[items[begin].row];
        rank(items.subspan(begin, at + 1 - begin), round + 1);
        last = next_ - 1;  // The next step's values exceed all of these, including `previous`.
        continue;
      }
      ranks[item.row] = last += value > previous;
      previous = value;
    }
    next_ = last + 1;
  }

  // Rounding may put two values in one step, but never reverses their order.
  void sort_by_step(std::span<Item> items, double low, double scale, int digit_bits) {
    const std::uint32_t digits = 1 << digit_bits, last_digit = digits - 1;
    starts_.assign(2 * digits, 0);
    std::uint32_t *by_low = starts_.data(), *by_high = by_low + digits;
    const double* values = values_.data();
    for (Item& item : items) item.step = std::int32_t((values[item.row] - low) * scale);
    in_batches<Item, 8>(
        items, [](Item item) { return item.step; },
        [=](Item, std::uint32_t step) {
          ++by_low[step & last_digit], ++by_high[step >> digit_bits];
        });
    std::exclusive_scan(by_low, by_low + digits, by_low, 0u);
    std::exclusive_scan(by_high, by_high + digits, by_high, 0u);
    const auto sort = [&](const Item* from, Item* to, std::uint32_t* starts, int shift) {
      deal_out<8>(
          items.size(), starts, [=](std::size_t at) { return from[at]; },
          [=](Item item) { return item.step >> shift & last_digit; },
          [=](Item item, std::uint32_t at) { to[at] = item; });
    };
    Item* spare = items_.data() + values_.size();
    sort(items.data(), spare, by_low, 0);
    sort(spare, items.data(), by_high, digit_bits);
  }

  void rank_by_comparing(std::span<Item> items) {
    const auto value_of = [values = values_.data()](Item item) { return values[item.row]; };
    std::ranges::sort(items, {}, value_of);
    double previous = value_of(items[0]);
    for (const Item item : items) {
      ranks_[item.row] = next_ += value_of(item) != previous;
      previous = value_of(item);
    }
    ++next_;
  }

  const std::span<const double> values_;
  std::uint32_t* const ranks_;
  std::uint32_t next_ = 0;
  Buffer<Item> items_;
  std::vector<std::uint32_t> starts_;
};

}  // namespace leastloss

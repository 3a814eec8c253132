// The training rows as the search sees them: a rank per row and feature, and each row's weight.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "batches.hpp"
#include "buffer.hpp"
#include "entry.hpp"

namespace leastloss {

enum class Kind : std::uint8_t {
  ordered,
  // A second ordering of a column, with missing values first, so that they can go to either side.
  missing_first,
  subsets,
  multiway,
  many_subsets,  // A categorical column with more than `kMaxSubsetLevels` levels.
  level_order,   // One ordering of a `many_subsets` column's levels, cut like numbers.
};

inline bool is_ordered(Kind kind) {
  return kind == Kind::ordered || kind == Kind::missing_first || kind == Kind::level_order;
}

struct Feature {
  Kind kind;
  std::uint32_t levels;
  const std::uint32_t* ranks;
};

class Table {
 public:
  Table(std::vector<Feature> features_, std::vector<double> weights_, std::vector<double> counts_)
      : features(std::move(features_)), weights(std::move(weights_)), counts(std::move(counts_)) {
    if (counts.size() != weights.size()) throw std::invalid_argument("one count per row is needed");
    if (weights.empty() || weights.size() >= (1u << 31)) throw std::invalid_argument("row count");
    for (const Feature& feature : features) {
      check(feature);
      has_multiway |= feature.kind == Kind::multiway;
    }
  }

  std::size_t size() const { return weights.size(); }

  // The features are sorted on first use, since the quick greedy grower keeps orders of its own.
  const Entry* sorted(std::size_t feature) const {
    const std::lock_guard lock(mutex_);
    if (!is_sorted_) {
      Entry* entries = entries_.reserve(features.size() * size());
      for (const Feature& one : features) {
        sort(one, [=](Entry entry, std::uint32_t at) { entries[at] = entry; });
        entries += size();
      }
      is_sorted_ = true;
    }
    return entries_.data() + feature * size();
  }

  // Calls `put(entry, position)` for each row. Rows of one rank stay in order.
  template <class Put>
  void sort(const Feature& feature, Put put) const {
    const std::uint32_t* ranks = feature.ranks;
    std::vector<std::uint32_t> starts(std::size_t{feature.levels} + 1);
    std::uint32_t* sizes = starts.data() + 1;
    in_batches<std::uint32_t, 8>({ranks, size()}, std::identity(),
                                 [=](std::uint32_t rank, std::uint32_t) { ++sizes[rank]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    deal_out<8>(
        size(), starts.data(), [=](std::size_t row) { return Entry{Row(row), ranks[row]}; },
        [](Entry entry) { return entry.rank; }, put);
  }

  const std::vector<Feature> features;
  const std::vector<double> weights;
  // How many of the user's rows each row stands for, for the minimum leaf size.
  const std::vector<double> counts;
  // The sweeps add up only weights, so they can enforce a least leaf size only if this holds.
  const bool weights_are_counts = weights == counts;
  const bool unweighted = std::ranges::all_of(weights, [](double weight) { return weight == 1; });
  bool has_multiway = false;

 private:
  void check(const Feature& feature) const {
    if (feature.kind == Kind::subsets && feature.levels > kMaxSubsetLevels) {
      throw std::invalid_argument("too many levels for a search of all subsets");
    }
    std::uint32_t highest = 0;
    for (std::uint32_t rank : std::span(feature.ranks, size())) highest = std::max(highest, rank);
    if (highest >= feature.levels) throw std::invalid_argument("rank out of range");
  }

  mutable std::mutex mutex_;
  mutable bool is_sorted_ = false;
  mutable Buffer<Entry> entries_;
};

}  // namespace leastloss

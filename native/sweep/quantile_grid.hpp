// A grid of predictions for one node, and a cost for each row at each of them, such that any leaf's
// quantile loss is at least the least of its rows' summed costs.
//
// The grid spans the node's targets, so a leaf's best prediction lies between two neighbours on it.
// Over that interval, the loss of a row whose target is not strictly inside is a line. The loss of
// a row inside is at least any line through zero at its target, with a slope between the loss's
// two. A sum of lines is least at an end. So a row's costs are its losses, except at the ends of
// its own interval, where they lie on such a line. The bound falls short by about the square of the
// spacing, and is exact if every target is on the grid.
// A row's base is its loss at the node's own quantile. The base is subtracted from its costs, which
// are then rounded down to a unit that is a power of two. Both steps help trees of equal loss to
// get exactly equal bounds.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "quantile_job.hpp"

namespace leastloss {

struct WeightedValue {
  double value, weight;
};

struct QuantileTarget {
  std::span<const WeightedValue> points;  // In order of value.
  std::span<const std::uint32_t> places;  // By row: its place among them.
  double under, over;
};

// The least power of two such that `total` is under 2^`bits` of that unit.
inline double unit_for(double total, int bits) {
  return std::ldexp(1.0, std::ilogb(std::max(total, 1e-250)) + 1 - bits);
}

class QuantileGrid {
 public:
  QuantileGrid(double under, double over) : under_(under), over_(over) {}

  // `points` are the node's rows in order of value. They must outlive the calls that follow.
  void fit(std::span<const WeightedValue> points, std::size_t size) {
    points_ = points;
    find_levels();
    choose_values(size);
    values_.resize(size, values_.back());
    choose_unit();
  }

  double unit() const { return unit_; }
  double leaf_loss() const { return leaf_loss_; }
  double base_of(WeightedValue point) const { return loss_of(point, quantile_); }

  // Writes a line of costs for each row. The sum of any rows' costs fits in 32 bits.
  void write_costs(const sweep::QuantileKernels& kernels, std::int32_t* costs) const {
    const double per_unit = 1 / unit_;
    for_each_point([&](WeightedValue point, std::size_t below) {
      const double base = base_of(point);
      kernels.grid_costs({values_.data(), point.value, under_ * point.weight, over_ * point.weight,
                          base, leaf_loss_, per_unit},
                         costs);
      if (point.value > values_[below]) {
        for (std::size_t end : {below, below + 1}) {
          const double cost = std::min(line_at(point, below, end) - base, leaf_loss_);
          // Truncation may round up by one unit, and the second covers the arithmetic.
          costs[end] = std::int32_t(cost * per_unit) - 2;
        }
      }
      costs += values_.size();
    });
  }

 private:
  // The same arithmetic as the kernel's, so that a cost at the node's quantile is exactly 0.
  double loss_of(WeightedValue point, double prediction) const {
    const double error = point.value - prediction;
    return std::max(under_ * point.weight * error, -(over_ * point.weight) * error);
  }

  // For a point strictly inside a grid interval: the height, at one `end`, of the line that bounds
  // its loss. The line is equally far below the loss at both ends. But it is exact at the node's
  // quantile if many rows have that value, since most leaves will then predict it.
  double line_at(WeightedValue point, std::size_t below, std::size_t end) const {
    const double low = values_[below], high = values_[below + 1];
    double along = (point.value - low) / (high - low);
    if (has_common_quantile_ && low == quantile_) along = 1;
    if (has_common_quantile_ && high == quantile_) along = 0;
    return (over_ * (1 - along) - under_ * along) * point.weight * (values_[end] - point.value);
  }

  // Calls `visit(point, below)`, where `below` indexes the last grid value at or below the point's.
  template <class Visit>
  void for_each_point(Visit visit) const {
    std::size_t below = 0;
    for (const WeightedValue point : points_) {
      while (below + 1 < values_.size() && values_[below + 1] <= point.value) ++below;
      visit(point, below);
    }
  }

  // Finds the distinct values and the node's quantile. Only a small leaf can have its quantile far
  // from the node's, so the grid may be coarse there. Each value's weight is therefore scaled by
  // the largest fraction of the node that a leaf with that quantile could hold.
  void find_levels() {
    levels_.clear();
    double total = 0;
    for (const WeightedValue point : points_) {
      if (levels_.empty() || levels_.back().value != point.value) {
        levels_.push_back({point.value, 0});
      }
      levels_.back().weight += point.weight;
      total += point.weight;
    }
    const double wanted = total * (under_ / (under_ + over_));
    double below = 0;
    for (WeightedValue& level : levels_) {
      const double own = level.weight;
      if (below <= wanted) quantile_ = level.value, has_common_quantile_ = own > total / 8;
      const double share = std::min((below + own) / wanted, (total - below) / (total - wanted));
      level.weight = own / total * (share > 0 ? std::min(share, 1.0) : 0);
      below += own;
    }
  }

  // An interval loosens the bound by about its width times the weight inside it. This searches for
  // the least limit on that product at which the grid has no more than `size` values.
  void choose_values(std::size_t size) {
    if (levels_.size() <= size) return space_values(-1);
    double roots = 0;
    for (std::size_t at = 1; at < levels_.size(); ++at) {
      roots += std::sqrt(levels_[at].weight * (levels_[at].value - levels_[at - 1].value));
    }
    double limit = std::max(roots * roots / double(size * size), 1e-300);
    for (int extra_tries = -5;; ++extra_tries) {
      space_values(limit);
      const double fullness = double(values_.size()) / double(size);
      if (fullness <= 1 && (fullness > 0.9 || extra_tries >= 0)) return;
      // The number of values goes as 1 / sqrt(limit). After five tries, any grid that fits will do.
      limit *= fullness * fullness * (extra_tries < 0 ? 1.05 : extra_tries + 1.3);
    }
  }

  // Makes each interval as wide as the limit allows. The ends and the quantile are always kept.
  void space_values(double limit) {
    values_.assign(1, levels_[0].value);
    double inside = 0;
    for (std::size_t at = 1; at < levels_.size(); ++at) {
      inside += levels_[at].weight;
      if (at + 1 == levels_.size() || levels_[at].value == quantile_ ||
          inside * (levels_[at + 1].value - values_.back()) > limit) {
        values_.push_back(levels_[at].value);
        inside = 0;
      }
    }
  }

  // Chooses the finest unit in which no sum of costs overflows. Each cost is capped at the node's
  // loss, since a cost that high already rules out that prediction for any leaf.
  void choose_unit() {
    leaf_loss_ = 0;
    for (const WeightedValue point : points_) leaf_loss_ += base_of(point);
    double positive = 0, negative = leaf_loss_;
    for_each_point([&](WeightedValue point, std::size_t below) {
      const double most = std::max(loss_of(point, values_[0]), loss_of(point, values_.back()));
      positive += std::min(most, leaf_loss_);
      if (point.value == values_[below]) return;
      negative -= std::min(line_at(point, below, below), line_at(point, below, below + 1));
    });
    unit_ = unit_for(std::max(positive, negative), 30);
  }

  const double under_, over_;
  std::span<const WeightedValue> points_;
  std::vector<WeightedValue> levels_;
  std::vector<double> values_;
  double quantile_ = 0, leaf_loss_ = 0, unit_ = 1;
  bool has_common_quantile_ = false;
};

}  // namespace leastloss

// Quantile loss; absolute loss is the case with equal slopes.
#pragma once

#include <bit>
#include <optional>

#include "../stump.hpp"
#include "../sweep/quantile_sweeper.hpp"
#include "running_quantile.hpp"

namespace leastloss {

class Pinball {
 public:
  // `under` is the cost of predicting one unit too little, and `over` of one unit too much.
  // A `careful` loss has no sweep, whose rounding error grows with the loss of a whole node.
  Pinball(const Table& table, const std::vector<double>& values, double under, double over,
          bool careful)
      : under_(under), over_(over), careful_(careful), places_(values.size()) {
    std::vector<Row> rows(values.size());
    std::iota(rows.begin(), rows.end(), Row{0});
    std::stable_sort(rows.begin(), rows.end(), [&](Row a, Row b) { return values[a] < values[b]; });
    for (Row row : rows) {
      places_[row] = static_cast<std::uint32_t>(points_.size());
      points_.push_back({values[row], table.weights[row]});
      if (table.unweighted) values_.push_back(values[row]);
    }
  }

  static constexpr bool kSortsExactly = false;

  std::optional<RunningQuantile> running() const {
    if (values_.empty()) return std::nullopt;
    return RunningQuantile(places_, values_, under_, over_);
  }

  // A running weighted quantile: the rows are a bit set in order of value, with a pointer into it.
  class Tally {
   public:
    explicit Tally(const Pinball& target)
        : target_(&target), present_(target.points_.size() / 64 + 1) {}

    void clear() {
      std::fill(present_.begin(), present_.end(), 0);
      empty_ = true;
      cost_ = pull_ = 0;
    }

    void add(Row row) {
      const Point* points = target_->points_.data();
      const double under = target_->under_, over = target_->over_, both = under + over;
      const std::uint32_t place = target_->places_[row];
      present_[place / 64] |= std::uint64_t{1} << place % 64;
      if (empty_) at_ = lowest_ = highest_ = place;
      empty_ = false;
      lowest_ = std::min(lowest_, place);
      highest_ = std::max(highest_, place);
      // Move the quantile first, and then add the new row's loss. Every increment is then positive,
      // so a heavy row's loss is never added and subtracted, which would cancel the others' digits.
      const double slopes[2] = {-over, under}, weight = points[place].weight;
      const auto own_pull = [&](bool is_above) { return slopes[is_above] * weight; };
      const auto turn = [&](std::uint32_t at) {
        return at == place ? 0 : both * points[at].weight;
      };
      while (pull_ + own_pull(place > at_) > 0 && at_ < highest_) {
        const std::uint32_t next = next_above();
        cost_ -= pull_ * (points[next].value - points[at_].value);
        pull_ -= turn(at_ = next);
      }
      for (double pull_below;
           (pull_below = pull_ + turn(at_)) + own_pull(place >= at_) < 0 && at_ > lowest_;) {
        const std::uint32_t next = next_below();
        cost_ += pull_below * (points[at_].value - points[next].value);
        pull_ = pull_below;
        at_ = next;
      }
      const double pull = own_pull(place > at_);
      cost_ += pull * (points[place].value - points[at_].value);
      pull_ += pull;
    }

    double cost() const { return cost_; }
    double position() const { return target_->points_[at_].value; }

   private:
    std::uint32_t next_above() const {
      std::uint32_t word = at_ / 64;
      std::uint64_t bits = present_[word] & (~std::uint64_t{1} << at_ % 64);
      while (!bits) bits = present_[++word];
      return word * 64 + std::countr_zero(bits);
    }
    std::uint32_t next_below() const {
      std::uint32_t word = at_ / 64;
      std::uint64_t bits = present_[word] & ((std::uint64_t{1} << at_ % 64) - 1);
      while (!bits) bits = present_[--word];
      return word * 64 + 63 - std::countl_zero(bits);
    }

    const Pinball* target_;
    std::vector<std::uint64_t> present_;
    bool empty_ = true;
    std::uint32_t at_ = 0, lowest_ = 0, highest_ = 0;
    double cost_ = 0;
    double pull_ = 0;  // How fast the cost falls as the prediction rises from `at_`.
  };

  std::unique_ptr<Sweeper> sweeper(const Table& table, const sweep::Kernels& kernels) const {
    const QuantileTarget target{points_, places_, under_, over_};
    if (careful_ || !QuantileSweeper::suits(table, target)) return nullptr;
    auto scorer = std::make_unique<TallyScorer<Pinball>>(*this, table);
    return std::make_unique<QuantileSweeper>(table, target, std::move(scorer), kernels);
  }

 private:
  using Point = WeightedValue;

  double under_, over_;
  bool careful_;
  std::vector<std::uint32_t> places_;
  std::vector<Point> points_;
  std::vector<double> values_;  // By place, if every weight is 1.
};

}  // namespace leastloss

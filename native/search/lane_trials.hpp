// Solves many candidate root tests at depth two in one pass, with a SIMD lane for each.
#pragma once

#include "problem.hpp"
#include "trial.hpp"

namespace leastloss {

class LaneTrials {
 public:
  LaneTrials(const Problem& problem, std::unique_ptr<Sweeper> sweeper)
      : problem_(problem), sweeper_(std::move(sweeper)) {}

  int prepare(const Node& node) { return sweeper_->prepare(node); }
  bool is_exact() const { return sweeper_->exact; }

  // Raises each trial's lower bounds, which include the unavoidable loss. Returns whether they are
  // the exact costs.
  bool solve(const Node& node, bool sized, std::vector<Trial>& trials, WorkCounter& work_counter) {
    set_masks(node, trials);
    ask_for_stumps(trials);
    const auto any_promising = [&] {
      return std::ranges::any_of(trials, [](const Trial& one) { return one.bound() < one.limit; });
    };
    const bool counts_sizes =
        sweeper_->counts_sizes && (sweeper_->sums_counts || problem_.table.weights_are_counts);
    sweeper_->sweep(0, scores_, work_counter);
    raise_bounds(trials, 0);
    const bool sweeps_again = sized && counts_sizes && any_promising();
    const double min_weight = sweeps_again ? problem_.min_rows : 0;
    if (sweeps_again) {
      sweeper_->sweep(min_weight, scores_, work_counter);
      raise_bounds(trials, min_weight);
    }
    if (!sweeper_->exact && any_promising() && sweeper_->tighten(scores_, work_counter)) {
      raise_bounds(trials, min_weight);
    }
    return sweeper_->exact && (!sized || sweeps_again);
  }

  PlanPtr plan_of(const Trial& trial, std::size_t lane) const {
    const auto below = [&](int side) {
      return splits(trial, side, lane) ? pending_stump() : nullptr;
    };
    return make_plan(trial.cut, {below(0), below(1)});
  }

 private:
  void ask_for_stumps(const std::vector<Trial>& trials) {
    std::uint32_t* wanted = sweeper_->stumps_wanted;
    wanted[0] = wanted[1] = 0;
    for (std::size_t lane = 0; lane < trials.size(); ++lane) {
      wanted[0] |= std::uint32_t(trials[lane].chain->first_leaves > 1) << lane;
      wanted[1] |= std::uint32_t(trials[lane].chain->second_leaves > 1) << lane;
    }
  }

  void raise_bounds(std::vector<Trial>& trials, double min_weight) {
    for (std::size_t lane = 0; lane < trials.size(); ++lane) {
      for (int side : {0, 1}) {
        Side& bounds = side ? trials[lane].point.second : trials[lane].point.first;
        const double cost = cost_of(trials[lane], side, lane);
        if (min_weight == 0) {
          bounds.raise_any(cost);
        } else {
          bounds.raise_sized(scores_.weight[side][lane] < min_weight ? kInfeasible : cost);
        }
      }
    }
  }

  bool splits(const Trial& trial, int side, std::size_t lane) const {
    return (side ? trial.chain->second_leaves : trial.chain->first_leaves) > 1 &&
           scores_.stump[side][lane] + problem_.penalty < scores_.leaf[side][lane];
  }

  double cost_of(const Trial& trial, int side, std::size_t lane) const {
    const double leaf = scores_.leaf[side][lane] + problem_.penalty;
    if ((side ? trial.chain->second_leaves : trial.chain->first_leaves) == 1) return leaf;
    return std::min(leaf, scores_.stump[side][lane] + 2 * problem_.penalty);
  }

  // Sets bit i of a row's mask if the row passes test i. Each bit starts at its commoner value and
  // is flipped for the smaller side of the cut. Tests of one feature share a pass.
  void set_masks(const Node& node, const std::vector<Trial>& trials) {
    sweep::Cell* cells = sweeper_->cells();
    const std::uint32_t size = node.size();
    std::uint64_t keys[sweep::kMaxLanes];
    std::uint32_t mostly_passing = 0;
    for (std::uint32_t lane = 0; lane < trials.size(); ++lane) {
      const Trial& trial = trials[lane];
      keys[lane] =
          std::uint64_t(trial.cut.feature) << 37 | std::uint64_t{trial.point.position} << 5 | lane;
      const bool is_ordered = trial.chain->order->kind != Kind::subsets;
      mostly_passing |= std::uint32_t(is_ordered && trial.point.position > size / 2) << lane;
    }
    in_batches<Row, 8>(node.rows, std::identity(),
                       [=](Row row, Row) { cells[row].mask = mostly_passing; });
    std::sort(keys, keys + trials.size());
    for (std::size_t begin = 0, end = 0; begin < trials.size(); begin = end) {
      const Order& order = *trials[keys[begin] & 31].chain->order;
      std::uint32_t lanes = 0;
      for (; end < trials.size() && keys[end] >> 37 == keys[begin] >> 37; ++end) {
        lanes |= 1u << (keys[end] & 31);
      }
      if (order.kind == Kind::subsets) {
        set_subset_masks(order, size, lanes, trials);
        continue;
      }
      std::uint32_t flips = lanes & ~mostly_passing, at = 0;
      const auto flip_up_to = [&](std::uint32_t position) {
        // Local copies, which a store to a mask cannot alias, stay in registers.
        if (const std::uint32_t bits = flips) {
          in_batches<Entry, 8>(
              {order.entries + at, order.entries + position}, [](Entry entry) { return entry.row; },
              [=](Entry, Row row) { cells[row].mask ^= bits; });
        }
        at = position;
      };
      for (std::size_t index = begin; index < end; ++index) {
        flip_up_to(std::uint32_t(keys[index] >> 5));
        flips ^= 1u << (keys[index] & 31);
      }
      flip_up_to(size);
    }
  }

  void set_subset_masks(const Order& order, std::uint32_t size, std::uint32_t lanes,
                        const std::vector<Trial>& trials) {
    std::uint32_t by_rank[kMaxSubsetLevels] = {};
    for (; lanes; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes);
      for (std::uint32_t rank = 0; rank < kMaxSubsetLevels; ++rank) {
        by_rank[rank] |= (trials[lane].cut.key >> rank & 1) << lane;
      }
    }
    sweep::Cell* cells = sweeper_->cells();
    for (const Entry entry : std::span(order.entries, size))
      cells[entry.row].mask |= by_rank[entry.rank];
  }

  const Problem& problem_;
  const std::unique_ptr<Sweeper> sweeper_;
  sweep::Scores scores_{};
};

}  // namespace leastloss

// Depth two under quantile loss, for one root test at a time: lower bounds from the costs in
// `quantile_grid.hpp`, and a recount of the few columns that those bounds leave open.
#pragma once

#include "quantile_sums.hpp"

namespace leastloss {

class QuantileSweeper final : public Sweeper {
 public:
  // Whether the table's costs fit in memory, and no far outlier makes the unit of cost so coarse
  // that the bounds would rule out nothing.
  static bool suits(const Table& table, const QuantileTarget& target) {
    if (table.size() > kMostRows || table.size() * table.features.size() > kMostCells) return false;
    const double weight = std::accumulate(table.weights.begin(), table.weights.end(), 0.0);
    const double range = target.points.back().value - target.points.front().value;
    if (!(range * weight > 1e-200 && range * weight < 1e200)) return false;
    QuantileGrid grid(target.under, target.over);
    grid.fit(target.points, sweep::kGridSizes[1]);
    std::size_t coarse = 0, nonzero = 0;
    for (const WeightedValue point : target.points) {
      const double base = grid.base_of(point);
      nonzero += base > 0;
      coarse += base > 0 && base < kFewestUnitsInRow * grid.unit();
    }
    return coarse <= nonzero * 3 / 4;
  }

  QuantileSweeper(const Table& table, const QuantileTarget& target, std::unique_ptr<Scorer> scorer,
                  const sweep::Kernels& kernels)
      : layout_(table, target, kernels),
        sums_(layout_),
        scorer_(std::move(scorer)),
        cells_(table.size()) {
    exact = false;
    counts_sizes = layout_.counts_sizes;
    sums_counts = true;
  }

  sweep::Cell* cells() override { return cells_.data(); }

  int prepare(const Node& node) override {
    layout_.take(node);
    sums_.reset();
    layout_.job.all_rows = sums_.of_all_rows().by_block();
    layout_.job.skips_blocks = skips_blocks;
    return 1;
  }

  void sweep(double min_weight, sweep::Scores& scores, WorkCounter& work_counter) override {
    min_rows_ = min_weight;
    const QuantileSums::Sums &passing = sums_.of_passing(cells()), &every = sums_.of_all_rows();
    // This only estimates the rows moved, whose number depends on which thread had which test.
    const std::size_t size = layout_.rows.size();
    work_counter.tick(work_of(size / 8 * layout_.job.column_count) + size + 128);
    for (int index : {0, 1}) {
      const bool passes = index == 0;
      Side& side = sides_[index];
      side.job = {.passing = passing.by_block(),
                  .marks = passing.marks.data(),
                  .passes = passes,
                  .wants_stump = stumps_wanted[index] != 0,
                  .min_count = std::int32_t(std::min(std::ceil(min_weight), layout_.kMostCount)),
                  .ceiling = sweep::kAboveAllCosts};
      side.base = layout_.fine_unit * (passes ? passing.base : every.base - passing.base);
      const sweep::QuantileBounds bounds = bounds_of(layout_.job, side, work_counter);
      side.best_column = bounds.best_column;
      scores.leaf[index][0] = std::max(0.0, side.base + layout_.unit() * bounds.leaf);
      scores.stump[index][0] = std::max(0.0, side.base + layout_.unit() * bounds.stump);
      scores.weight[index][0] = passes ? passing.count() : every.count() - passing.count();
    }
  }

  // Makes the last sweep's scores exact. With only the lower bounds, every root test that is nearly
  // as good as the best would need a full search of both its sides.
  bool tighten(sweep::Scores& scores, WorkCounter& work_counter) override {
    for (int index : {0, 1}) {
      const Side& side = sides_[index];
      side_rows_.clear();
      for (std::uint32_t id = 0; id < layout_.rows.size(); ++id) {
        if (side.holds(id)) side_rows_.push_back(layout_.rows[id]);
      }
      work_counter.tick(2 * layout_.rows.size());
      const double leaf = scores.leaf[index][0] = scorer_->leaf(side_rows_);
      scores.stump[index][0] = side.job.wants_stump ? exact_stump(side, leaf, work_counter) : leaf;
    }
    return true;
  }

 private:
  static constexpr std::size_t kMostRows = 1 << 17, kMostCells = 1 << 23;
  static constexpr double kFewestUnitsInRow = 100;

  struct Side {
    sweep::QuantileSide job;
    double base;
    std::size_t best_column;

    bool holds(std::uint32_t id) const { return (job.marks[id / 64] >> id % 64 & 1) == job.passes; }
  };

  // The work of adding this many lines of costs.
  std::size_t work_of(std::size_t lines) const { return lines * (layout_.grid_size() + 48) / 48; }

  sweep::QuantileBounds bounds_of(const sweep::QuantileJob& job, const Side& side,
                                  WorkCounter& work_counter) const {
    const sweep::QuantileBounds bounds = layout_.kernels().bounds(job, side.job);
    work_counter.tick(work_of(4 * bounds.cuts_tried));
    return bounds;
  }

  // The least of the leaf's loss and every stump's. The column with the lowest bound goes first, as
  // its exact loss rules out most others.
  double exact_stump(Side side, double leaf, WorkCounter& work_counter) {
    const sweep::QuantileJob& job = layout_.job;
    const std::vector<Row>& rows = layout_.rows;
    StumpRules rules{.budget = leaf, .penalty = 0, .tie = 0, .min_rows = min_rows_, .leaves = 2};
    sweep::QuantileJob one_column = job;
    one_column.column_count = 1;
    for (std::size_t step = 0; step < job.column_count; ++step) {
      const std::size_t column = (side.best_column + step) % job.column_count;
      one_column.columns = job.columns + column;
      side.job.ceiling = std::int64_t(std::ceil((rules.budget - side.base) / layout_.unit()));
      if (bounds_of(one_column, side, work_counter).stump >= side.job.ceiling) continue;
      Entry* entries = job.side_rows;
      std::uint32_t size = 0;
      for (const Entry entry : std::span(job.sorted + column * rows.size(), rows.size())) {
        entries[size] = {rows[entry.row], entry.rank};
        size += side.holds(entry.row);
      }
      if (size == 0 || entries[0].rank == entries[size - 1].rank) continue;
      const Order order{0, job.columns[column].subsets ? Kind::subsets : Kind::ordered, entries};
      rules.budget = scorer_->stump({&order, 1}, size, rules, work_counter).cost;
      rules.same_rows = true;
    }
    return rules.budget;
  }

  QuantileLayout layout_;
  QuantileSums sums_;
  const std::unique_ptr<Scorer> scorer_;
  std::vector<sweep::Cell> cells_;
  Side sides_[2] = {};  // This and the next are those of the last sweep.
  double min_rows_ = 0;
  std::vector<Row> side_rows_;
};

}  // namespace leastloss

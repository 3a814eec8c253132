// One node's rows as the quantile kernels read them: in order of target, each with its costs on a
// grid, and with every column divided into blocks.
#pragma once

#include <bit>
#include <utility>

#include "kernel_sweeper.hpp"
#include "quantile_grid.hpp"

namespace leastloss {

// Calls `visit(index)` for each set bit of one word of a bit set.
template <class Visit>
void for_each_bit(std::size_t word, std::uint64_t bits, Visit visit) {
  for (; bits; bits &= bits - 1) visit(std::uint32_t(word * 64 + std::countr_zero(bits)));
}

class QuantileLayout {
 public:
  static constexpr double kMostCount = 0x1p30;

  QuantileLayout(const Table& table, const QuantileTarget& target, const sweep::Kernels& kernels)
      : counts_sizes(all_whole(table.counts) && std::ranges::min(table.counts) >= 1 &&
                     std::accumulate(table.counts.begin(), table.counts.end(), 0.0) < kMostCount),
        table_(table),
        target_(target),
        by_grid_size_(kernels.quantiles),
        grid_(target.under, target.over),
        row_at_(table.size()),
        ids_(table.size()),
        present_(table.size() / 64 + 1) {
    for (Row row = 0; row < table.size(); ++row) row_at_[target.places[row]] = row;
  }

  void take(const Node& node) {
    sort_by_target(node);
    choose_grid();
    find_row_costs();
    divide_columns(node);
  }

  const sweep::QuantileKernels& kernels() const { return by_grid_size_[grid_choice_]; }
  std::size_t grid_size() const { return sweep::kGridSizes[grid_choice_]; }
  std::size_t block_count() const { return blocks_.size(); }
  double unit() const { return grid_.unit(); }
  // How many `sweep::Block`s hold this many lines of costs.
  std::size_t room_for(std::size_t lines) const {
    return lines * grid_size() * sizeof(std::int32_t) / sizeof(sweep::Block);
  }

  const bool counts_sizes;  // If false, every row has a count of 1.
  sweep::QuantileJob job{};
  std::vector<Row> rows;  // By id.
  // By id, in `fine_unit`s. They are whole, so that their sum does not depend on the order of
  // moves.
  std::vector<std::int64_t> bases;
  double fine_unit = 1;

 private:
  // With more distinct targets than this, the largest grid's tighter bounds repay its cost.
  static constexpr std::size_t kManyTargets = 400;

  void sort_by_target(const Node& node) {
    for (Row row : node.rows) {
      present_[target_.places[row] / 64] |= std::uint64_t{1} << target_.places[row] % 64;
    }
    rows.clear();
    points_.clear();
    for (std::size_t word = 0; word < present_.size(); ++word) {
      for_each_bit(word, std::exchange(present_[word], 0), [&](std::uint32_t place) {
        ids_[row_at_[place]] = std::uint32_t(rows.size());
        rows.push_back(row_at_[place]);
        points_.push_back(target_.points[place]);
      });
    }
  }

  void choose_grid() {
    std::size_t distinct = 1;
    for (std::size_t id = 1; id < points_.size(); ++id) {
      distinct += points_[id].value != points_[id - 1].value;
    }
    grid_choice_ = (distinct > std::size_t{sweep::kGridSizes[0]}) + (distinct > kManyTargets);
    grid_.fit(points_, grid_size());
  }

  void find_row_costs() {
    sweep::Block* costs = costs_.reserve(room_for(rows.size()));
    grid_.write_costs(kernels(), reinterpret_cast<std::int32_t*>(costs));
    fine_unit = unit_for(grid_.leaf_loss(), 62);
    const double per_unit = 1 / unit(), per_fine_unit = 1 / fine_unit;
    totals_.resize(rows.size());
    bases.resize(rows.size());
    for (std::size_t id = 0; id < rows.size(); ++id) {
      const double base = grid_.base_of(points_[id]);
      totals_[id] = {counts_sizes ? std::int32_t(table_.counts[rows[id]]) : 1,
                     std::int32_t(base * per_unit) + (base > 0)};
      bases[id] = std::int64_t(base * per_fine_unit);
    }
    job.costs = costs;
    job.totals = totals_.data();
  }

  void divide_columns(const Node& node) {
    const std::uint32_t size = node.size();
    const std::size_t width = node.orders.size() + 1;
    // Longer blocks are fewer to pass over, but have looser bounds and more rows to scan.
    const auto rows_in_block = std::uint32_t(0.8 * std::sqrt(size));
    Entry* sorted = sorted_.reserve(node.orders.size() * size);
    std::uint32_t* blocks_of = blocks_of_.reserve(width * size);
    for (std::uint32_t id = 0; id < size; ++id) blocks_of[id * width] = 0;
    blocks_.assign(1, {});
    columns_.clear();
    for (const Order& order : node.orders) {
      const Entry* entries = order.entries;
      const bool subsets = order.kind == Kind::subsets;
      const auto first_block = std::uint32_t(blocks_.size());
      const auto start = std::uint32_t(columns_.size() * size);
      for (std::uint32_t begin = 0, end; begin < size; begin = end) {
        end = block_end(entries, begin, size, subsets ? 0 : rows_in_block);
        for (std::uint32_t at = begin; at < end; ++at) {
          const std::uint32_t id = ids_[entries[at].row];
          sorted[start + at] = {id, entries[at].rank};
          blocks_of[id * width + columns_.size() + 1] = std::uint32_t(blocks_.size());
        }
        const bool has_cuts = entries[begin].rank != entries[end - 1].rank;
        blocks_.push_back({start + begin, start + end, has_cuts});
      }
      columns_.push_back({first_block, std::uint32_t(blocks_.size()), subsets});
    }
    job.columns = columns_.data();
    job.column_count = columns_.size();
    job.blocks = blocks_.data();
    job.sorted = sorted;
    job.blocks_of = blocks_of;
    job.block_bounds = block_bounds_.reserve(blocks_.size());
    job.side_rows = side_rows_.reserve(size + 1);
  }

  // The end of a block of as many whole levels as fit in `most` rows, and at least one.
  static std::uint32_t block_end(const Entry* entries, std::uint32_t begin, std::uint32_t size,
                                 std::uint32_t most) {
    std::uint32_t end = begin + most;
    if (end >= size) return size;
    if (entries[end].rank == entries[begin].rank) return level_end(entries, end, size);
    while (entries[end - 1].rank == entries[end].rank) --end;
    return end;
  }

  const Table& table_;
  const QuantileTarget target_;
  const sweep::QuantileKernels* const by_grid_size_;
  QuantileGrid grid_;
  int grid_choice_ = 0;
  std::vector<Row> row_at_;             // By place.
  std::vector<std::uint32_t> ids_;      // By row.
  std::vector<std::uint64_t> present_;  // By place, and all 0 between calls.
  std::vector<WeightedValue> points_;   // By id.

  // What `job` points to.
  std::vector<sweep::RowTotals> totals_;
  std::vector<sweep::BlockedColumn> columns_;
  std::vector<sweep::LevelBlock> blocks_;
  Buffer<sweep::Block> costs_;
  Buffer<std::uint32_t> blocks_of_;
  Buffer<Entry> sorted_, side_rows_;
  Buffer<sweep::BlockBound> block_bounds_;
};

}  // namespace leastloss

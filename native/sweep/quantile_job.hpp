// What passes between the sweep for quantile loss and its kernels. Plain data only, as in
// `job.hpp`.
#pragma once

#include "job.hpp"

namespace leastloss::sweep {

inline constexpr int kGridSizes[] = {16, 32, 64};
inline constexpr std::int64_t kAboveAllCosts = std::int64_t{1} << 40;

// One row's loss at each value of a grid, less `base`, in whole units.
struct GridCostJob {
  const double* grid;
  double value;
  double under, over;  // The loss of predicting 1 too little or too much, times the row's weight.
  double base, cap, per_unit;
};

// What is summed over rows in addition to their costs on the grid.
struct alignas(8) RowTotals {
  std::int32_t count;  // As a minimum leaf size counts them.
  std::int32_t base;   // Their loss at the node's own quantile, in units, rounded up.
};

// The sums of some of a node's rows, for each block of each column. Block 0 holds them all.
struct BlockSums {
  Block* costs;
  RowTotals* totals;
};

// Consecutive whole levels of a sorted column.
struct LevelBlock {
  std::uint32_t begin, end;  // Places in `QuantileJob::sorted`.
  bool has_cuts;
};

// Lower bounds, in units, that hold for every cut inside a block: on the cost of the whole stump,
// and on the cost of the leaf after the cut.
struct BlockBound {
  std::int64_t stump, after;
};

struct BlockedColumn {
  std::uint32_t first_block, end_block;
  bool subsets;  // If so, each level is a block.
};

// A row's `id` is its place among the node's rows in order of target.
struct QuantileJob {
  const BlockedColumn* columns;
  std::size_t column_count;
  const LevelBlock* blocks;
  const Entry* sorted;             // Column after column, with ids for rows.
  const Block* costs;              // By id.
  const RowTotals* totals;         // By id.
  const std::uint32_t* blocks_of;  // By id: 0, and then its block in each column.
  BlockSums all_rows;
  BlockBound* block_bounds;  // Scratch, by block.
  Entry* side_rows;          // Scratch, with room for every row and one more.
  bool skips_blocks;
};

// One side of a root test, whose best leaf and stump are to be bounded.
struct QuantileSide {
  BlockSums passing;           // The rows that pass a test.
  const std::uint64_t* marks;  // A bit for each of them, by id.
  bool passes;                 // Whether the side is those rows, or all the others.
  bool wants_stump;
  std::int32_t min_count;
  std::int64_t ceiling;  // No stump that costs this much or more is wanted.
};

// Lower bounds on a side's loss, in units, after subtracting its rows' bases.
struct QuantileBounds {
  std::int64_t leaf, stump;
  std::size_t best_column, cuts_tried;
};

struct QuantileKernels {
  void (*grid_costs)(const GridCostJob&, std::int32_t* costs);
  // Adds these rows to the sums if they are `joining`, and otherwise takes them out.
  void (*move_rows)(const QuantileJob&, BlockSums, const std::uint32_t* ids, std::size_t count,
                    bool joining);
  QuantileBounds (*bounds)(const QuantileJob&, const QuantileSide&);
};

}  // namespace leastloss::sweep

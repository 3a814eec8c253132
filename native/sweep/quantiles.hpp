// The kernels for quantile loss. A lane is a value of the grid here, and not a test.
//
// A leaf costs at least the least of its rows' summed costs on the grid (see `quantile_grid.hpp`).
// All sums are whole numbers, so the bounds are the same on every instruction set.
#pragma once

#include "lanes.hpp"
#include "quantile_job.hpp"

namespace leastloss::sweep {
namespace {

// The least lane of each of two vectors.
struct Minima {
  std::int32_t first, second;

  std::int64_t sum() const { return std::int64_t{first} + second; }
};

inline Minima minima_of(Vector<std::int32_t> first, Vector<std::int32_t> second) {
#ifdef __AVX2__
  __m256i halves[2][kBytes / 32];
  __builtin_memcpy(halves[0], &first, kBytes);
  __builtin_memcpy(halves[1], &second, kBytes);
  const __m256i a = _mm256_min_epi32(halves[0][0], halves[0][kBytes / 32 - 1]);
  const __m256i b = _mm256_min_epi32(halves[1][0], halves[1][kBytes / 32 - 1]);
  const __m256i four = _mm256_min_epi32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
  const __m128i two =
      _mm_min_epi32(_mm256_castsi256_si128(four), _mm256_extracti128_si256(four, 1));
  const __m128i one = _mm_min_epi32(two, _mm_unpackhi_epi64(two, two));
  return {_mm_cvtsi128_si32(one), _mm_extract_epi32(one, 1)};
#else
  const auto lowest = [](auto v) { return least(least(v[0], v[1]), least(v[2], v[3])); };
  return {lowest(first), lowest(second)};
#endif
}

template <int GridSize>
class Quantiles {
 public:
  static void grid_costs(const GridCostJob& job, std::int32_t* costs) {
    typedef std::int32_t Narrow __attribute__((vector_size(kBytes / 2)));
    using Doubles = Vector<double>;
    const GridCostJob own = job;  // A copy, which the stores below cannot alias.
    for (int at = 0; at < GridSize; at += kLanes<double>) {
      Doubles error;
      __builtin_memcpy(&error, own.grid + at, kBytes);
      error = own.value - error;
      const Doubles loss = most<Doubles>(own.under * error, -own.over * error);
      const Doubles units = least<Doubles>(loss - own.base, all(own.cap)) * own.per_unit;
      const auto whole = __builtin_convertvector(__builtin_convertvector(units, Narrow), Doubles);
      const auto floor = __builtin_convertvector(whole > units ? whole - 1 : whole, Narrow);
      __builtin_memcpy(costs + at, &floor, sizeof floor);
    }
  }

  static void move_rows(const QuantileJob& job, BlockSums sums, const std::uint32_t* ids,
                        std::size_t count, bool joining) {
    const std::size_t width = job.column_count + 1;
    const std::int32_t sign = joining ? 1 : -1;
    for (const std::uint32_t* id = ids; id < ids + count; ++id) {
      const Costs own = joining ? costs_at(job.costs, *id) : Costs{} - costs_at(job.costs, *id);
      const RowTotals totals{sign * job.totals[*id].count, sign * job.totals[*id].base};
      const std::uint32_t* blocks = job.blocks_of + *id * width;
      for (std::size_t column = 0; column < width; ++column) {
        const std::size_t block = blocks[column];
        Lanes* costs = reinterpret_cast<Lanes*>(sums.costs) + block * kVectors;
#pragma GCC unroll 32
        for (int at = 0; at < kVectors; ++at) costs[at] += own.lanes[at];
        sums.totals[block].count += totals.count;
        sums.totals[block].base += totals.base;
      }
    }
  }

  static QuantileBounds bounds(const QuantileJob& job, const QuantileSide& side) {
    Quantiles search(job, side);
    const std::int64_t leaf = search.best_;
    search.best_ = least(leaf, side.ceiling);
    if (side.wants_stump && search.count_ >= 2 * std::int64_t{side.min_count}) search.find_stump();
    return {leaf, search.best_, search.best_column_, search.cuts_tried_};
  }

 private:
  using Lanes = Vector<std::int32_t>;
  static constexpr int kVectors = GridSize / kLanes<std::int32_t>;

  struct Costs {
    Lanes lanes[kVectors];

    [[gnu::always_inline]] Costs operator+(const Costs& other) const {
      Costs sum;
#pragma GCC unroll 32
      for (int at = 0; at < kVectors; ++at) sum.lanes[at] = lanes[at] + other.lanes[at];
      return sum;
    }
    [[gnu::always_inline]] Costs operator-(const Costs& other) const {
      Costs rest;
#pragma GCC unroll 32
      for (int at = 0; at < kVectors; ++at) rest.lanes[at] = lanes[at] - other.lanes[at];
      return rest;
    }
  };

  Quantiles(const QuantileJob& job, const QuantileSide& side)
      : job_(job),
        side_(side),
        total_(costs_in(0)),
        count_(totals_in(0).count),
        best_(leaves(Costs{}).sum()) {}

  [[gnu::always_inline]] static Costs costs_at(const Block* costs, std::size_t index) {
    const Lanes* lanes = reinterpret_cast<const Lanes*>(costs) + index * kVectors;
    Costs own;
#pragma GCC unroll 32
    for (int at = 0; at < kVectors; ++at) own.lanes[at] = lanes[at];
    return own;
  }

  // These two give the sums of a block's rows on this side.
  [[gnu::always_inline]] Costs costs_in(std::uint32_t block) const {
    if (side_.passes) return costs_at(side_.passing.costs, block);
    return costs_at(job_.all_rows.costs, block) - costs_at(side_.passing.costs, block);
  }
  RowTotals totals_in(std::uint32_t block) const {
    const RowTotals passing = side_.passing.totals[block], every = job_.all_rows.totals[block];
    if (side_.passes) return passing;
    return {every.count - passing.count, every.base - passing.base};
  }

  // Bounds on the leaf of the rows `before` a cut, and on the leaf of the rest.
  [[gnu::always_inline]] Minima leaves(const Costs& before) const {
    Lanes first = before.lanes[0], second = total_.lanes[0] - first;
#pragma GCC unroll 32
    for (int at = 1; at < kVectors; ++at) {
      first = least(first, before.lanes[at]);
      second = least<Lanes>(second, total_.lanes[at] - before.lanes[at]);
    }
    return minima_of(first, second);
  }

  // Whether a cut with `fewest` to `highest` rows before it can meet the minimum leaf size.
  bool allows(std::int32_t fewest, std::int32_t highest) const {
    return (highest >= side_.min_count) & (count_ - fewest >= side_.min_count);
  }

  // Cuts between blocks go first, since the best of them rules out the insides of most blocks.
  void find_stump() {
    for_each_column([&](BlockedColumn column) {
      if (!column.subsets) cut_between_blocks(column);
    });
    for_each_column([&](BlockedColumn column) {
      column.subsets ? split_levels(column) : cut_inside_blocks(column);
    });
  }

  template <class Search>
  void for_each_column(Search search) {
    for (std::size_t index = 0; index < job_.column_count; ++index) {
      const std::int64_t earlier = best_;
      search(job_.columns[index]);
      if (best_ < earlier) best_column_ = index;
    }
  }

  // Tries the cuts between blocks. It also bounds the cuts inside each block, by a leaf before it,
  // a leaf after it, and no loss for its own rows. As costs have the base subtracted, no loss is a
  // cost of minus the base.
  void cut_between_blocks(const BlockedColumn column) {
    Costs before{};
    std::int64_t best = best_, first_leaf = 0;
    std::int32_t count = 0;
    for (std::uint32_t block = column.first_block; block < column.end_block; ++block) {
      const RowTotals own = totals_in(block);
      before = before + costs_in(block);
      const Minima cut = leaves(before);
      const bool is_open =
          job_.blocks[block].has_cuts & (own.count > 1) & allows(count, count + own.count);
      const std::int64_t after = std::int64_t{cut.second} - own.base;
      job_.block_bounds[block] = {is_open ? first_leaf + after : kAboveAllCosts, after};
      count += own.count;
      first_leaf = cut.first;
      best = least(best, allows(count, count) ? cut.sum() : kAboveAllCosts);
    }
    best_ = best;
    cuts_tried_ += column.end_block - column.first_block;
  }

  void cut_inside_blocks(const BlockedColumn column) {
    Costs before{};
    std::int32_t count = 0;
    std::uint32_t summed = column.first_block;
    for (std::uint32_t block = column.first_block; block < column.end_block; ++block) {
      if (job_.block_bounds[block].stump >= (job_.skips_blocks ? best_ : kAboveAllCosts)) continue;
      for (; summed < block; ++summed) {
        before = before + costs_in(summed);
        count += totals_in(summed).count;
      }
      cut_inside(job_.blocks[block], before, count, job_.block_bounds[block].after);
    }
  }

  [[gnu::always_inline]] void cut_inside(const LevelBlock block, Costs before, std::int32_t count,
                                         std::int64_t after) {
    Entry* const rows = job_.side_rows;
    const std::uint64_t* marks = side_.marks;
    const std::uint64_t other = !side_.passes;
    std::size_t size = 0;
    for (const Entry *at = job_.sorted + block.begin, *end = job_.sorted + block.end; at < end;
         ++at) {
      const Entry entry = rows[size] = *at;
      size += (marks[entry.row / 64] >> entry.row % 64 & 1) ^ other;
    }
    std::int64_t best = best_;
    std::size_t at = 0;
    for (bool is_open = true; is_open && at + 1 < size; ++at) {
      before = before + costs_at(job_.costs, rows[at].row);
      count += job_.totals[rows[at].row].count;
      after += job_.totals[rows[at].row].base;
      const Minima cut = leaves(before);
      const bool is_cut = (rows[at].rank != rows[at + 1].rank) & allows(count, count);
      best = least(best, cut.sum() + (is_cut ? 0 : kAboveAllCosts));
      // The first leaf has grown, which tightens the bound on the block's remaining cuts.
      is_open = cut.first + after < best || !job_.skips_blocks;
    }
    best_ = best;
    cuts_tried_ += at + size / 4;
  }

  void split_levels(const BlockedColumn column) {
    Costs levels[kMaxSubsetLevels];
    std::int32_t counts[kMaxSubsetLevels];
    int present = 0;
    std::int64_t apart = 0;  // No split costs less than a leaf for every level.
    for (std::uint32_t block = column.first_block; block < column.end_block; ++block) {
      if ((counts[present] = totals_in(block).count) == 0) continue;
      apart += leaves(levels[present++] = costs_in(block)).first;
    }
    cuts_tried_ += present;
    if (present < 2 || (apart >= best_ && job_.skips_blocks)) return;
    Costs before{};
    std::int32_t count = 0;
    walk_subsets(present, [&](int level, bool joins) {
      before = joins ? before + levels[level] : before - levels[level];
      count += joins ? counts[level] : -counts[level];
      if (allows(count, count)) best_ = least(best_, leaves(before).sum());
    });
    cuts_tried_ += std::size_t{1} << (present - 1);
  }

  const QuantileJob job_;
  const QuantileSide side_;
  const Costs total_;
  const std::int32_t count_;
  std::int64_t best_;
  std::size_t best_column_ = 0, cuts_tried_ = 0;
};

template <int GridSize>
constexpr QuantileKernels kOnGrid = {Quantiles<GridSize>::grid_costs,
                                     Quantiles<GridSize>::move_rows, Quantiles<GridSize>::bounds};

constexpr QuantileKernels kQuantileKernels[] = {kOnGrid<kGridSizes[0]>, kOnGrid<kGridSizes[1]>,
                                                kOnGrid<kGridSizes[2]>};

}  // namespace
}  // namespace leastloss::sweep

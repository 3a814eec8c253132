// What passes between the search and the vector kernels. Plain data only: the kernels are
// compiled once per instruction set, and must share no inline function with other code.
#pragma once

#include <cstddef>

#include "../entry.hpp"

namespace leastloss::pairs {
struct Kernels;
}

namespace leastloss::sweep {

inline constexpr int kMaxLanes = 32;
inline constexpr int kMaxClasses = 64;
inline constexpr int kMaxEntropyClasses = 16;
inline constexpr std::size_t kScratchVectorsPerRun = 3;

// For two classes: a block is short enough for each class's weight in it to fit in a byte.
inline constexpr std::uint32_t kRowsInBlock = 32;
inline constexpr std::int32_t kMostPackedAmount = 255 / kRowsInBlock;
inline constexpr std::uint32_t kScratchVectorsPerBlock = 4;  // By side and class.

inline constexpr int kGainLanes = 16;  // A row's lanes fill one cache line.
inline constexpr std::uint32_t kRowsInStretch = 32;

struct alignas(64) Block {
  char bytes[64];
};

// One row as a kernel reads it: a bit for each test that it passes, and its integer amount.
struct Cell {
  std::uint32_t mask;
  std::uint32_t amount;  // For 16-bit lanes, in both halves: 32 bits broadcast faster.
};

// Consecutive rows of one class, with no cut among them that could be the best.
struct Run {
  std::uint32_t end;
  std::int32_t weight_so_far;
  std::uint16_t label;
  std::int16_t cut_after;  // All bits set where a cut may follow.
};

struct Moments {
  double weight, sum;
};

// Under a deviance: a row's weight as its exposure scales it, that times its rate, and its cost at
// the overall rate.
struct Amounts {
  double units, sum, cost;
};

// A block of a sorted column: one level, or several with at most `kRowsInStretch` rows in all.
struct Stretch {
  std::uint32_t end;
  std::int32_t weight, sum;
  float rise;  // If it has cuts inside: at least the sum of its rows' excesses over the centre.
  bool has_cuts;
};

// A cell's amount holds the row's weight in its low bits, and its rounded total above them.
struct GainJob {
  const Row* rows;
  const std::int32_t* squares;  // In the order of `rows`.
  Block* by_row;                // Scratch.
  int weight_bits;
  std::int32_t weight, sum, all_squares;
  float lowest, centre, highest;
  float slack;  // A bound on the rounding error of a row's excess over the centre.
  double square_unit, error, cost_unit;
};

struct ClassColumn;
struct ClassNode;

struct Column {
  const Entry* entries;
  bool subsets;
  // For a column with few distinct values: where each value's rows start, and then the end.
  const std::uint32_t* level_starts = nullptr;
  std::uint32_t level_count = 0, largest_level = 0;
  const Run* runs = nullptr;
  std::uint32_t run_count = 0;
  const std::uint8_t* run_ends = nullptr;  // Only if runs are short. By entry: 1 where one ends.
  const Stretch* stretches = nullptr;      // If set, `largest_level` indexes these.
  std::uint32_t stretch_count = 0;
  const std::uint32_t* packed_blocks = nullptr;  // The sum of `Job::packed` over each block.
  const ClassColumn* by_class = nullptr;         // If set, it has no runs.
};

struct Job {
  const Column* columns;
  std::size_t column_count;
  std::uint32_t size;
  const Cell* cells;
  const std::int32_t* sizes;  // For two classes: the row weights, without the class costs.
  const Moments* moments;     // For squared loss.
  // By row, for two classes with small amounts. Both 16-bit halves hold the row's amount: in the
  // low byte for class 1, and in the high byte for class 0. One addition then counts both classes.
  const std::uint32_t* packed;
  Block* packed_lanes;        // Scratch, with a byte for each row and lane. Only for amounts of 1.
  const ClassNode* by_class;  // For 0/1 loss with several classes.
  const Amounts* amounts;     // This and the next three are for deviances.
  const double* weights;
  Amounts least;  // The smallest positive value of each amount among the rows.
  double degree;
  GainJob gains;
  const std::uint32_t*
      stumps_wanted;  // By side: a bit for each lane. A kernel may skip the others.
  int classes;
  double smoothing;
  double min_weight;
  bool skips_blocks;
  Block* scratch;
};

// A kernel's results, by side (0 passes the test) and lane. A stump that is no better than the leaf
// costs the same.
struct Scores {
  double leaf[2][kMaxLanes];
  double stump[2][kMaxLanes];
  double weight[2][kMaxLanes];
};

struct Kernel {
  void (*run)(const Job&, Scores&);
  int lanes;
  double effort;  // The work of a sweep, for each value of the node.
};

inline constexpr std::size_t kChunkRows = 128;  // Of every column, they fit in the nearest cache.

struct ScaledColumn {  // Its entries are (value - centre) * factor.
  const double* values;
  double centre, factor;
};

struct Columns {
  const ScaledColumn* columns;
  std::size_t width, rows;

  // How many blocks of zeros the Gram matrix needs as scratch.
  std::size_t gram_blocks() const { return (width + 3) * (width + 3 + kChunkRows / 8); }
};

struct DotProductsJob {
  const float *ones, *others;  // Lines of `length` numbers, one after another.
  std::size_t down, across, length;
  float* result;  // Zeros: a line for each of `ones`, with an entry for each of `others`.
};

struct QuantileKernels;

struct Kernels {
  const char* name;
  Kernel two_classes16, two_classes32, majority16, majority32, entropy, squares, deviance;
  Kernel log_gains, square_gains;
  void (*add_scores)(const Columns&, const double* coefficients, double* scores);
  void (*column_sums)(const Columns&, const double* amounts, double* sums);
  void (*gram)(const Columns&, const double* roots, Block* scratch, double* result);
  void (*dot_products)(const DotProductsJob&);
  const pairs::Kernels* pairs;
  const QuantileKernels* quantiles;  // One for each of `kGridSizes`.
};

}  // namespace leastloss::sweep

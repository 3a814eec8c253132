// What passes between the table of pairs and its vector kernels. Plain data only, as in
// `sweep/job.hpp`.
//   inside    the side of a test that lacks its feature's commonest level; the other is its outside
//   quadrant  the rows on one side of each of two tests: 2 if outside the first, plus 1 if outside
//             the second
//   channel   one of the integers that each row adds to a leaf, such as its weight in a class
//   line      for some set of rows, an array by test and channel: the sums of those inside the test
//   slot      the index in a line at which one level's rows are summed
//   plane     one channel of a line, as an array by test
#pragma once

#include <cstddef>
#include <cstdint>

namespace leastloss::pairs {

inline constexpr int kMostChannels = 16;
inline constexpr std::size_t kPadding = 16;  // Empty tests that let a line's last vector overrun.

// How a leaf's value follows from its channels. See `summary.hpp`.
enum class Formula { two_classes, entropy, cheapest, squared, poisson };

// One addition that turns sums by level into sums by test: sums[to] = sums[one] + sums[other].
struct Step {
  std::uint32_t to, one, other;
};

struct Format {
  Formula formula;
  int channels;  // The channels that the formula reads.
  int width;     // The channels that are stored: a power of two.
  // A leaf's number of rows is the sum of the channels in this range. Empty if any leaf is allowed.
  int rows_from, rows_to;
  std::int32_t min_rows;
  float smoothing;
  int planes;          // One for each channel, and then one for the number of rows if needed.
  std::size_t tests;   // The number of tests.
  std::size_t stride;  // A line's length: tests, padding, and slots for the commonest levels.
};

// Rows to be summed into lines. For each feature, a row is added at the slot of its level.
struct Rows {
  const std::uint16_t* slots;    // By row and feature.
  const std::uint32_t* amounts;  // By row and channel.
  std::size_t count, features;
};

// One feature's tests, which have consecutive numbers. The kernels fill a line for each of them.
struct Block {
  std::size_t feature, first, tests;
  std::size_t levels;                 // All but the commonest. Level i has slot `first` + i.
  const Step *steps, *own_end, *end;  // This feature's steps, and then those of later features.
};

// The work on all triples of tests (`one`, a, b), where a is in `block` and `one` < a < b.
struct TripleJob {
  std::size_t one;
  const Block* block;
  const std::uint32_t* lines;   // By test of the block: the sums of the rows inside it and `one`.
  const std::int32_t* pairs;    // By test and plane: the sums inside it and each later test.
  const std::int32_t* singles;  // By plane: the sums inside each test.
  const std::int32_t* totals;   // By plane.
  std::int32_t* scratch;        // Room for the planes of a line.
  float* stumps;                // By test, quadrant and later test: the least value of a stump.
};

struct Kernels {
  // Adds each row to the line of its level in `block`, at its slots for that and later features.
  void (*count)(const Format&, const Block&, const Rows&, std::uint32_t* lines);
  // Adds the `chosen` rows to one line, at all their slots. `places` says where each row is.
  void (*count_chosen)(const Format&, const Rows&, const std::uint32_t* chosen,
                       const std::uint32_t* places, std::uint32_t* line);
  // Turns the sums by pair of levels, which `count` gave, into sums by pair of tests.
  void (*accumulate)(const Format&, const Block&, std::uint32_t* lines);
  // Adds two sets of the block's lines.
  void (*add)(const Format&, const Block&, const std::uint32_t* one, const std::uint32_t* other,
              std::uint32_t* to);
  // Transposes a line into a plane for each channel, from test `first` on.
  void (*to_planes)(const Format&, const std::uint32_t* line, std::size_t first, std::int32_t* to);
  // The value of a leaf for each place in the planes, from `first` on.
  void (*leaves)(const Format&, const std::int32_t* planes, std::size_t first, float* values);
  void (*triples)(const Format&, const TripleJob&);
};

}  // namespace leastloss::pairs

// The table of pairs: for every two tests, the best leaf and stump in each of their four quadrants.
//
// A tree of depth three is a first test, a second on each side, and a leaf or stump in each
// quadrant. So the table bounds every such tree, of any number of leaves, to about five digits.
// It is filled from counts by level, and reads each row once for each three features.
#pragma once

#include <array>

#include "../search/problem.hpp"
#include "layout.hpp"

namespace leastloss::pairs {

// The rows that are on one side of each of up to three tests.
struct Path {
  std::array<int, 3> sides{-1, -1, -1};  // Twice the test's number, plus 1 for its outside.
  int length = 0;

  Path then(int side) const {
    Path longer = *this;
    longer.sides[longer.length++] = side;
    return longer;
  }
};

// The least values of a subtree with exactly 1, 2, 3 and 4 leaves. A value is the sum of the loss's
// `Formula` over the leaves; `PairTable::bound` turns it into a bound on the loss.
using Values = std::array<float, 4>;

class PairTable {
 public:
  // Null if the loss or the rows' counts cannot be put in whole numbers. Throws `Stopped`.
  static std::unique_ptr<PairTable> of(const Problem& problem, const Node& node, Layout layout,
                                       bool sized, int threads, WorkCounter& work_counter);

  const std::vector<Test>& tests() const { return layout_.tests; }
  const Layout& layout() const { return layout_; }

  // For each side of each test that could follow `path`: the values of the subtrees on that side,
  // up to a total depth of three. `rows` are the rows at the end of the path.
  std::vector<Values> values(const Path& path, std::span<const Row> rows) const;

  // The term of the lower bound that is the same for every tree on these rows.
  double base(std::span<const Row> rows) const;
  // A lower bound on the loss of a tree, less its rows' `base`.
  double bound(double value, int leaves) const {
    return summary_.unit * value + summary_.per_leaf * leaves;
  }

 private:
  class Worker;
  // By plane: some rows' sums inside each test, and in all.
  struct Sums {
    std::vector<std::int32_t> inside, totals;
  };

  PairTable(const Problem& problem, Layout layout, Summary summary);
  bool fill_amounts(const Problem& problem, const Node& node, bool sized);
  void fill_slots(WorkCounter& work_counter);
  void fill_pairs(WorkCounter& work_counter);
  void fill_stumps(int threads, const WorkCounter& work_counter);
  void fill_sides();

  void count(const Block& block, Rows rows, std::uint32_t* lines, WorkCounter& work_counter) const;
  Sums sums_of(std::span<const Row> rows) const;
  std::vector<Values> leaves_by_side(Sums sums) const;
  std::size_t line_size() const { return format_.stride * format_.width; }
  std::size_t planes_size() const { return format_.stride * format_.planes; }

  const Kernels& kernels_;
  const Layout layout_;
  Summary summary_;
  Format format_{};
  Buffer<std::uint32_t> places_;      // By row of the whole table: its place among the node's rows.
  std::vector<std::uint16_t> slots_;  // By place and feature.
  std::vector<std::uint32_t> amounts_;  // By place and channel.
  Sums singles_;
  Buffer<std::int32_t> pairs_;     // As in `TripleJob`.
  Buffer<float> stumps_, leaves_;  // By first test, quadrant and second test: least values.
  std::vector<Values> sides_;      // The values for the empty path.
};

}  // namespace leastloss::pairs

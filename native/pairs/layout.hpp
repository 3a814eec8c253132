// A node's tests, numbered for the table of pairs, and what that table would cost to fill.
//
// A test's inside is its side without the feature's commonest level, so rows of that level are
// never counted. Each inside is one level, or one level more than an earlier test's inside.
#pragma once

#include "../node.hpp"
#include "summary.hpp"

namespace leastloss::pairs {

struct Test {
  int feature;
  std::uint32_t key;
  bool is_first;  // Whether its inside is the first branch of its cut.
  // While this is the first test of triples, the lines of the rows inside it are in the scratch
  // buffer `line_set`. Unless `one` is -1, they are the sum of the buffers `one` and `other`.
  int line_set, one = -1, other = -1;
};

struct Level {
  std::uint32_t begin, end;  // The entries of one level.
  std::uint16_t slot;
};

struct Column {
  const Entry* entries;       // Valid only as long as the node is.
  std::vector<Level> levels;  // In the order of their slots, so the commonest is last.
  Block block;
};

class Layout {
 public:
  // Empty if the table would take too much memory. The node must be sorted.
  static std::optional<Layout> of(const Node& node, Shape shape, bool sized);

  Layout(Layout&&) = default;  // A copy's blocks would point into the original's steps.

  std::vector<Test> tests;
  std::vector<Column> columns;
  std::vector<Step> steps;
  std::size_t stride = 0;
  std::size_t most_tests = 0;  // The most tests that any one feature has.
  int line_sets = 2;
  double work = 0;        // The work of filling the table, in `WorkCounter`'s units.
  double sweep_work = 0;  // The estimated work of a search at depth three with no table.

 private:
  Layout() = default;
  void add_cuts(const Order& order, Column& column, std::size_t commonest);
  void add_subsets(const Order& order, Column& column, std::size_t commonest);
  void estimate_work(const Node& node, Shape shape, bool sized);
};

}  // namespace leastloss::pairs

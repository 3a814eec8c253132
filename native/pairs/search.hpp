// The best trees of depth up to three, of any number of leaves, from a table of pairs.
//
// The table gives only lower bounds. Tests are taken in the order of those bounds, and their trees
// are recounted from the rows, by the loss's own scorer, until no bound is below the best. Ties go
// to the same test as in a `Frontier`.
#pragma once

#include <map>

#include "table.hpp"

namespace leastloss {
class Solver;
}

namespace leastloss::pairs {

// Whether the loss and the kinds of test allow a table of pairs.
bool might_serve(const Problem& problem);
// The layout of a sorted node's table, if that is likely the quickest way to search this size.
std::optional<Layout> layout_for(const Problem& problem, const Node& node, Size size);

class PairSearch {
 public:
  // Null if the numbers do not suit a table. Throws `Stopped`, as the searches below do.
  static std::unique_ptr<PairSearch> of(const Problem& problem, const Node& node, Layout layout,
                                        bool sized, int threads, WorkCounter& work_counter);

  PairSearch(const Problem& problem, std::unique_ptr<PairTable> table)
      : problem_(problem), table_(std::move(table)) {}

  // The best tree for the table's node. Empty if too many trees are too close for the bounds.
  std::optional<Outcome> solve(Solver& solver, Node& node, Size size) {
    return solve_at(solver, node, {}, size);
  }
  // The best tree for any node, from the root's table. Also empty if the node is too deep for it.
  std::optional<Outcome> solve_below_root(Solver& solver, Node& node, Size size);
  bool has_given_up() const { return has_given_up_; }

  // A lower bound for the table's node, whose `leaf_cost` must be set.
  double bound(const Node& node, Size size) const;

 private:
  // A first test, and a division of the leaves between its sides.
  struct Candidate {
    double bound;
    int test, first_leaves, second_leaves;
  };
  struct GiveUp {};
  using Key = std::tuple<std::array<int, 3>, int, int>;  // The sorted sides, depth and leaves.

  std::optional<Outcome> solve_at(Solver& solver, Node& node, const Path& path, Size size);
  Key key_of(Path path, Size size) const;
  Outcome best(Solver& solver, Node& node, const Path& path, Size size);
  Outcome best_side(Solver& solver, Node& node, const Path& path, int test, bool first, Size size);
  std::vector<Candidate> candidates(const Node& node, const Path& path, Size size,
                                    double limit) const;
  bool is_test_of(const Node& node, const Test& test) const;

  const Problem& problem_;
  const std::unique_ptr<PairTable> table_;
  std::map<Key, Outcome> solved_;
  double most_work_ = 0;  // The count of work at which the present search gives up.
  bool has_given_up_ = false;
};

// The root's search, which outlives one call so that every size of tree shares one table.
struct Kept {
  std::unique_ptr<PairSearch> search;
  bool was_tried = false;
};

}  // namespace leastloss::pairs

// The top level of the exact search: iterative deepening, which always has a tree to return.
#pragma once

#include "local.hpp"

namespace leastloss {

struct Result {
  Priced tree;
  double bound;      // A lower bound for every tree of the size asked for.
  int proved_depth;  // No tree of this depth or less is better.
  bool finished;
};

class Anytime {
 public:
  Anytime(const Problem& problem, Threads threads, Control& control, pairs::Kept& root_pairs)
      : problem_(problem),
        control_(control),
        parallel_(problem, threads, control, root_pairs),
        lead_(parallel_.lead()),
        root_(lead_.splitter.unsorted_root()) {}

  // The best pruning of any of the starting trees.
  Result start(const std::vector<PlanPtr>& plans, Size size) {
    Result result{lead_.pruned(*root_, nullptr, size), problem_.penalty, 0, false};
    for (const PlanPtr& plan : plans) {
      const Priced tree = lead_.pruned(*root_, plan, size);
      if (tree.cost < result.tree.cost - problem_.tie) result.tree = tree;
    }
    result.bound = std::min(result.tree.cost, 2 * problem_.penalty);
    control_.best = result.tree.cost;
    return result;
  }

  void improve(Result& result, Size size, int reach) {
    lead_.splitter.sort_root(*root_);
    result.tree = LocalSearch(problem_, parallel_, reach).improved(*root_, result.tree, size);
    control_.best = result.tree.cost;
  }

  // Improves and proves the result, ignoring trees that cost `ceiling` or more.
  void prove(Result& result, Size size, double ceiling, const Workers* workers) {
    lead_.splitter.sort_root(*root_);
    const int last = problem_.normalized(size, root_->size()).depth;
    const bool ties = problem_.breaks_ties();
    const auto budget = [&] {
      return std::min(ceiling, result.tree.cost + (ties ? problem_.tie : -problem_.tie));
    };
    // A quick table of pairs comes first, since it also answers the shallower searches.
    const Size tabulated = lead_.affordable(*root_, size.with_depth(3), budget());
    const bool is_known = parallel_.tabulate(*root_, tabulated, kQuickWork) && last <= 3;
    for (int depth = std::min(last, 2); !result.finished && !parallel_.stopped(); ++depth) {
      if (depth > 2 && ceiling == kInfeasible && !is_known) improve(result, size, depth - 1);
      // A lower bound for any deeper tree: the penalty for its depth + 2 or more leaves.
      const double deeper = depth == last ? kInfeasible : (depth + 2) * problem_.penalty;
      const Verdict verdict = parallel_.solve(
          *root_, size.with_depth(depth), budget(), ties, 0,
          [&](double best, double bound) {
            control_.best = std::min(best, result.tree.cost);
            control_.bound = std::max(result.bound, std::min(bound, deeper));
          },
          workers);
      if (verdict.best.found) result.tree = lead_.pruned(*root_, verdict.best.plan, size);
      control_.best = result.tree.cost;
      control_.bound = result.bound = std::max(result.bound, std::min(verdict.bound, deeper));
      if (!verdict.finished) return;
      result.proved_depth = depth;
      result.finished = deeper > budget();
    }
    if (ties && result.finished && result.tree.cost < ceiling) {
      result.tree.plan = settled(*root_, result.tree.plan, size.with_depth(result.proved_depth));
    }
  }

  double floor() const { return root_->floor; }

 private:
  static constexpr double kQuickWork = 0.25e9 / kNanosecondsPerUnit;  // A quarter of a second.

  // Replaces each subtree by the first equally good one in a fixed order, so that the result does
  // not depend on the timing of threads.
  PlanPtr settled(Node& node, const PlanPtr& plan, Size size) {
    if (!plan) return plan;
    std::vector<PlanPtr> branches = plan->branches;
    lead_.splitter.for_each_branch(node, plan->cut, [&](std::uint32_t branch, Node& child) {
      if (!branches[branch] || parallel_.stopped()) return;
      const Priced tree = lead_.pruned(child, branches[branch], size.below(kAnyLeaves));
      const Size own = size.below(size.leaves == kAnyLeaves ? kAnyLeaves : tree.leaves);
      const Outcome first = parallel_.solve(child, own, tree.cost + problem_.tie, true).best;
      branches[branch] =
          settled(child, first.found ? lead_.pruned(child, first.plan, own).plan : tree.plan, own);
    });
    return make_plan(plan->cut, std::move(branches));
  }

  const Problem& problem_;
  Control& control_;
  ParallelSearch parallel_;
  Solver& lead_;
  Splitter::Lease root_;
};

}  // namespace leastloss

// The shape of a tree: its tests, without predictions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

namespace leastloss {

// The cost of what is not allowed. It is finite, so that bounds can be added to it and taken from
// it.
inline constexpr double kInfeasible = 1e300;
inline constexpr int kAnyLeaves = std::numeric_limits<int>::max();

using LevelSet = std::vector<std::uint8_t>;  // By rank: 1 for a member. Later ranks are not.

// A test. The first branch takes ranks up to `key` or, for a feature of subsets, the ranks in that
// bit set. For a feature of many subsets, it takes those in `levels`.
struct Cut {
  int feature = -1;
  std::uint32_t key = 0;
  std::shared_ptr<const LevelSet> levels = nullptr;
};

struct Plan;
using PlanPtr = std::shared_ptr<const Plan>;  // Null is a leaf.

struct Plan {
  Cut cut;
  std::vector<PlanPtr> branches;  // Two, or one per rank of a multiway feature.
};

inline PlanPtr make_plan(Cut cut, std::vector<PlanPtr> branches) {
  return std::make_shared<const Plan>(Plan{cut, std::move(branches)});
}

// Stands for "the best stump here". Sweeps find its cost alone, and few are ever needed in full.
inline const PlanPtr& pending_stump() {
  static const Plan plan;
  static const PlanPtr unowned(PlanPtr(), &plan);  // No count for threads to contend over.
  return unowned;
}

// The trees that a search may choose from.
struct Size {
  int depth;
  int leaves;
  bool sized;  // Whether the minimum leaf weight applies.
  // Whether a sweep's lower bounds may stand for costs. A tree found is then only a lower bound.
  bool rough = false;

  Size below(int leaves_below) const { return {depth - 1, leaves_below, sized, rough}; }
  Size with_depth(int most) const { return {std::min(depth, most), leaves, sized, rough}; }
  Size relaxed() const { return {depth, leaves, false, rough}; }
  Size roughly() const { return {depth, leaves, sized, true}; }
};

// Either the best tree and its cost, or a lower bound that is at least the budget given.
struct Outcome {
  double cost;
  bool found = false;
  PlanPtr plan = nullptr;
};

}  // namespace leastloss

// Trials: the candidate root tests of a node, and the batches in which they are solved.
#pragma once

#include "../node.hpp"
#include "bounds.hpp"

namespace leastloss {

// The tests of one feature, under one division of the leaves between the two sides.
struct Chain {
  const Order* order;
  int first_leaves, second_leaves;
  const double* moved = nullptr;  // By position, where caps differ.
  int subsets = -1;               // Index of its levels, for a feature of subsets.
  std::uint32_t every = 0;        // A bit for each of those.
};

struct Trial {
  const Chain* chain;
  Cut cut;
  Point point;   // The bounds known before the trial, and those proved after it.
  double limit;  // Only a lower cost is wanted.
  // The least cost of the first side among open cuts before this one, and of the second among
  // those after. Solving a side beyond its strict need is of use only for pruning those.
  double first_before = kInfeasible, second_after = kInfeasible;
  Outcome outcome{kInfeasible};

  double bound() const { return point.first.sized + point.second.sized; }
};

// The open tests between two points of a chain, or the one trial of a chain that has no points.
struct Span {
  double priority;
  std::uint32_t chain, low, high;
  std::uint32_t set = 0;  // For subsets: the one to try.
  bool is_low = false;    // Whether its point then takes the place of `low`, or of `high`.
};

struct Batch {
  struct Part {
    Span span;
    double bound;
    std::uint32_t first, last;  // Open positions.
    std::uint32_t trial_count;
    std::uint32_t point = 0;  // For subsets: where the trial's point is kept.
    bool is_halved = false;   // Whether the spans that follow it are already queued.
  };

  std::vector<Part> parts;
  std::vector<Trial> trials;  // Part by part, in rising position.
};

}  // namespace leastloss

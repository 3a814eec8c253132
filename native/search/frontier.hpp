// The branch-and-bound queue of one node: the root tests that may still win, lowest bound first.
#pragma once

#include <deque>

#include "subsets.hpp"

namespace leastloss {

struct Goal {
  Size size;
  Outcome start;           // The best tree so far, or else only the cost to beat.
  double known = 0;        // A lower bound: reaching it ends the search.
  double offset = 0;       // A constant included in each trial's cost, and removed from results.
  bool canonical = false;  // Whether to find the first of the equally good tests.
  bool sweeps = false;     // Whether trials are solved many at once, in lanes.
};

class Frontier {
 public:
  void reset(const Problem& problem, const Node& node, const Goal& goal, WorkCounter& work_counter);
  // Fills the batch with at most `width` trials. False when none is left.
  bool take(int width, Batch& batch);
  void give_back(const Batch& batch);
  // Keeps the trial's tree, if it has one and it is the best.
  void consider(const Trial& trial);

  Outcome outcome() const { return {best_.cost - goal_.offset, best_.found, best_.plan}; }
  // A lower bound on every tree's cost. `taken` holds the batches that are still being solved.
  double lower_bound(std::span<const Batch> taken) const;

 private:
  void add_chain(Chain chain);
  void push(Span span);
  void push_between(std::uint32_t chain, std::uint32_t low, std::uint32_t high);
  double limit_for(std::uint32_t chain, std::uint32_t key) const;
  double bound_of(const Span& span) const;
  bool open(Batch::Part& part) const;
  std::uint32_t key_of(const Span& span) const;
  void push_subset(Span span);
  bool open_subset(Batch::Part& part);
  void halve(Batch::Part& part);
  Trial subset_trial(const Batch::Part& part);
  Trial lone_trial(const Span& span) const;
  void place_trials(Batch::Part& part, std::uint32_t count, Batch& batch);
  double* inherited_stumps(const Point& low, const Point& high);

  double moved_at(const Chain& chain, std::uint32_t position) const {
    return chain.moved ? chain.moved[position] : cap_ * position;
  }
  Kind kind_of(const Span& span) const { return chains_[span.chain].order->kind; }
  bool is_ordered(const Span& span) const { return leastloss::is_ordered(kind_of(span)); }

  const Problem* problem_ = nullptr;
  std::uint32_t size_ = 0;
  Goal goal_{};
  bool similarity_ = false, monotone_ = false, by_feature_ = false;
  double cap_ = 0;

  Outcome best_{};
  // The best test's chain and key, to break ties.
  std::pair<std::uint32_t, std::uint32_t> best_test_;

  std::vector<Chain> chains_;
  std::vector<Subsets> subsets_;
  std::vector<Point> points_;
  std::vector<Span> heap_;
  Buffer<double> moved_;
  std::deque<std::vector<double>> stumps_;  // Storage for `Point::stumps`.
  std::size_t stumps_used_ = 0;
};

}  // namespace leastloss

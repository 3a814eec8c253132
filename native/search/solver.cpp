#include "solver.hpp"

#include <cmath>
#include <utility>

#include "../pairs/search.hpp"
#include "subtree_sides.hpp"

namespace leastloss {
namespace {

constexpr std::uint32_t kFewRows = 128;

}  // namespace

Solver::Solver(const Problem& problem)
    : splitter(problem.table, problem.floors, problem.hidden_kind()),
      problem_(problem),
      scorer_(problem.loss.scorer()) {
  if (!problem.shortcuts.sweeps || problem.table.has_multiway) return;
  if (problem.coverage != Coverage::level_orders) return;  // The kernels list every subset.
  if (auto sweeper = problem.loss.sweeper(problem.kernels)) {
    sweeper->skips_blocks = problem.shortcuts.blocks;
    lanes_ = std::make_unique<LaneTrials>(problem, std::move(sweeper));
  }
}

// The size limit, reduced to what `budget` allows: depth d needs the penalties of d + 1 leaves.
Size Solver::affordable(const Node& node, Size size, double budget) const {
  const double depth =
      std::clamp(std::ceil(budget / problem_.penalty) - 2, 0.0, double(size.depth));
  const double leaves = size.sized ? node.count / problem_.min_rows : node.size();
  const auto most_leaves = std::uint32_t(std::clamp(leaves, 1.0, double(node.size())));
  return problem_.normalized(size.with_depth(int(depth)), most_leaves);
}

Outcome Solver::leaf_within(const Node& node, Size size, double budget) {
  if (size.sized && node.parent && node.count < problem_.min_rows) return {kInfeasible};
  work_counter.tick(problem_.loss.scans() ? node.size() + 64 : WorkCounter::kWorkPerCheck);
  const double cost = std::max(0.0, scorer_->leaf(node.rows) - node.floor) + problem_.penalty;
  return {cost, cost < budget};
}

Outcome Solver::solve(Node& node, Size size, double budget, double known) {
  if (known >= budget) return {known};
  Outcome leaf = leaf_within(node, size, budget);
  if (size.depth == 0 || leaf.cost <= 2 * problem_.penalty || leaf.cost == kInfeasible) return leaf;
  node.leaf_cost = leaf.cost;
  size = problem_.normalized(size, node.size());
  const Size reduced = affordable(node, size, std::min(budget, leaf.cost));
  Outcome outcome = leaf;
  if (reduced.depth > 0) {
    const bool cached = reduced.depth > 1 && problem_.shortcuts.cache;
    const Cache::Key key = cached ? Cache::key_of(node, reduced) : Cache::Key{};
    const auto stored = cached ? problem_.cache.find(key, draft) : std::nullopt;
    if (stored && (stored->found || stored->cost >= budget)) {
      outcome = *stored;
      outcome.found &= outcome.cost < budget;
    } else {
      if (stored) known = std::max(known, stored->cost);
      outcome = search(node, reduced, leaf.found ? leaf : Outcome{budget}, known);
      if (cached) problem_.cache.store(key, outcome, draft);
    }
  }
  if (!outcome.found && reduced.depth < size.depth) {
    outcome.cost = std::max(budget, std::min(outcome.cost, (reduced.depth + 2) * problem_.penalty));
  }
  return outcome;
}

Stump Solver::best_stump(Node& node, Size size, double budget) {
  splitter.sort(node, work_counter);
  const StumpRules rules{budget + node.floor,
                         problem_.penalty,
                         problem_.tie,
                         size.sized ? problem_.min_rows : 0,
                         size.leaves,
                         false,
                         problem_.coverage == Coverage::every_subset};
  Stump stump = node.stump_bounds && !size.sized
                    ? best_stump_by_feature(node, rules)
                    : scorer_->stump(node.orders, node.size(), rules, work_counter);
  stump.cost = std::max(stump.cost - node.floor, 2 * problem_.penalty);
  return stump;
}

Stump Solver::best_stump_by_feature(Node& node, StumpRules rules) {
  Stump best{rules.budget, {}};
  double limit = rules.budget;
  // These bounds are reused for supersets of the rows, where a stump may put all of these rows in
  // one leaf. So they must not exceed that leaf's cost, plus the other leaf's penalty.
  rules.budget = node.leaf_cost + node.floor + problem_.penalty;
  for (const Order& order : node.orders) {
    double& bound = node.stump_bounds[order.feature];
    if (bound + node.floor >= limit) continue;
    const Stump stump = scorer_->stump({&order, 1}, node.size(), rules, work_counter);
    rules.same_rows = true;
    bound = std::max(bound, stump.cost - node.floor - problem_.tie);
    if (!stump.found() || stump.cost >= limit) continue;
    best = stump;
    limit = stump.cost - problem_.tie;
  }
  return best;
}

Outcome Solver::search(Node& node, Size size, Outcome start, double known) {
  if (!branches(size)) {
    const Stump stump = best_stump(node, size, start.cost - (start.found ? problem_.tie : 0));
    if (!stump.found()) return start;
    return {stump.cost, true,
            make_plan(stump.cut, std::vector<PlanPtr>(splitter.branch_count(stump.cut)))};
  }
  // A small node often has a shallower tree with no avoidable loss, which saves making its table.
  const bool is_small = node.size() < kFewRows;
  if (!is_small) {
    if (const auto outcome = search_pairs(node, size, start)) return *outcome;
  }
  if (size.depth > 2) {
    // Solve one level shallower first: that is fast, and gives a good upper bound for pruning.
    const Outcome shallower = solve(node, size.with_depth(size.depth - 1), start.cost, known);
    if (shallower.found) start = shallower;
    if (affordable(node, size, start.cost).depth < size.depth) return start;
  }
  if (is_small) {
    if (const auto outcome = search_pairs(node, size, start)) return *outcome;
  }
  splitter.sort(node, work_counter);
  const auto frontier = frontiers_.lease();
  const auto batch = batches_.lease();
  frontier->reset(problem_, node, goal_for(node, size, std::move(start), known), work_counter);
  const int width = prepare(node, size);
  work_counter.tick((node.size() / 2 + 64) * node.orders.size());
  while (frontier->take(width, *batch)) {
    try_batch(node, size, *batch);
    frontier->give_back(*batch);
  }
  return frontier->outcome();
}

// The result of `search` from a table of pairs, if that is the quicker way.
std::optional<Outcome> Solver::search_pairs(Node& node, Size size, const Outcome& start) {
  if (size.depth != 3) return {};
  splitter.sort(node, work_counter);
  auto layout = pairs::layout_for(problem_, node, size);
  if (!layout) return {};
  auto search =
      pairs::PairSearch::of(problem_, node, std::move(*layout), size.sized, 1, work_counter);
  if (!search) return {};
  if (!size.rough) {
    const auto best = search->solve(*this, node, size);
    if (!best) return {};
    return best->cost < start.cost - (start.found ? problem_.tie : 0) ? *best : start;
  }
  // Under a limit on leaves, the parent goes on to ask for the same rows with other limits.
  const bool keeps_others = size.leaves != kAnyLeaves && problem_.shortcuts.cache;
  for (int leaves = 4; keeps_others && leaves <= 8; ++leaves) {
    const Size other = problem_.normalized({3, leaves, size.sized, true}, node.size());
    problem_.cache.store(Cache::key_of(node, other), {search->bound(node, other), true}, draft);
  }
  const double bound = search->bound(node, size);
  return Outcome{bound, start.found || bound < start.cost};
}

Goal Solver::goal_for(const Node& node, Size size, Outcome start, double known) const {
  // A sweep's costs include the node's unavoidable loss, since it cannot divide that between sides.
  return {size, std::move(start), known, sweeps(size) ? node.floor : 0, false, sweeps(size)};
}

int Solver::prepare(const Node& node, Size size) {
  return sweeps(size) ? lanes_->prepare(node) : 1;
}

void Solver::try_batch(Node& node, Size size, Batch& batch) {
  if (sweeps(size)) return try_lanes(node, size, batch.trials);
  Trial& trial = batch.trials[0];
  if (trial.chain->order->kind == Kind::multiway) return try_multiway(node, size, trial);
  if (trial.chain->order->kind == Kind::many_subsets) {
    return SubtreeSides(*this, problem_, node, size, trial).search();
  }
  try_sides(node, size, trial, false);
}

void Solver::try_lanes(Node& node, Size size, std::vector<Trial>& trials) {
  const bool exact = lanes_->solve(node, size.sized, trials, work_counter);
  // Take the trials in order of their bounds, so that few need a tree or an exact cost.
  std::uint32_t unseen = 0;
  for (std::size_t lane = 0; lane < trials.size(); ++lane) {
    unseen |= std::uint32_t(trials[lane].bound() < trials[lane].limit) << lane;
  }
  for (double best = kInfeasible; unseen;) {
    int lane = __builtin_ctz(unseen);
    for (std::uint32_t rest = unseen; rest; rest &= rest - 1) {
      if (trials[__builtin_ctz(rest)].bound() < trials[lane].bound()) lane = __builtin_ctz(rest);
    }
    unseen ^= 1u << lane;
    Trial& trial = trials[lane];
    if (trial.bound() > best + problem_.tie) return;
    if (exact || size.rough) {
      trial.outcome = {trial.bound(), true, lanes_->plan_of(trial, lane)};
    } else {
      trial.first_before = trial.second_after = kInfeasible;
      try_sides(node, size, trial, true);
    }
    if (trial.outcome.found) best = std::min(best, trial.outcome.cost);
  }
}

void Solver::try_sides(Node& node, Size size, Trial& trial, bool with_floors) {
  const auto has_quick_bounds = [&] {
    return (lanes_ && !lanes_->is_exact()) ||
           (size.depth == 4 && pairs::layout_for(problem_, node, size.with_depth(3)));
  };
  if (size.depth > 2 && !size.rough && has_quick_bounds()) {
    // First use the lower bounds of sweeps or tables of pairs, which rule out most trials. The rest
    // get exact costs.
    try_sides(node, size.roughly(), trial, with_floors);
    trial.outcome = {kInfeasible};
    if (trial.bound() >= trial.limit) return;
    trial.first_before = trial.second_after = kInfeasible;
  }
  work_counter.tick(2 * node.size());
  const auto first_node = splitter.side(node, trial.cut, true);
  const auto second_node = splitter.side(node, trial.cut, false);
  if (size.depth > 2) first_node->sibling = second_node.get();  // Nearly always, both are needed.
  if (double* stumps = trial.point.stumps) {
    first_node->stump_bounds = stumps;
    second_node->stump_bounds = stumps + problem_.table.features.size();
  }
  Side &first = trial.point.first, &second = trial.point.second;
  const Size first_size = size.below(trial.chain->first_leaves);
  const Size second_size = size.below(trial.chain->second_leaves);
  // The limit is raised a little, so that a side that fails rules its cut out despite rounding.
  const double limit = trial.limit + problem_.tie / 4;
  const auto solve_side = [&](Node& side, Size side_size, double budget, double known) {
    const double floor = with_floors ? side.floor : 0;
    Outcome outcome = solve(side, side_size, budget - floor, known - floor);
    outcome.cost += floor;
    return outcome;
  };

  Outcome one{0}, two{0};
  if (!size.sized || std::min(trial.first_before, trial.second_after) < kInfeasible) {
    one = solve_side(*first_node, first_size.relaxed(),
                     limit - std::min(trial.second_after, second.any), first.any);
    first.raise_any(one.cost);
    two = solve_side(*second_node, second_size.relaxed(),
                     limit - std::min(trial.first_before, first.any), second.any);
    second.raise_any(two.cost);
  }
  if (size.sized) {
    if (first_node->count < problem_.min_rows) first.sized = kInfeasible;
    if (second_node->count < problem_.min_rows) second.sized = kInfeasible;
    if (trial.bound() >= trial.limit) return;
    one = solve_side(*first_node, first_size, limit - second.sized, first.sized);
    first.raise_sized(one.cost);
    two = solve_side(*second_node, second_size, limit - first.sized, second.sized);
    second.raise_sized(two.cost);
  }
  if (one.found && two.found && one.cost + two.cost < trial.limit) {
    trial.outcome = {one.cost + two.cost, true, make_plan(trial.cut, {one.plan, two.plan})};
  }
}

void Solver::try_multiway(Node& node, Size size, Trial& trial) {
  int branches = 0;
  for_each_level(trial.chain->order->entries, node.size(), [&](auto, auto) { ++branches; });
  if (branches > size.leaves || branches * problem_.penalty >= trial.limit) return;
  const bool limited = size.leaves != kAnyLeaves;
  const int most_leaves = limited ? size.leaves - branches + 1 : 1;
  Options options(size.leaves, problem_.tie);
  double spent = 0;
  splitter.for_each_branch(node, trial.cut, [&](std::uint32_t branch, Node& child) {
    const double budget = trial.limit - spent - --branches * problem_.penalty;
    std::vector<Priced> subtrees;
    for (int leaves = 1; leaves <= std::min<std::int64_t>(most_leaves, child.size()); ++leaves) {
      const Outcome outcome = solve(child, size.below(limited ? leaves : kAnyLeaves), budget);
      if (outcome.found) subtrees.push_back({outcome.cost, leaves, outcome.plan});
    }
    options.add(branch, subtrees);
    spent = options.least_cost();
  });
  if (spent >= trial.limit) return;
  trial.outcome = {spent, true,
                   options.trees(trial.cut, splitter.branch_count(trial.cut)).back().plan};
}

Priced Solver::pruned(Node& node, const PlanPtr& plan, Size size) {
  // Suspend the limits, since the best tree must be returned even after the search is stopped.
  const WorkCounter running = std::exchange(work_counter, WorkCounter());
  Priced best = prunings(node, plan, size).back();
  work_counter = running;
  return best;
}

std::vector<Priced> Solver::prunings(Node& node, PlanPtr plan, Size size) {
  const Outcome leaf = leaf_within(node, size, kInfeasible);
  if (!leaf.found) return {};
  std::vector<Priced> choices{{leaf.cost, 1, nullptr}};
  if (!plan || size.depth == 0) return choices;
  if (plan == pending_stump()) {
    plan = search(node, size.with_depth(1), leaf, 0).plan;
    if (!plan) return choices;
  }
  Options options(size.leaves, problem_.tie);
  int branches = 0;
  splitter.for_each_branch(node, plan->cut, [&](std::uint32_t branch, Node& child) {
    ++branches;
    options.add(branch, prunings(child, plan->branches[branch], size.below(size.leaves)));
  });
  if (branches < 2) return choices;
  for (Priced& tree : options.trees(plan->cut, plan->branches.size())) choices.push_back(tree);
  keep_useful(choices, size.leaves, problem_.tie);
  return choices;
}

}  // namespace leastloss

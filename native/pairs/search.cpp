#include "search.hpp"

#include <bit>

#include "../search/solver.hpp"

namespace leastloss::pairs {

bool might_serve(const Problem& problem) {
  return problem.shortcuts.pairs && problem.coverage == Coverage::level_orders &&
         !problem.table.has_multiway && problem.loss.shape();
}

std::optional<Layout> layout_for(const Problem& problem, const Node& node, Size size) {
  if (size.depth != 3 || !might_serve(problem)) return {};
  auto layout = Layout::of(node, *problem.loss.shape(), size.sized);
  // A search with no table starts again for each division of the leaves between the sides.
  const double searches = size.leaves == kAnyLeaves ? 1 : 3;
  if (layout && problem.shortcuts.estimates && layout->work > searches * layout->sweep_work)
    return {};
  return layout;
}

std::unique_ptr<PairSearch> PairSearch::of(const Problem& problem, const Node& node, Layout layout,
                                           bool sized, int threads, WorkCounter& work_counter) {
  auto table = PairTable::of(problem, node, std::move(layout), sized, threads, work_counter);
  return table ? std::make_unique<PairSearch>(problem, std::move(table)) : nullptr;
}

std::optional<Outcome> PairSearch::solve_below_root(Solver& solver, Node& node, Size size) {
  if (size.depth > 3) return {};
  Path path;
  const std::vector<Test>& tests = table_->tests();
  for (const Node* at = &node; at->parent; at = at->parent) {
    const auto test = std::ranges::find_if(
        tests, [&](const Test& one) { return one.feature == at->feature && one.key == at->key; });
    if (test == tests.end() || path.length + size.depth >= 3) return {};
    path = path.then(2 * int(test - tests.begin()) + (at->is_first != test->is_first));
  }
  return solve_at(solver, node, path, size);
}

std::optional<Outcome> PairSearch::solve_at(Solver& solver, Node& node, const Path& path,
                                            Size size) {
  // Give up once recounts have taken half the work of a search with no table. But always allow
  // enough to recount a few trees.
  const Layout& layout = table_->layout();
  const double few_trees =
      200.0 * (node.size() + layout.tests.size()) * (layout.columns.size() + 8);
  most_work_ = solver.work_counter.done() + std::max(layout.sweep_work / 2, few_trees);
  try {
    return best(solver, node, path, size);
  } catch (const GiveUp&) {
    has_given_up_ = true;
    return {};
  }
}

double PairSearch::bound(const Node& node, Size size) const {
  double least = node.leaf_cost;
  for (const Candidate& one : candidates(node, {}, size, least)) least = std::min(least, one.bound);
  return least;
}

PairSearch::Key PairSearch::key_of(Path path, Size size) const {
  std::ranges::sort(path.sides);
  size = problem_.normalized(size, kAnyLeaves);
  return {path.sides, size.depth, size.leaves};
}

Outcome PairSearch::best_side(Solver& solver, Node& node, const Path& path, int index, bool first,
                              Size size) {
  const Test& test = table_->tests()[index];
  const Path longer = path.then(2 * index + (first != test.is_first));
  if (const auto known = solved_.find(key_of(longer, size)); known != solved_.end()) {
    return known->second;
  }
  solver.work_counter.tick(node.size());
  return best(solver, *solver.splitter.side(node, {test.feature, test.key}, first), longer, size);
}

Outcome PairSearch::best(Solver& solver, Node& node, const Path& path, Size size) {
  const Key key = key_of(path, size);
  if (const auto known = solved_.find(key); known != solved_.end()) return known->second;
  Outcome best = solver.leaf_within(node, size, kInfeasible);
  size = solver.affordable(node, problem_.normalized(size, node.size()), best.cost);
  if (!best.found || size.depth == 0) return solved_[key] = best;

  const double tie = problem_.tie;
  const std::size_t features = table_->layout().columns.size(), tests = table_->tests().size();
  solver.work_counter.tick(node.size() * (path.length == 2 ? features / 2 + 1 : 1) + 30 * tests);
  std::vector<Candidate> open = candidates(node, path, size, best.cost - tie);
  const auto rank_of = [&](const Candidate& one) {
    const Test& test = table_->tests()[one.test];
    return std::tuple(test.feature, one.first_leaves, test.key);
  };
  const auto later = [&](const Candidate& a, const Candidate& b) {
    return a.bound != b.bound ? a.bound > b.bound : rank_of(a) > rank_of(b);
  };
  std::ranges::make_heap(open, later);
  std::tuple<int, int, std::uint32_t> best_rank{-1, 0, 0};  // A leaf wins a tie with any test.
  for (double least = best.cost; !open.empty() && open[0].bound < least + tie; open.pop_back()) {
    std::ranges::pop_heap(open, later);
    const Candidate& one = open.back();
    const Test& test = table_->tests()[one.test];
    const double limit = rank_of(one) < best_rank ? least + tie : best.cost - tie;
    if (one.bound >= limit) continue;
    solver.work_counter.tick(node.size() + 256);
    if (solver.work_counter.done() > most_work_) throw GiveUp{};
    if (path.length > 0 && !is_test_of(node, test)) continue;
    const Outcome first =
        best_side(solver, node, path, one.test, true, size.below(one.first_leaves));
    const Outcome second =
        best_side(solver, node, path, one.test, false, size.below(one.second_leaves));
    if (first.cost + second.cost >= limit) continue;
    best = {first.cost + second.cost, true,
            make_plan({test.feature, test.key}, {first.plan, second.plan})};
    best_rank = rank_of(one);
    least = std::min(least, best.cost);
  }
  return solved_[key] = best;
}

// The candidates whose bounds are below the limit.
std::vector<PairSearch::Candidate> PairSearch::candidates(const Node& node, const Path& path,
                                                          Size size, double limit) const {
  const std::vector<Values> sides = table_->values(path, node.rows);
  const double base = table_->base(node.rows) - node.floor;
  const int most = problem_.capacity(size.depth - 1);
  std::vector<Candidate> found;
  for (int test = 0; test < int(table_->tests().size()); ++test) {
    const bool is_first = table_->tests()[test].is_first;
    const Values &first = sides[2 * test + !is_first], &second = sides[2 * test + is_first];
    const auto add = [&](int first_leaves, int second_leaves) {
      double bound = limit;
      for (int one = 1; one <= std::min(first_leaves, most); ++one) {
        for (int other = 1; other <= std::min(second_leaves, most); ++other) {
          const double value = double(first[one - 1]) + second[other - 1];
          const double loss = std::max(base + table_->bound(value, one + other), 0.0);
          bound = std::min(bound, loss + problem_.penalty * (one + other));
        }
      }
      if (bound < limit) found.push_back({bound, test, first_leaves, second_leaves});
    };
    if (size.leaves == kAnyLeaves) {
      add(kAnyLeaves, kAnyLeaves);
      continue;
    }
    for (int own = std::max(1, size.leaves - most); own <= std::min(size.leaves - 1, most); ++own) {
      add(own, size.leaves - own);
    }
  }
  return found;
}

// Whether a search of this node alone would have this test. If the node lacks some levels, several
// of the table's tests divide its rows alike, or leave a side empty.
bool PairSearch::is_test_of(const Node& node, const Test& test) const {
  const Feature& feature = problem_.table.features[test.feature];
  if (feature.kind == Kind::subsets) {
    std::uint32_t present = 0;
    for (Row row : node.rows) present |= 1u << feature.ranks[row];
    return (test.key & ~(present ^ std::bit_floor(present))) == 0;
  }
  const auto has = [&](auto passes) {
    return std::ranges::any_of(node.rows, [&](Row row) { return passes(feature.ranks[row]); });
  };
  return has([&](std::uint32_t rank) { return rank == test.key; }) &&
         has([&](std::uint32_t rank) { return rank > test.key; });
}

}  // namespace leastloss::pairs

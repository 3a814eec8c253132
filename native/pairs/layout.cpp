#include "layout.hpp"

#include <bit>
#include <cmath>

namespace leastloss::pairs {
namespace {

// The table takes up to 32 bytes, and 4 for each channel, for each pair of tests.
constexpr std::size_t kMostTests = 1280;
constexpr std::size_t kMostLineSetBytes = 32 << 20;
constexpr std::size_t kMostRows = 1 << 28;  // So that rows' rounding cannot overflow a 32-bit sum.

std::size_t rows_of(const Level& level) { return level.end - level.begin; }

// Measured times, in nanoseconds.
struct Times {
  double triple;  // To value one triple of tests in the table.
  double value;   // With no table, to sweep one row of one feature for 16 tests.
};

Times times_of(Shape shape) {
  switch (shape.formula) {
    case Formula::two_classes:
      return {4.5, 1.1};
    case Formula::poisson:
      return {4.5, 2};
    case Formula::entropy:
      return {1.5 + 2.4 * (shape.channels + 1), 0.8 * (shape.channels + 1)};
    case Formula::cheapest:
      return {0.5 + shape.channels, 0.15 * shape.channels};
    default:
      return {2.2, 0.55};
  }
}

}  // namespace

std::optional<Layout> Layout::of(const Node& node, Shape shape, bool sized) {
  if (shape.channels + sized > kMostChannels || node.size() > kMostRows || node.orders.empty()) {
    return {};
  }
  struct Counted {
    const Order* order;
    std::vector<Level> levels;
    std::size_t commonest;
  };
  std::vector<Counted> features;
  std::size_t tests = 0;
  for (const Order& order : node.orders) {
    std::vector<Level> levels;
    for (std::uint32_t begin = 0, end; begin < node.size(); begin = end) {
      if (tests + levels.size() > kMostTests) return {};
      end = level_end(order.entries, begin, node.size());
      levels.push_back({begin, end, 0});
    }
    tests += order.kind == Kind::subsets ? (1u << (levels.size() - 1)) - 1 : levels.size() - 1;
    if (tests > kMostTests) return {};
    const std::size_t commonest = std::ranges::max_element(levels, {}, rows_of) - levels.begin();
    features.push_back({&order, std::move(levels), commonest});
  }
  // Features with a large commonest level go first, since its rows are skipped only when the
  // feature has the first or second test of a triple.
  std::ranges::stable_sort(features, std::greater(),
                           [](const Counted& one) { return rows_of(one.levels[one.commonest]); });

  Layout layout;
  layout.stride = (tests + 2 * kPadding + features.size()) / kPadding * kPadding;
  layout.steps.reserve(tests);  // So that the blocks may point into it.
  for (Counted& feature : features) {
    const std::size_t first = layout.tests.size(), index = layout.columns.size();
    Column column{feature.order->entries, std::move(feature.levels), {}};
    const Step* steps = layout.steps.data() + layout.steps.size();
    column.block = {index, first, 0, column.levels.size() - 1, steps, steps, steps};
    column.levels[feature.commonest].slot = std::uint16_t(tests + kPadding + index);
    if (feature.order->kind == Kind::subsets) {
      layout.add_subsets(*feature.order, column, feature.commonest);
    } else {
      layout.add_cuts(*feature.order, column, feature.commonest);
    }
    std::ranges::sort(column.levels, {}, &Level::slot);
    column.block.tests = layout.tests.size() - first;
    column.block.own_end = layout.steps.data() + layout.steps.size();
    layout.most_tests = std::max(layout.most_tests, column.block.tests);
    layout.columns.push_back(std::move(column));
  }
  for (Column& column : layout.columns) column.block.end = layout.columns.back().block.own_end;
  const std::size_t width = std::bit_ceil(unsigned(shape.channels + sized));
  if (layout.line_sets * layout.most_tests * layout.stride * width * 4 > kMostLineSetBytes)
    return {};
  layout.estimate_work(node, shape, sized);
  return layout;
}

// Adds an ordered feature's tests. Their insides grow from each end towards the commonest level.
void Layout::add_cuts(const Order& order, Column& column, std::size_t commonest) {
  const auto add = [&](std::size_t level, bool is_first, bool grows) {
    const auto index = std::uint32_t(tests.size());
    const int line_set = index % 2;
    column.levels[level].slot = std::uint16_t(index);
    const std::uint32_t key = order.entries[column.levels[level - !is_first].begin].rank;
    tests.push_back({order.feature, key, is_first, line_set, grows ? line_set : -1, 1 - line_set});
    if (grows) steps.push_back({index, index, index - 1});
  };
  const std::size_t last = column.levels.size() - 1;
  for (std::size_t level = 0; level < commonest; ++level) add(level, true, level > 0);
  for (std::size_t level = last; level > commonest; --level) add(level, false, level < last);
}

// Adds a categorical feature's tests. Single levels come first. Larger sets follow depth first, so
// that all the sets of one size can reuse one scratch buffer.
void Layout::add_subsets(const Order& order, Column& column, std::size_t commonest) {
  const auto first = std::uint32_t(tests.size()), singles = std::uint32_t(column.block.levels);
  std::uint32_t every = 0, bits[kMaxSubsetLevels];
  for (std::size_t level = 0, single = 0; level <= singles; ++level) {
    const std::uint32_t bit = 1u << order.entries[column.levels[level].begin].rank;
    every |= bit;
    if (level == commonest) continue;
    column.levels[level].slot = std::uint16_t(first + single);
    bits[single++] = bit;
  }
  const auto add = [&](std::uint32_t set, int line_set, int one, int other) {
    const bool is_first = !(set & std::bit_floor(every));  // A key never has the last level.
    tests.push_back({order.feature, is_first ? set : every ^ set, is_first, line_set, one, other});
    line_sets = std::max(line_sets, line_set + 1);
  };
  const auto extend = [&](auto& extend, std::uint32_t from, std::uint32_t set,
                          std::uint32_t next) -> void {
    for (; next < singles; ++next) {
      const auto index = std::uint32_t(tests.size());
      add(set | bits[next], singles + std::popcount(set) - 1, next, tests[from].line_set);
      steps.push_back({index, first + next, from});
      extend(extend, index, set | bits[next], next + 1);
    }
  };
  for (std::uint32_t single = 0; single < singles; ++single) add(bits[single], single, -1, -1);
  for (std::uint32_t single = 0; single < singles; ++single) {
    extend(extend, first + single, bits[single], single + 1);
  }
}

// The times are in nanoseconds, as measured with AVX2. They never depend on the processor at hand,
// so that a search under a work limit ends in the same state everywhere.
void Layout::estimate_work(const Node& node, Shape shape, bool sized) {
  // About how many of a feature's tests a search with no table must solve, despite its bounds.
  constexpr double kMostCutsTried = 30, kMostSubsetsTried = 80;
  const Times times = times_of(shape);
  const double rows = node.size(), features = columns.size(), all = tests.size();
  double additions = 0, earlier = 1, tried = 0;
  for (const Column& column : columns) {
    const double share = 1 - rows_of(column.levels.back()) / rows;
    earlier += share;
    // The rare levels of different columns often fall in the same rows.
    const double counted = (share + std::sqrt(share)) / 2;
    additions += rows * earlier * (counted * (features - column.block.feature + 4) + 2);
    const bool has_subsets = column.block.tests > column.block.levels;
    tried += std::min<double>(column.block.tests, has_subsets ? kMostSubsetsTried : kMostCutsTried);
  }
  const double addition = 0.4 + 0.05 * shape.channels;
  const double triples = all * all * (all + 12) / 6;
  work = (additions * addition + triples * (times.triple + 0.4 * sized) + 40 * all * all +
          rows * (3 * features + 20) + 2e4) /
         kNanosecondsPerUnit;
  // A search with no table sorts each side of a first test, and sweeps it for 16 second tests at a
  // time. Its bounds rule out about half of each, but seldom the first that it tries of a feature.
  constexpr double kSorting = 2.5;
  const double sides = tried + features, values = rows / 2 * (features + 4) + 4 * all + 200;
  sweep_work = sides * values * (kSorting + times.value * sides / 32) / kNanosecondsPerUnit;
}

}  // namespace leastloss::pairs

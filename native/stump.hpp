// Finds the best single test, for any loss with a running tally (see `tally.hpp`).
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "many_subsets.hpp"

namespace leastloss {

template <class Target>
class TallyScorer final : public Scorer {
  using Tally = typename Target::Tally;
  // Whether many rows are added faster at once. Skipping blocks then pays under any budget.
  static constexpr bool kAddsMany =
      requires(Tally tally, std::span<const Row> rows) { tally.add_all(rows); };

 public:
  TallyScorer(const Target& target, const Table& table)
      : target_(target),
        table_(table),
        counts_(table.counts.data()),
        tally_(target),
        running_(running_costs_of(target)) {}

  double leaf(std::span<const Row> rows) override {
    tally_.clear();
    if constexpr (kAddsMany) {
      tally_.add_all(rows);
    } else {
      for (Row row : rows) tally_.add(row);
    }
    return tally_.cost();
  }

  Stump stump(std::span<const Order> orders, std::uint32_t size, StumpRules rules,
              WorkCounter& work_counter) override {
    rules_ = rules;
    best_ = {rules.budget, {}};
    has_rows_ &= rules.same_rows;
    for (const Order& order : orders) {
      work_counter.tick((Mergeable<Tally> ? 3 : 6) * std::size_t{size});
      if (order.kind == Kind::subsets) {
        scan_subsets(order, size, work_counter);
      } else if (order.kind == Kind::many_subsets) {
        const Stump stump = ManySubsets(target_, table_, order, size, rules_, work_counter).best();
        if (stump.found()) offer(stump.cost, stump.cut.feature, 0, stump.cut.levels);
      } else if (order.kind == Kind::multiway) {
        scan_multiway(order, size);
      } else if (!scan_blocks(order, size)) {
        scan_cuts(order, size);
      }
    }
    return best_;
  }

 private:
  struct LevelBit {
    std::uint32_t begin, end, bit;
    double count;
  };

  template <class Levels = std::nullptr_t>
  void offer(double cost, int feature, std::uint32_t key, const Levels& levels = nullptr) {
    if (cost >= rules_.budget) return;
    best_ = {cost, {feature, key, levels}};
    rules_.budget = cost - rules_.tie;
  }

  std::pair<std::uint32_t, std::uint32_t> allowed_cuts(const Entry* entries,
                                                       std::uint32_t size) const {
    return leastloss::allowed_cuts(size, rules_.min_rows,
                                   [&](std::uint32_t at) { return counts_[entries[at].row]; });
  }

  void scan_cuts(const Order& order, std::uint32_t size) {
    const auto [first, last] = allowed_cuts(order.entries, size);
    if constexpr (requires { running_->take_rows({}); }) {
      if (running_) return scan_running(order, size, first, last);
    }
    scan_between(order, 0, size, first, last, [](Tally& tally, bool) { tally.clear(); });
  }

  void scan_running(const Order& order, std::uint32_t size, std::uint32_t first,
                    std::uint32_t last) {
    const std::span<const Entry> entries(order.entries, size);
    if (!std::exchange(has_rows_, true)) running_->take_rows(entries);
    double* before = costs_.reserve(2 * (size + 1));
    double* after = before + size + 1;
    running_->find_costs(entries, before, after);
    for (std::uint32_t at = first; at <= last; ++at) {
      const double cost = before[at] + after[size - at] + 2 * rules_.penalty;
      if ((cost < rules_.budget) & (entries[at].rank != entries[at - 1].rank)) {
        offer(cost, order.feature, entries[at - 1].rank);
      }
    }
  }

  // `start(tally, forwards)` sets a tally to the rows before `begin`, or to those from `end` on.
  // Adding rows never lowers a leaf's cost, so each pass ends once one leaf is over budget.
  template <class Start>
  void scan_between(const Order& order, std::uint32_t begin, std::uint32_t end, std::uint32_t first,
                    std::uint32_t last, Start start) {
    const Entry* entries = order.entries;
    const double leaves = 2 * rules_.penalty, room = rules_.budget - leaves;
    Tally tally = std::move(tally_);  // A local, so that its sums can stay in registers.
    double* after = costs_.reserve(end);
    start(tally, false);
    for (std::uint32_t at = end - 1; at >= first; --at) {
      tally.add(entries[at].row);
      if (entries[at].rank == entries[at - 1].rank) continue;
      if ((after[at] = tally.cost()) >= room) first = at + 1;
    }
    start(tally, true);
    for (std::uint32_t at = begin + 1; at <= last && first <= last; ++at) {
      tally.add(entries[at - 1].row);
      if (entries[at].rank == entries[at - 1].rank) continue;
      const double before = tally.cost();
      if (before >= room) break;
      if (at >= first) offer(before + after[at] + leaves, order.feature, entries[at - 1].rank);
    }
    tally_ = std::move(tally);
  }

  // Scans only the blocks of cuts that might win. A cut inside a block costs at least a leaf of the
  // rows before the block plus a leaf of those after it, which rules out most blocks. Returns false
  // if the method does not apply.
  bool scan_blocks(const Order& order, std::uint32_t size) {
    if constexpr (!Mergeable<Tally>) {
      return false;
    } else {
      if (!rules_.in_blocks && !kAddsMany) return false;
      const auto step =
          std::uint32_t(std::max(std::sqrt(size) / 2, (kAddsMany ? 8.0 : 4.0) * tally_.width()));
      if (size < 8 * step) return false;
      const std::uint32_t count = (size + step - 1) / step;
      tally_blocks(order, size, step, count);
      const Entry* entries = order.entries;
      const auto [first, last] = allowed_cuts(entries, size);
      double attained = kInfeasible;
      for (std::uint32_t block = 1; block < count; ++block) {
        const std::uint32_t at = block * step;
        if (at < first || at > last || entries[at].rank == entries[at - 1].rank) continue;
        attained = std::min(attained, before_[block].cost() + after_[block].cost());
      }
      costs_.reserve(size);
      for (std::uint32_t block = 0; block < count; ++block) {
        // This block's bound covers the cuts from `begin + 1` to `end`.
        const std::uint32_t begin = block * step, end = std::min(begin + step, size - 1);
        if (entries[begin].rank == entries[end].rank) continue;
        const double least = before_[block].cost() + after_[block + 1].cost();
        if (least > attained + 2 * rules_.tie || least + 2 * rules_.penalty >= rules_.budget)
          continue;
        scan_between(order, begin, end + 1, std::max(first, begin + 1), std::min(last, end),
                     [&](Tally& tally, bool forwards) {
                       if (forwards) return void(tally = before_[block]);
                       tally = after_[std::min(block + 2, count)];
                       add_rows(tally, order, end + 1, std::min(begin + 2 * step, size));
                     });
      }
      return true;
    }
  }

  // Tallies the rows before each block into `before_`, and the remaining rows into `after_`.
  void tally_blocks(const Order& order, std::uint32_t size, std::uint32_t step,
                    std::uint32_t count) {
    if (before_.size() <= count) {
      before_.resize(count + 1, tally_);
      after_.resize(count + 1, tally_);
    }
    Tally tally = std::move(tally_);
    before_[0].clear();
    for (std::uint32_t block = 0; block < count; ++block) {
      tally.clear();
      add_rows(tally, order, block * step, std::min((block + 1) * step, size));
      after_[block] = tally;
      (before_[block + 1] = before_[block]).merge(tally);
    }
    tally_ = std::move(tally);
    after_[count].clear();
    for (std::uint32_t block = count; block-- > 0;) after_[block].merge(after_[block + 1]);
  }

  void scan_subsets(const Order& order, std::uint32_t size, WorkCounter& work_counter) {
    if (partial_.empty()) {
      partial_.assign(kMaxSubsetLevels + 1, tally_);
      if (Mergeable<Tally>) by_level_.assign(kMaxSubsetLevels, tally_);
    }
    levels_.clear();
    std::uint32_t present = 0, highest = 0;
    for_each_level(order.entries, size, [&](std::uint32_t begin, std::uint32_t end) {
      present |= highest = 1u << order.entries[begin].rank;
      levels_.push_back({begin, end, highest, count_of(order, begin, end)});
    });
    // The enumeration adds later levels to a tally more often, so put the large ones first.
    std::sort(levels_.begin(), levels_.end(), [](const LevelBit& a, const LevelBit& b) {
      return std::pair(b.end - b.begin, a.bit) < std::pair(a.end - a.begin, b.bit);
    });
    if constexpr (Mergeable<Tally>) {
      for (std::size_t index = 0; index < levels_.size(); ++index) {
        by_level_[index].clear();
        add_rows(by_level_[index], order, levels_[index].begin, levels_[index].end);
      }
    }
    work_counter.tick(std::size_t{8} << levels_.size());
    double* costs = costs_.reserve(2 * highest);
    partial_[0].clear();
    cost_supersets(order, 0, 0, 0, 0.0, work_counter);
    const std::uint32_t free = present ^ highest;
    for (std::uint32_t set = -free & free; set; set = (set - free) & free) {
      offer(costs[set] + costs[present ^ set] + 2 * rules_.penalty, order.feature, set);
    }
  }

  void cost_supersets(const Order& order, std::size_t depth, std::size_t next, std::uint32_t set,
                      double count, WorkCounter& work_counter) {
    for (std::size_t index = next; index < levels_.size(); ++index) {
      const LevelBit& level = levels_[index];
      Tally& tally = partial_[depth + 1] = partial_[depth];
      if constexpr (Mergeable<Tally>) {
        tally.merge(by_level_[index]);
      } else {
        work_counter.tick(4 * (level.end - level.begin));
        add_rows(tally, order, level.begin, level.end);
      }
      const bool allowed = count + level.count >= rules_.min_rows;
      costs_.data()[set | level.bit] = allowed ? tally.cost() : kInfeasible;
      cost_supersets(order, depth + 1, index + 1, set | level.bit, count + level.count,
                     work_counter);
    }
  }

  void scan_multiway(const Order& order, std::uint32_t size) {
    double cost = 0;
    int leaves = 0;
    for_each_level(order.entries, size, [&](std::uint32_t begin, std::uint32_t end) {
      tally_.clear();
      add_rows(tally_, order, begin, end);
      cost += tally_.cost() + rules_.penalty;
      if (++leaves > rules_.leaves || count_of(order, begin, end) < rules_.min_rows) {
        cost = kInfeasible;
      }
    });
    offer(cost, order.feature, 0);
  }

  static void add_rows(Tally& tally, const Order& order, std::uint32_t begin, std::uint32_t end) {
    if constexpr (kAddsMany) {
      if (begin < end) tally.add_all(std::span(order.entries + begin, end - begin));
    } else {
      for (std::uint32_t at = begin; at < end; ++at) tally.add(order.entries[at].row);
    }
  }

  double count_of(const Order& order, std::uint32_t begin, std::uint32_t end) const {
    double count = 0;
    if (rules_.min_rows > 0) {
      for (std::uint32_t at = begin; at < end; ++at) count += counts_[order.entries[at].row];
    }
    return count;
  }

  const Target& target_;
  const Table& table_;
  const double* counts_;
  Tally tally_;
  decltype(running_costs_of(std::declval<Target>())) running_;
  bool has_rows_ = false;  // Whether `running_` has been given this node's rows.
  std::vector<Tally> partial_, by_level_, before_, after_;
  std::vector<LevelBit> levels_;
  Buffer<double> costs_;
  StumpRules rules_{};
  Stump best_{};
};

// Builds a `Loss` from a target with a tally. A target may also offer `sweeper(table, kernels)`,
// `response()`, and `shape()` with `summary(table, rows)`.
template <class Target>
class TallyLoss final : public Loss {
 public:
  TallyLoss(const Table& table, Target target) : table_(table), target_(std::move(target)) {}

  std::unique_ptr<Scorer> scorer() const override {
    return std::make_unique<TallyScorer<Target>>(target_, table_);
  }
  std::unique_ptr<Sweeper> sweeper(const sweep::Kernels& kernels) const override {
    if constexpr (requires { target_.sweeper(table_, kernels); }) {
      return target_.sweeper(table_, kernels);
    } else {
      return nullptr;
    }
  }
  std::optional<pairs::Shape> shape() const override {
    if constexpr (requires { target_.shape(); }) return target_.shape();
    return {};
  }
  std::optional<pairs::Summary> summary([[maybe_unused]] std::span<const Row> rows) const override {
    if constexpr (requires { target_.shape(); }) return target_.summary(table_, rows);
    return {};
  }
  std::optional<Response> response() const override {
    if constexpr (requires { target_.response(); }) return target_.response();
    return {};
  }
  bool superadditive() const override { return is_superadditive(target_); }

 private:
  const Table& table_;
  const Target target_;
};

}  // namespace leastloss

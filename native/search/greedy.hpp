// Greedy top-down growth, as in CART: each node takes the test that most reduces impurity.
// This grower serves every loss. `screened_greedy.hpp` has a faster one for the commonest.
#pragma once

#include "../loss.hpp"

namespace leastloss {

class Grower {
 public:
  Grower(const Table& table, const Loss& impurity, double tie, double min_rows, Control& control)
      : splitter_(table, {}),
        scorer_(impurity.scorer()),
        work_counter_(&control),
        control_(control),
        tie_(tie),
        min_rows_(min_rows),
        has_multiway_(table.has_multiway) {}

  // Grows a tree. If the search is stopped, the nodes not yet reached stay leaves.
  PlanPtr grow(int depth, int leaves) { return grow(*splitter_.root(), depth, leaves); }

  // By feature: how much its best test lowers the impurity of all the rows.
  std::vector<double> gains(std::size_t features) {
    const auto root = splitter_.root();
    const double impurity = scorer_->leaf(root->rows);
    std::vector<double> gains(features);
    for (const Order& order : root->orders) {
      const StumpRules rules{impurity, 0, 0, min_rows_, kAnyLeaves};
      gains[order.feature] =
          impurity - scorer_->stump({&order, 1}, root->size(), rules, work_counter_).cost;
    }
    return gains;
  }

 private:
  PlanPtr grow(Node& node, int depth, int leaves) {
    if (depth == 0 || control_.stopped()) return nullptr;
    const double impurity = scorer_->leaf(node.rows);
    if (impurity <= 0) return nullptr;
    Stump stump;
    try {
      splitter_.sort(node, work_counter_);
      // A test with no gain is still taken, since tests below it may gain, as with exclusive or.
      const StumpRules rules{impurity + tie_, 0, tie_, min_rows_, leaves, true};
      stump = scorer_->stump(node.orders, node.size(), rules, work_counter_);
    } catch (const Stopped&) {
      return nullptr;
    }
    if (!stump.found()) return nullptr;
    std::vector<PlanPtr> branches(splitter_.branch_count(stump.cut));
    if (depth > 1 && !has_multiway_) {
      const auto first = splitter_.side(node, stump.cut, true);
      const auto second = splitter_.side(node, stump.cut, false);
      try {
        splitter_.sort_both(*first, *second, work_counter_);
        branches = {grow(*first, depth - 1, leaves - 1), grow(*second, depth - 1, leaves - 1)};
      } catch (const Stopped&) {
        // Stopped: the test is kept, with leaves below it.
      }
    } else if (depth > 1) {
      splitter_.for_each_branch(node, stump.cut, [&](std::uint32_t branch, Node& child) {
        branches[branch] = grow(child, depth - 1, leaves - 1);
      });
    }
    return make_plan(stump.cut, std::move(branches));
  }

  Splitter splitter_;
  std::unique_ptr<Scorer> scorer_;
  WorkCounter work_counter_;
  Control& control_;
  const double tie_, min_rows_;
  const bool has_multiway_;
};

}  // namespace leastloss

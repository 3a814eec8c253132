// The splits of a node's categories into two sets, and bounds between them.
#pragma once

#include "problem.hpp"
#include "trial.hpp"

namespace leastloss {

class Subsets {
 public:
  Subsets(const Problem& problem, const Order& order, std::uint32_t size, bool similarity) {
    std::vector<double> level_caps;
    for_each_level(order.entries, size, [&](std::uint32_t begin, std::uint32_t end) {
      bits_.push_back(1u << order.entries[begin].rank);
      level_caps.push_back(similarity ? 0 : kInfeasible);
      for (std::uint32_t at = begin; similarity && at < end; ++at) {
        level_caps.back() += problem.caps[order.entries[at].row];
      }
    });
    // The last level always stays on the second side, so that each split appears once.
    caps_.assign(std::size_t{1} << (bits_.size() - 1), 0.0);
    for (std::uint32_t set = 1; set < caps_.size(); ++set) {
      caps_[set] = caps_[set & (set - 1)] + level_caps[__builtin_ctz(set)];
    }
  }

  std::uint32_t count() const { return static_cast<std::uint32_t>(caps_.size() - 1); }

  // The subset to try at this index. An odd multiplier visits every one, and unlike ones early.
  std::uint32_t nth(std::uint32_t index) const { return (index + 1) * 0x9e3779b1u & count(); }

  std::uint32_t key_of(std::uint32_t set) const {
    std::uint32_t key = 0;
    for (; set; set &= set - 1) key |= bits_[__builtin_ctz(set)];
    return key;
  }

  void remember(const Trial& trial) { solved_.push_back({trial.subset, trial.point}); }

  // Raises a trial's bounds from the solved subsets. It applies both rules of `bounds.hpp`: drop
  // the levels that only the solved side has, then add the trial's.
  void inherit(Trial& trial) const {
    for (const auto& [set, point] : solved_) {
      trial.point.first.raise_any(point.first.any - caps_[set & ~trial.subset]);
      trial.point.second.raise_any(point.second.any - caps_[trial.subset & ~set]);
    }
  }

 private:
  std::vector<std::uint32_t> bits_;
  std::vector<double> caps_;  // By set.
  std::vector<std::pair<std::uint32_t, Point>> solved_;
};

}  // namespace leastloss

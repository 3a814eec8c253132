// What all sweepers share: a node's columns, and running a kernel over them.
#pragma once

#include <cmath>

#include "../loss.hpp"

namespace leastloss {

inline bool all_whole(const std::vector<double>& values) {
  return std::all_of(values.begin(), values.end(), [](double value) {
    return value < 1e15 && value == double(std::int64_t(value));
  });
}

class KernelSweeper : public Sweeper {
 public:
  sweep::Cell* cells() override { return cells_.data(); }

 protected:
  explicit KernelSweeper(const Table& table) : cells_(table.size()) { job_.cells = cells_.data(); }

  void take_columns(const Node& node) {
    job_.size = node.size();
    columns_.clear();
    subsets_ = 0;
    for (const Order& order : node.orders) {
      columns_.push_back({order.entries, order.kind == Kind::subsets});
      if (order.kind != Kind::subsets) continue;
      subsets_ += 1 << (order.entries[node.size() - 1].rank - order.entries[0].rank);
    }
  }

  // Lists the levels of categories, and of columns with about this many rows to a level or more.
  void find_levels(std::uint32_t rows_per_level) {
    const std::uint32_t size = job_.size;
    const std::uint32_t most = std::max(size / rows_per_level, kMaxSubsetLevels);
    std::uint32_t* starts = level_starts_.reserve(columns_.size() * (most + 1));
    for (sweep::Column& column : columns_) {
      const std::uint32_t span = column.entries[size - 1].rank - column.entries[0].rank;
      if (!column.subsets && span >= size / rows_per_level) continue;
      column.level_starts = starts;
      std::uint32_t largest = 0;
      for_each_level(column.entries, size, [&](std::uint32_t begin, std::uint32_t end) {
        if (end - begin > largest) column.largest_level = column.level_count;
        largest = std::max(largest, end - begin);
        *starts++ = begin;
        ++column.level_count;
      });
      *starts++ = size;
    }
  }

  // Large nodes go a few columns at a time, so that a deadline is noticed.
  void run(const std::vector<sweep::Column>& columns, sweep::Scores& scores,
           WorkCounter& work_counter) {
    job_.skips_blocks = skips_blocks;
    if (lists_subsets_ || job_.min_weight > 0) work_counter.tick(subsets_ * kernel_.effort);
    const std::size_t step = std::max<std::size_t>(1, (1 << 22) / (job_.size + 4096));
    for (std::size_t first = 0; first < columns.size(); first += step) {
      job_.columns = &columns[first];
      job_.column_count = std::min(step, columns.size() - first);
      work_counter.tick(std::size_t(kernel_.effort * (job_.size + 32) * (job_.column_count + 2)));
      if (first == 0) {
        kernel_.run(job_, scores);
        continue;
      }
      sweep::Scores more;
      kernel_.run(job_, more);
      for (int side : {0, 1}) {
        for (int lane = 0; lane < kernel_.lanes; ++lane) {
          scores.stump[side][lane] = std::min(scores.stump[side][lane], more.stump[side][lane]);
        }
      }
    }
  }

  std::vector<sweep::Cell> cells_;
  std::vector<sweep::Column> columns_;
  Buffer<std::uint32_t> level_starts_;
  sweep::Job job_{};
  sweep::Kernel kernel_{};
  bool lists_subsets_ = true;  // Whether subsets are enumerated even with no minimum leaf size.
  std::size_t subsets_ = 0;    // An upper bound on the subsets that one sweep enumerates.
};

}  // namespace leastloss

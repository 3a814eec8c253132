// Prepares the input of the kernels that count classes in integers.
#pragma once

#include "class_layout.hpp"
#include "kernel_sweeper.hpp"

namespace leastloss {

struct Labels {
  std::vector<std::uint16_t> of_row;
  int classes;
};

// Weights in fixed point. They are rounded down, so that costs from them are lower bounds.
struct Units {
  explicit Units(const std::vector<double>& amounts) : counts(amounts.size()) {
    const double total = std::accumulate(amounts.begin(), amounts.end(), 0.0);
    if (total > 0 && (total >= 1 << 30 || !all_whole(amounts))) {
      unit = std::ldexp(1.0, std::ilogb(total) - 29);
    }
    for (std::size_t row = 0; row < amounts.size(); ++row) {
      counts[row] = static_cast<std::int32_t>(amounts[row] / unit);
      sum_of_all += counts[row];
      exact &= counts[row] * unit == amounts[row];
    }
  }

  // Whether this node's sums fit in 16 bits.
  bool are_narrow(const Node& node) const {
    constexpr std::int64_t kMost = 32767;
    if (sum_of_all <= kMost) return true;
    std::int64_t sum = 0;
    for (Row row : node.rows) sum += counts[row];
    return sum <= kMost;
  }

  std::int64_t sum_of_all = 0;
  std::vector<std::int32_t> counts;
  double unit = 1;
  bool exact = true;
};

class CountingSweeper : public KernelSweeper {
 protected:
  using KernelSweeper::KernelSweeper;

  // The factor that encodes a weight as a `Cell::amount`. It repeats a 16-bit one in both halves.
  static std::uint32_t amount_factor(bool narrow) { return narrow ? 0x10001u : 1; }

  // Fills the cells of the node's rows, or once and for all if every node has 16-bit sums.
  template <class Amount>
  void set_amounts(const Node& node, bool narrow, Amount amount_of) {
    if (has_every_amount_) return;
    for (Row row : node.rows) {
      const std::int32_t amount = amount_of(row);
      cells_[row].amount =
          narrow ? std::uint16_t(amount) * amount_factor(narrow) : std::uint32_t(amount);
    }
    has_every_amount_ = narrow && node.size() == cells_.size();
  }

  void run_in_units(const std::vector<sweep::Column>& columns, double min_weight, double cost_unit,
                    double weight_unit, sweep::Scores& scores, WorkCounter& work_counter) {
    job_.min_weight = std::ceil(min_weight / weight_unit);
    run(columns, scores, work_counter);
    if (cost_unit == 1 && weight_unit == 1) return;
    for (int side : {0, 1}) {
      for (int lane = 0; lane < kernel_.lanes; ++lane) {
        scores.leaf[side][lane] *= cost_unit;
        scores.stump[side][lane] *= cost_unit;
        scores.weight[side][lane] *= weight_unit;
      }
    }
  }

  Buffer<sweep::Block> scratch_;
  bool has_every_amount_ = false;
};

class TwoClassSweeper final : public CountingSweeper {
 public:
  // `cost0` and `cost1` are the costs of misclassifying a row of class 0 and of class 1.
  TwoClassSweeper(const Table& table, const Labels& labels, double cost0, double cost1,
                  const sweep::Kernels& kernels)
      : CountingSweeper(table),
        labels_(labels),
        kernels_(kernels),
        sizes_(table.weights),
        amounts_([&] {
          std::vector<double> amounts = table.weights;
          for (Row row = 0; row < table.size(); ++row) {
            amounts[row] *= labels.of_row[row] ? cost1 : cost0;
          }
          return amounts;
        }()) {
    exact = amounts_.exact;
    counts_sizes = sizes_.exact;
    lists_subsets_ = false;
    job_.sizes = sizes_.counts.data();
    if (std::ranges::max(amounts_.counts) > sweep::kMostPackedAmount) return;
    for (Row row = 0; row < table.size(); ++row) {
      packed_.push_back(amounts_.counts[row] * (labels.of_row[row] ? 0x10001u : 0x1000100u));
    }
    job_.packed = packed_.data();
    // With more rows, their vectors would not stay in the cache.
    constexpr std::size_t kMostExpandedRows = 1 << 15;
    if (table.size() > kMostExpandedRows || std::ranges::max(amounts_.counts) > 1) return;
    job_.packed_lanes = packed_lanes_.reserve(table.size() / 2 + 1);
  }

  int prepare(const Node& node) override {
    take_columns(node);
    const bool narrow = amounts_.are_narrow(node) && sizes_.are_narrow(node);
    const bool has_blocks =
        narrow && job_.packed && skips_blocks && node.size() >= sweep::kFewestRowsForShortBlocks;
    // With `packed_lanes`, only a column of very few values is quicker by level than by block.
    find_levels(has_blocks && job_.packed_lanes ? std::max(24u, node.size() / 8) : 24);
    set_amounts(node, narrow,
                [&](Row row) { return (2 * labels_.of_row[row] - 1) * amounts_.counts[row]; });
    const std::size_t blocks =
        std::max(node.size() / sweep::kRowsInLongBlock + 1, sweep::kBlocksAtOnce);
    job_.scratch = scratch_.reserve(sweep::kScratchVectorsPerBlock * blocks);
    if (has_blocks) {
      const bool is_long = node.size() >= sweep::kFewestRowsForLongBlocks;
      is_long ? sum_blocks<sweep::kRowsInLongBlock>() : sum_blocks<sweep::kRowsInShortBlock>();
    }
    kernel_ = narrow ? kernels_.two_classes16 : kernels_.two_classes32;
    return kernel_.lanes;
  }

  void sweep(double min_weight, sweep::Scores& scores, WorkCounter& work_counter) override {
    run_in_units(columns_, min_weight, amounts_.unit, sizes_.unit, scores, work_counter);
  }

 private:
  // A block's amounts are the same in every sweep of the node.
  template <std::uint32_t Rows>
  void sum_blocks() {
    std::uint32_t* out = packed_blocks_.reserve(columns_.size() * (job_.size / Rows + 1));
    const auto sum = [packed = job_.packed](const Entry* entries, std::size_t count) {
      std::uint32_t amounts = 0;
#pragma GCC unroll 15
      for (std::size_t at = 0; at < count; ++at) amounts += packed[entries[at].row];
      return amounts;
    };
    for (sweep::Column& column : columns_) {
      if (column.level_starts) continue;
      column.packed_blocks = out;
      const Entry *entries = column.entries, *end = entries + job_.size;
      for (; end - entries > Rows; entries += Rows) *out++ = sum(entries, Rows);
      *out++ = sum(entries, end - entries);
    }
  }

  const Labels& labels_;
  const sweep::Kernels& kernels_;
  const Units sizes_, amounts_;
  std::vector<std::uint32_t> packed_;
  Buffer<std::uint32_t> packed_blocks_;
  Buffer<sweep::Block> packed_lanes_;
};

// For losses that are concave in the class counts. The best cut then never lies between rows of
// one class (Fayyad and Irani, 1992), unless a minimum leaf weight forces it there.
class RunSweeper final : public CountingSweeper {
 public:
  RunSweeper(const Table& table, const Labels& labels, sweep::Kernel narrow, sweep::Kernel wide)
      : CountingSweeper(table),
        labels_(labels),
        narrow_(narrow),
        wide_(wide),
        weights_(table.weights) {
    exact = counts_sizes = weights_.exact;
    job_.classes = labels.classes;
  }

  // For a kernel whose scores are lower bounds, and not exact costs.
  RunSweeper(const Table& table, const Labels& labels, sweep::Kernel wide, double smoothing)
      : RunSweeper(table, labels, sweep::Kernel{}, wide) {
    exact = false;
    job_.smoothing = smoothing / weights_.unit;
  }

  int prepare(const Node& node) override {
    take_columns(node);
    node_ = &node;
    is_narrow_ = narrow_.run && weights_.are_narrow(node);
    set_amounts(node, is_narrow_, [&](Row row) { return weights_.counts[row]; });
    kernel_ = is_narrow_ ? narrow_ : wide_;
    job_.scratch = scratch_.reserve(sweep::kScratchVectorsPerRun * (node.size() + 1));
    merged_.columns.clear();
    every_cut_.columns.clear();
    return kernel_.lanes;
  }

  void sweep(double min_weight, sweep::Scores& scores, WorkCounter& work_counter) override {
    Layout& layout = min_weight > 0 ? every_cut_ : merged_;
    if (layout.columns.empty()) lay_out(layout, min_weight == 0, work_counter);
    job_.by_class = layout.by_class;
    run_in_units(layout.columns, min_weight, weights_.unit, weights_.unit, scores, work_counter);
  }

 private:
  struct Layout {
    std::vector<sweep::Column> columns;
    const sweep::ClassNode* by_class = nullptr;
    Buffer<sweep::Run> runs;
    Buffer<std::uint8_t> ends;
  };

  void lay_out(Layout& layout, bool merge, WorkCounter& work_counter) {
    sweep::Run* runs = layout.runs.reserve(columns_.size() * (job_.size + 1));
    std::uint8_t* ends = layout.ends.reserve(columns_.size() * job_.size);
    std::vector<sweep::Column> columns = columns_;
    const bool is_majority = narrow_.run;
    layout.by_class = nullptr;
    if (is_majority && merge && skips_blocks && job_.size >= ClassLayout::kFewestRows) {
      layout.by_class =
          by_class_.take(*node_, labels_.of_row, weights_.counts.data(), amount_factor(is_narrow_));
    }
    for (sweep::Column& column : columns) {
      if (job_.size > WorkCounter::kWorkPerCheck) work_counter.check();
      if (layout.by_class && !column.subsets) {
        column.by_class = by_class_.lay_out(&column - columns.data(), column.entries);
        continue;
      }
      *runs++ = {};
      column.runs = runs;
      column.run_count = find_runs(column.entries, runs);
      if (merge && !column.subsets) column.run_count = merge_runs(runs, column.run_count);
      if (job_.size < 8 * std::size_t{column.run_count}) {
        column.run_ends = ends;
        std::fill_n(ends, job_.size, 0);
        for (const sweep::Run& run : std::span(runs, column.run_count)) ends[run.end - 1] = 1;
        ends += job_.size;
      }
      runs += column.run_count;
    }
    layout.columns = std::move(columns);
  }

  // Finds the stretches of one rank and class. It is written without branches, which would be
  // unpredictable.
  std::uint32_t find_runs(const Entry* entries, sweep::Run* runs) const {
    const std::uint16_t* labels = labels_.of_row.data();
    const std::int32_t* weights = weights_.counts.data();
    const std::uint32_t size = job_.size;
    sweep::Run* run = runs;
    std::uint32_t rank = entries[0].rank;
    std::uint16_t label = labels[entries[0].row];
    std::int32_t weight = weights[entries[0].row];
    for (std::uint32_t at = 1; at < size; ++at) {
      const Entry next = entries[at];
      const std::uint16_t next_label = labels[next.row];
      *run = {at, weight, label, std::int16_t(-int(next.rank != rank))};
      run += (next.rank != rank) | (next_label != label);
      weight += weights[next.row];
      rank = next.rank;
      label = next_label;
    }
    *run++ = {size, weight, label, 0};
    return run - runs;
  }

  // Joins neighbouring ranks whose rows are all of one class.
  static std::uint32_t merge_runs(sweep::Run* runs, std::uint32_t count) {
    sweep::Run* kept = runs;
    bool starts_rank = true;
    for (std::uint32_t at = 0; at + 1 < count; ++at) {
      const sweep::Run run = runs[at], &next = runs[at + 1];
      const bool next_is_whole = next.cut_after || at + 2 == count;
      const bool joins =
          starts_rank & bool(run.cut_after) & next_is_whole & (run.label == next.label);
      starts_rank = run.cut_after;
      *kept = run;
      kept += !joins;
    }
    *kept++ = runs[count - 1];
    return kept - runs;
  }

  const Labels& labels_;
  const sweep::Kernel narrow_, wide_;
  const Units weights_;
  const Node* node_ = nullptr;
  bool is_narrow_ = false;
  Layout merged_, every_cut_;
  ClassLayout by_class_;
};

}  // namespace leastloss

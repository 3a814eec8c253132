// 0/1 loss with many classes, by blocks of cuts. A running sum over each class's rows gives the
// counts at every border between blocks. A count only grows with more rows, so no cut in a block
// beats one class's count before its end plus another's after its start. Few blocks need a scan.
#pragma once

#include "class_job.hpp"
#include "lanes.hpp"

namespace leastloss::sweep {
namespace {

template <class T>
struct Correct {  // By side: its weight, and the most of it that a leaf or a stump gets right.
  Vector<T> weight[2] = {}, leaf[2] = {}, stump[2] = {};
};

template <class T>
class MajorityBlocks {
  using V = Vector<T>;

 public:
  // Sweeps the job's columns that are laid out by class.
  static Correct<T> run(const Job& job) {
    MajorityBlocks blocks(job);
    bool is_first = true;
    for (const Column* column = job.columns; column < job.columns + job.column_count; ++column) {
      if (!column->by_class) continue;
      if (is_first) blocks.expand_rows();
      blocks.sum_classes(*column->by_class);
      if (is_first) blocks.find_totals(*column->by_class);
      is_first = false;
      blocks.try_borders(*column->by_class);
      blocks.queue_blocks(*column);
    }
    blocks.scan_waiting();
    return blocks.correct_;
  }

 private:
  struct Border {
    V before[2], after[2];  // By side, the largest count of a class.
  };

  // A block on one side. It waits for its scan, since a later column may yet rule it out.
  struct Waiting {
    V bound, before, after;
    const Entry* entries;
    std::uint32_t size;
    int side;
  };

  explicit MajorityBlocks(const Job& job)
      : job_(job),
        node_(*job.by_class),
        classes_(node_.classes),
        by_place_(reinterpret_cast<V*>(node_.by_place)),
        running_(reinterpret_cast<V*>(node_.running)),
        waiting_counts_(reinterpret_cast<V*>(node_.waiting)),
        borders_(reinterpret_cast<Border*>(node_.borders)) {}

  // Stores a vector for each row, with its weight in the lanes whose tests it passes. Each column
  // then needs only one addition for the row.
  void expand_rows() {
    const Row* rows = node_.rows;
    const Cell* cells = job_.cells;
    V* by_place = by_place_;
#pragma GCC unroll 4
    for (std::size_t place = 0, size = job_.size; place < size; ++place) {
      const Cell& cell = cells[rows[place]];
      by_place[place] = where<T>(cell.mask, amount_of<T>(cell));
    }
  }

  // Every row stores its sum, since a branch at each block's last row would be unpredictable.
  void sum_classes(const ClassColumn& column) {
    constexpr int kBatch = 8;  // Reads go before writes: see `batches.hpp`.
    const Addition* addition = column.additions;
    const V* by_place = by_place_;
    V* running = running_;
    running[0] = V{};
    for (int label = 0; label < classes_; ++label) {
      const Addition* end = column.additions + node_.starts[label + 1];
      V sum{};
      for (; end - addition >= kBatch; addition += kBatch) {
        V sums[kBatch];
        std::uint32_t slots[kBatch];
#pragma GCC unroll 8
        for (int at = 0; at < kBatch; ++at) {
          sums[at] = sum += by_place[addition[at].place];
          slots[at] = addition[at].slot;
        }
#pragma GCC unroll 8
        for (int at = 0; at < kBatch; ++at) running[slots[at]] = sums[at];
      }
      for (; addition < end; ++addition) running[addition->slot] = sum += by_place[addition->place];
    }
  }

  const ClassMark* marks_at(const ClassColumn& column, std::size_t border) const {
    return column.marks + border * classes_;
  }
  V count_before(const ClassMark* marks, std::size_t label, int side) const {
    const V passing = running_[marks[label].slot];
    return side == 0 ? passing : (V)all<std::uint32_t>(marks[label].weight) - passing;
  }

  void find_totals(const ClassColumn& column) {
    for (int side = 0; side < 2; ++side) {
      for (int label = 0; label < classes_; ++label) {
        const V total = count_before(marks_at(column, column.block_count), label, side);
        correct_.weight[side] += totals_[side][label] = total;
        correct_.stump[side] = correct_.leaf[side] = most<V>(correct_.leaf[side], total);
      }
    }
  }

  void try_borders(const ClassColumn& column) {
    V best[2] = {correct_.stump[0], correct_.stump[1]};
    for (std::uint32_t index = 0; index <= column.block_count; ++index) {
      const ClassMark* marks = marks_at(column, index);
      V before[2] = {}, after[2] = {};
      for (int label = 0; label < classes_; ++label) {
        for (int side = 0; side < 2; ++side) {
          const V count = count_before(marks, label, side);
          before[side] = most<V>(before[side], count);
          after[side] = most<V>(after[side], totals_[side][label] - count);
        }
      }
      for (int side = 0; side < 2; ++side) {
        borders_[index].before[side] = before[side];
        borders_[index].after[side] = after[side];
        best[side] = most<V>(best[side], before[side] + after[side]);
      }
    }
    for (int side = 0; side < 2; ++side) correct_.stump[side] = best[side];
  }

  void queue_blocks(const Column& column) {
    const ClassColumn& by_class = *column.by_class;
    for (std::uint32_t index = 0; index < by_class.block_count; ++index) {
      if (!by_class.blocks[index].has_cuts) continue;
      for (int side = 0; side < 2; ++side) {
        // A quick, loose bound, in which both leaves may predict the same class. It is compared by
        // subtraction, since the sum could overflow.
        const V needed = correct_.stump[side] - borders_[index].after[side];
        if (any_above(borders_[index + 1].before[side], needed)) queue(column, index, side);
      }
    }
  }

  // Queues a block if a tighter bound, with a different class in each leaf, does not rule it out.
  [[gnu::always_inline]] void queue(const Column& column, std::uint32_t index, int side) {
    const ClassColumn& by_class = *column.by_class;
    const ClassMark *start = marks_at(by_class, index), *end = marks_at(by_class, index + 1);
    V* counts = waiting_counts_ + waiting_count_ * classes_;
    V bound{}, most_before{}, most_after{};  // The maxima are over earlier classes.
    for (int label = 0; label < classes_; ++label) {
      const V before = count_before(end, label, side);
      const V after = totals_[side][label] - (counts[label] = count_before(start, label, side));
      bound = most<V>(bound, most<V>(before + most_after, most_before + after));
      most_before = most<V>(most_before, before);
      most_after = most<V>(most_after, after);
    }
    if (!any_above(bound, correct_.stump[side])) return;
    const std::uint32_t begin = index ? by_class.blocks[index - 1].end : 0;
    waiting_[waiting_count_++] = {bound,
                                  borders_[index].before[side],
                                  borders_[index + 1].after[side],
                                  column.entries + begin,
                                  by_class.blocks[index].end - begin,
                                  side};
    if (waiting_count_ == kMostWaitingBlocks) scan_waiting();
  }

  void scan_waiting() {
    for (std::uint32_t index = 0; index < waiting_count_; ++index) {
      const Waiting& block = waiting_[index];
      if (!any_above(block.bound, correct_.stump[block.side])) continue;
      V* counts = waiting_counts_ + index * classes_;
      block.side == 0 ? scan<0>(block, counts) : scan<1>(block, counts);
    }
    waiting_count_ = 0;
  }

  // The running majority, forwards and then backwards. `counts` are those before the block.
  template <int Side>
  void scan(const Waiting& block, V* counts) {
    const Entry* entries = block.entries;
    const Member* members = node_.members;
    const Cell* cells = job_.cells;
    const V* by_place = by_place_;
    const std::size_t size = block.size;
    V forwards[kMostRowsInClassBlock], majority = block.before, best = correct_.stump[Side];
    const auto add = [&](Row row) {
      const V passing = by_place[members[row].place];
      const V weight = Side == 0 ? passing : amount_of<T>(cells[row]) - passing;
      return majority = most<V>(majority, counts[members[row].label] += weight);
    };
    for (std::size_t at = 0; at < size; ++at) forwards[at] = add(entries[at].row);
    for (int label = 0; label < classes_; ++label)
      counts[label] = totals_[Side][label] - counts[label];
    majority = block.after;
    for (std::size_t at = size - 1; at > 0; --at) {
      const V is_cut = (V)all<std::int32_t>(-(entries[at - 1].rank != entries[at].rank));
      best = most<V>(best, (forwards[at - 1] + add(entries[at].row)) & is_cut);
    }
    correct_.stump[Side] = best;
  }

  const Job& job_;
  const ClassNode& node_;
  const int classes_;
  V *const by_place_, *const running_, *const waiting_counts_;
  Border* const borders_;
  Correct<T> correct_;
  V totals_[2][kMaxClasses];
  Waiting waiting_[kMostWaitingBlocks];
  std::uint32_t waiting_count_ = 0;
};

}  // namespace
}  // namespace leastloss::sweep

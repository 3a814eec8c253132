// 0/1 loss with many classes: the running majority count, forwards and then backwards.
#pragma once

#include "class_counts.hpp"
#include "majority_blocks.hpp"

namespace leastloss::sweep {
namespace {

template <class T, bool Sized>
struct Majority {
  using V = Vector<T>;
  struct Right {  // The most weight that a leaf or stump gets right, by side.
    V on[2] = {};
  };

  static void run(const Job& job, Scores& scores) {
    Correct<T> correct;
    if (job.by_class) correct = MajorityBlocks<T>::run(job);
    Counts<T> total;
    Right best{{correct.stump[0], correct.stump[1]}};
    bool has_total = false;
    for (const Column* column = job.columns; column < job.columns + job.column_count; ++column) {
      if (column->by_class) continue;
      const RunCounts<T> runs(job, *column);
      if (!has_total) {
        total = runs.total(job.classes);
        has_total = true;
        for (int side = 0; side < 2; ++side) {
          correct.weight[side] = total.weight[side];
          for (int label = 0; label < job.classes; ++label) {
            correct.leaf[side] = most<V>(correct.leaf[side], total.of[side][label]);
          }
          best.on[side] = most<V>(best.on[side], correct.leaf[side]);
        }
      }
      best = column->subsets ? subsets(job, runs, total, best) : cuts(job, runs, total, best);
    }
    for (int side = 0; side < 2; ++side) {
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        const double weight = scores.weight[side][lane] = correct.weight[side][lane];
        scores.leaf[side][lane] = weight - correct.leaf[side][lane];
        scores.stump[side][lane] = weight - best.on[side][lane];
      }
    }
  }

  static Right cuts(const Job& job, const RunCounts<T> runs, const Counts<T>& total, Right best) {
    V* forwards = runs.spare();
    const V min_weight = all<T>(job.min_weight);
    Counts<T> counts;
    Right majority;
    const auto add = [&](std::uint32_t index) {
      const int label = runs.runs[index].label;
      const V passing = runs.within(0, index), failing = runs.within(1, index);
      majority.on[0] = most<V>(majority.on[0], counts.of[0][label] += passing);
      majority.on[1] = most<V>(majority.on[1], counts.of[1][label] += failing);
    };
    counts.clear(job.classes);
    for (std::uint32_t index = 0; index + 1 < runs.count; ++index) {
      add(index);
      forwards[2 * index] = majority.on[0];
      forwards[2 * index + 1] = majority.on[1];
    }
    counts.clear(job.classes);
    majority = {};
    for (std::uint32_t index = runs.count - 1; index > 0; --index) {
      add(index);
      const V is_cut = all<T>(runs.runs[index - 1].cut_after);
      for (int side = 0; side < 2; ++side) {
        V right = (forwards[2 * (index - 1) + side] + majority.on[side]) & is_cut;
        if (Sized)
          right &= leaves_enough<V>(runs.before(side, index), total.weight[side], min_weight);
        best.on[side] = most<V>(best.on[side], right);
      }
    }
    return best;
  }

  static Right subsets(const Job& job, const RunCounts<T> runs, const Counts<T>& total,
                       Right best) {
    const V min_weight = all<T>(job.min_weight);
    runs.for_each_subset(job.classes, [&](const Counts<T>& counts) {
      for (int side = 0; side < 2; ++side) {
        V inside{}, outside{};
        for (int label = 0; label < job.classes; ++label) {
          inside = most<V>(inside, counts.of[side][label]);
          outside = most<V>(outside, total.of[side][label] - counts.of[side][label]);
        }
        V right = inside + outside;
        if (Sized) right &= leaves_enough<V>(counts.weight[side], total.weight[side], min_weight);
        best.on[side] = most<V>(best.on[side], right);
      }
    });
    return best;
  }
};

template <class T>
void majority(const Job& job, Scores& scores) {
  (job.min_weight > 0 ? Majority<T, true>::run : Majority<T, false>::run)(job, scores);
}

}  // namespace
}  // namespace leastloss::sweep

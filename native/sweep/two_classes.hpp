// The sweep for misclassification costs with two classes. Rows of one class add their cost to a
// running sum and rows of the other subtract it, so the best stump is at an extreme of that sum.
#pragma once

#include "class_job.hpp"
#include "lanes.hpp"

namespace leastloss::sweep {
namespace {

template <class T, bool Sized>
class TwoClasses {
  using V = Vector<T>;

  struct Sums {
    V balance[2] = {}, weight[2] = {};

    void add(const Job& job, Row row) {
      const Cell& cell = job.cells[row];
      add_by_side(cell.mask, amount_of<T>(cell), balance);
      if (Sized) add_by_side(cell.mask, all<T>(job.sizes[row]), weight);
    }
    void add(const Sums& other) {
      for (int side = 0; side < 2; ++side) {
        balance[side] += other.balance[side];
        if (Sized) weight[side] += other.weight[side];
      }
    }
    void remove(const Sums& other) {
      for (int side = 0; side < 2; ++side) {
        balance[side] -= other.balance[side];
        if (Sized) weight[side] -= other.weight[side];
      }
    }
  };

  struct Extremes {
    V high[2] = {}, low[2] = {};
  };

  using Packed = Vector<std::uint16_t>;
  // A byte for each lane, with class 1's count in its low half and class 0's above.
  typedef std::uint8_t Nibbles __attribute__((vector_size(kBytes / 2), may_alias));

  struct Tallies {
    V of[2][2];  // By side and class.

    V balance(int side) const { return of[side][1] - of[side][0]; }
    void add(const Tallies& other) {
      for (int side = 0; side < 2; ++side) {
        for (int label = 0; label < 2; ++label) of[side][label] += other.of[side][label];
      }
    }
  };
  static_assert(sizeof(Tallies) <= kScratchVectorsPerBlock * sizeof(Block));

 public:
  static void run(const Job& job, Scores& scores) {
    const bool packs = !Sized && sizeof(T) == 2 && job.packed && job.skips_blocks &&
                       job.size >= kFewestRowsForShortBlocks;
    bool expands = false;
    for (std::size_t index = 0; packs && job.packed_lanes && index < job.column_count; ++index) {
      expands |= !job.columns[index].level_starts;
    }
    Sums total;
    V amounts[2] = {};
    if (expands) {
      const Tallies whole = expand_rows(job);
      for (int side = 0; side < 2; ++side) {
        total.balance[side] = whole.balance(side);
        amounts[side] = whole.of[side][0] + whole.of[side][1];
      }
    } else {
      for (std::uint32_t at = 0; at < job.size; ++at) {
        const Row row = job.columns[0].entries[at].row;
        total.add(job, row);
        const V amount = amount_of<T>(job.cells[row]);
        add_by_side(job.cells[row].mask, most<V>(amount, -amount), amounts);
      }
    }
    Extremes best;
    try_cut(total, total, all<T>(job.min_weight), best);  // Start from the unsplit leaf's score.
    for (const Column* column = job.columns; column < job.columns + job.column_count; ++column) {
      if (column->subsets) {
        best = subsets(job, *column, total, best);
      } else if (column->level_starts) {
        best = few_cuts(job, *column, total, best);
      } else if (!packs) {
        best = cuts(job, *column, total, best);
      }
    }
    if (packs && job.size < kFewestRowsForLongBlocks) {
      best = cuts_by_block<kRowsInShortBlock>(job, best);
    } else if (packs) {
      best = cuts_by_block<kRowsInLongBlock>(job, best);
    }
    for (int side = 0; side < 2; ++side) {
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        const double plus = (double(amounts[side][lane]) + total.balance[side][lane]) / 2;
        const double minus = amounts[side][lane] - plus;
        scores.leaf[side][lane] = least(plus, minus);
        scores.stump[side][lane] =
            least(plus - best.high[side][lane], minus + best.low[side][lane]);
        scores.weight[side][lane] = total.weight[side][lane];
      }
    }
  }

 private:
  static void add_by_side(std::uint32_t mask, V amount, V (&sides)[2]) {
    const V passing = where<T>(mask, amount);
    sides[0] += passing;
    sides[1] += amount - passing;
  }

  static void try_cut(const Sums& sums, const Sums& total, V min_weight, Extremes& best) {
    for (int side = 0; side < 2; ++side) {
      V balance = sums.balance[side];
      if (Sized) balance &= leaves_enough<V>(sums.weight[side], total.weight[side], min_weight);
      best.high[side] = most<V>(best.high[side], balance);
      best.low[side] = least<V>(best.low[side], balance);
    }
  }

  static Extremes cuts(const Job job, const Column& column, const Sums total, Extremes best) {
    scan(job, column.entries, job.size - 1, {}, total, best);
    return best;
  }

  // Tries the cut after each of `count` entries.
  [[gnu::always_inline]] static void scan(const Job& job, const Entry* entries, std::uint32_t count,
                                          Sums sums, const Sums& total, Extremes& best) {
    const V min_weight = all<T>(job.min_weight);
    for (std::uint32_t at = 0; at < count; ++at) {
      sums.add(job, entries[at].row);
      if (entries[at].rank != entries[at + 1].rank) try_cut(sums, total, min_weight, best);
    }
  }

  // Stores `Nibbles` for each row, with its amount in the lanes whose tests it passes. Each column
  // then needs only one addition for the row. Returns the tallies of all the rows.
  static Tallies expand_rows(const Job job) {
    constexpr int kBatch = 5;  // Reads go before writes: see `batches.hpp`.
    Nibbles* const lanes = reinterpret_cast<Nibbles*>(job.packed_lanes);
    const Entry *entries = job.columns[0].entries, *end = entries + job.size;
    Tallies whole{};
    while (entries < end) {
      Packed passing{};
      std::uint32_t both = 0;
      const auto read = [&](Row row) {
        const Packed packed = (Packed)all<std::uint32_t>(job.packed[row]);
        const Packed own = where<std::uint16_t>(job.cells[row].mask, packed);
        passing += own, both += job.packed[row];
        return __builtin_convertvector(own | own >> 4, Nibbles);
      };
      const Entry* stop = entries + least<std::ptrdiff_t>(end - entries, 255);  // A byte's limit.
      for (; stop - entries >= kBatch; entries += kBatch) {
        Row rows[kBatch];
        Nibbles own[kBatch];
#pragma GCC unroll 5
        for (int at = 0; at < kBatch; ++at) own[at] = read(rows[at] = entries[at].row);
#pragma GCC unroll 5
        for (int at = 0; at < kBatch; ++at) lanes[rows[at]] = own[at];
      }
      for (; entries < stop; ++entries) lanes[entries->row] = read(entries->row);
      whole.add(tallies_of(passing, both));
    }
    return whole;
  }

  // Both arguments are sums of `Job::packed`: over the rows that pass each test, and over all.
  static Tallies tallies_of(Packed passing, std::uint32_t both) {
    const Packed failing = (Packed)all<std::uint32_t>(both) - passing;
    return {{{(V)(passing >> 8), (V)(passing & 255)}, {(V)(failing >> 8), (V)(failing & 255)}}};
  }

  // The packed amounts that pass each test, in at most a long block.
  template <bool Expanded>
  [[gnu::always_inline]] static Packed passing_in(const Job& job, const Entry* entries,
                                                  std::size_t count) {
    const Nibbles* lanes = reinterpret_cast<const Nibbles*>(job.packed_lanes);
    Packed passing{};
#pragma GCC unroll 2
    for (std::size_t begin = 0; begin < count; begin += kRowsInShortBlock) {
      const std::size_t rows = least<std::size_t>(count - begin, kRowsInShortBlock);
      Nibbles nibbles{};
#pragma GCC unroll 15
      for (std::size_t at = 0; at < rows; ++at) {
        const Row row = entries[begin + at].row;
        if (Expanded) {
          nibbles += lanes[row];
        } else {
          const Packed packed = (Packed)all<std::uint32_t>(job.packed[row]);
          passing = add_where(passing, job.cells[row].mask, packed);
        }
      }
      const Packed wide = __builtin_convertvector(nibbles, Packed);
      if (Expanded) passing += (wide | wide << 4) & 0x0f0f;
    }
    return passing;
  }

  // Sweeps the columns that have many distinct values. Within a block, the sum rises at most by the
  // amounts of class 1, and falls at most by those of class 0. Adding those up takes one operation
  // a row, and few blocks then need a scan.
  template <std::uint32_t Rows>
  static Extremes cuts_by_block(const Job job, Extremes best) {
    const std::uint32_t blocks = (job.size + Rows - 1) / Rows;
    const std::size_t at_once = most<std::uint32_t>(kBlocksAtOnce / blocks, 1);
    for (std::size_t first = 0; first < job.column_count; first += at_once) {
      const std::size_t count = least(at_once, job.column_count - first);
      const Column* columns = job.columns + first;
      Tallies* const tallies = reinterpret_cast<Tallies*>(job.scratch);
      for (std::size_t index = 0; index < count; ++index) {
        if (columns[index].level_starts) continue;
        const auto run = job.packed_lanes ? try_borders<Rows, true> : try_borders<Rows, false>;
        best = run(job, columns[index], tallies + index * blocks, best);
      }
      for (std::size_t index = 0; index < count; ++index) {
        if (columns[index].level_starts) continue;
        best = scan_blocks<Rows>(job, columns[index].entries, tallies + index * blocks, best);
      }
    }
    return best;
  }

  template <std::uint32_t Rows, bool Expanded>
  static Extremes try_borders(const Job& given, const Column& column, Tallies* out, Extremes best) {
    const Job job = given;  // A copy, which no store of a vector can alias.
    Extremes found = best;
    Sums sums;
    const Entry *entries = column.entries, *end = entries + job.size;
    const std::uint32_t* both = column.packed_blocks;
    for (; end - entries > Rows; entries += Rows) {
      const Tallies own = *out++ = tallies_of(passing_in<Expanded>(job, entries, Rows), *both++);
      for (int side = 0; side < 2; ++side) sums.balance[side] += own.balance(side);
      if (entries[Rows - 1].rank != entries[Rows].rank) try_cut(sums, {}, V{}, found);
    }
    *out = tallies_of(passing_in<Expanded>(job, entries, end - entries), *both);
    return found;
  }

  // In a function of its own, the extremes stay in registers.
  template <std::uint32_t Rows>
  [[gnu::noinline]] static Extremes scan_blocks(const Job& given, const Entry* entries,
                                                const Tallies* own, const Extremes& so_far) {
    const Job job = given;
    Extremes best{{so_far.high[0], so_far.high[1]}, {so_far.low[0], so_far.low[1]}};
    Sums sums;
    for (std::uint32_t at = 0; at < job.size; at += Rows, ++own) {
      const Sums before = sums;
      V gain = {};
      for (int side = 0; side < 2; ++side) {
        const V highest = sums.balance[side] + own->of[side][1];
        const V lowest = sums.balance[side] - own->of[side][0];
        gain = most<V>(gain, most<V>(highest - best.high[side], best.low[side] - lowest));
        sums.balance[side] = highest - own->of[side][0];
      }
      if (!any_above(gain, V{})) continue;
      const std::uint32_t last = least(Rows, job.size - at) - 1;
      if (entries[at].rank != entries[at + last].rank)
        scan(job, entries + at, last, before, {}, best);
    }
    return {{best.high[0], best.high[1]}, {best.low[0], best.low[1]}};
  }

  [[gnu::always_inline]] static Sums level_sums(const Job& job, const Column& column,
                                                std::uint32_t level) {
    const Entry* entry = column.entries + column.level_starts[level];
    const Entry* end = column.entries + column.level_starts[level + 1];
    Sums sums;
    if (Sized) {
      for (; entry < end; ++entry) sums.add(job, entry->row);
      return sums;
    }
    V passing[2] = {};  // Two chains of additions run side by side.
    V both = {};
    const auto add = [&](V& sum, const Cell& cell) {
      sum += where<T>(cell.mask, amount_of<T>(cell));
      both += amount_of<T>(cell);
    };
#pragma GCC unroll 2
    for (; entry + 1 < end; entry += 2) {
      add(passing[0], job.cells[entry[0].row]);
      add(passing[1], job.cells[entry[1].row]);
    }
    if (entry < end) add(passing[0], job.cells[entry->row]);
    sums.balance[0] = passing[0] + passing[1];
    sums.balance[1] = both - sums.balance[0];
    return sums;
  }

  // Scans a column of few values from both ends towards its largest level, whose rows are then
  // never read.
  static Extremes few_cuts(const Job job, const Column& column, const Sums total, Extremes best) {
    const V min_weight = all<T>(job.min_weight);
    Sums sums;
    for (std::uint32_t level = 0; level < column.largest_level; ++level) {
      sums.add(level_sums(job, column, level));
      try_cut(sums, total, min_weight, best);
    }
    sums = total;
    for (std::uint32_t level = column.level_count - 1; level > column.largest_level; --level) {
      sums.remove(level_sums(job, column, level));
      try_cut(sums, total, min_weight, best);
    }
    return best;
  }

  static Extremes subsets(const Job job, const Column& column, const Sums total, Extremes best) {
    Sums levels[kMaxSubsetLevels], rest = total;
    const int count = column.level_count;
    for (std::uint32_t level = 0; level < column.level_count; ++level) {
      if (level != column.largest_level)
        rest.remove(levels[level] = level_sums(job, column, level));
    }
    levels[column.largest_level] = rest;
    const V min_weight = all<T>(job.min_weight);
    Sums sums;
    if (Sized) {
      walk_subsets(count, [&](int level, bool joins) {
        const V sign = all<T>(joins ? 1 : -1);
        for (int side = 0; side < 2; ++side) {
          sums.balance[side] += sign * levels[level].balance[side];
          sums.weight[side] += sign * levels[level].weight[side];
        }
        try_cut(sums, total, min_weight, best);
      });
      return best;
    }
    // The best split sends each level to the leaf of its own majority class.
    for (int level = 0; level < count; ++level) {
      for (int side = 0; side < 2; ++side) {
        sums.balance[side] += most<V>(levels[level].balance[side], V{});
      }
    }
    try_cut(sums, total, min_weight, best);
    return best;
  }
};

template <class T>
void two_classes(const Job& job, Scores& scores) {
  (job.min_weight > 0 ? TwoClasses<T, true>::run : TwoClasses<T, false>::run)(job, scores);
}

}  // namespace
}  // namespace leastloss::sweep

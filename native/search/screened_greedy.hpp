// Grows the same tree as `Grower`, but faster, under squared or log loss with one target.
#pragma once

#include "greedy.hpp"
#include "impurities.hpp"
#include "sorted_places.hpp"

namespace leastloss {

template <class Impurity>
class ScreenedGrower {
  using Sums = typename Impurity::Sums;

 public:
  ScreenedGrower(const Table& table, const Loss& loss, double tie, double min_rows,
                 Control& control)
      : table_(table),
        impurity_(table, *loss.response()),
        places_(table),
        scorer_(loss.scorer()),
        work_counter_(&control),
        control_(control),
        tie_(tie),
        min_rows_(min_rows) {}

  PlanPtr grow(int depth) {
    std::vector<int> features(table_.features.size());
    std::iota(features.begin(), features.end(), 0);
    return grow({0, std::uint32_t(table_.size())}, std::move(features), depth);
  }

 private:
  struct Best {
    double needed;  // The gain that a later test must exceed.
    Cut cut;
  };

  // One feature's sorted order over a node. A cut is known by the number of rows before it.
  struct SortedColumn {
    int feature;
    const std::uint32_t *places, *ranks;
    std::uint32_t size;
  };

  // Neighbouring cuts of a sorted column that share one bound: those from `begin + 1` to `end`.
  struct Block {
    std::uint32_t begin, end;
    Sums before, after;
    Fraction bound;
  };

  PlanPtr grow(Places node, std::vector<int> features, int depth) {
    if (depth == 0 || control_.stopped()) return nullptr;
    const double impurity = impurity_.take(places_.rows(node), node.begin);
    if (impurity <= 0) return nullptr;
    std::erase_if(features, [&](int feature) {
      const SortedColumn column = column_of(feature, node);
      return !can_split(table_.features[feature].kind, rank_at(column, 0),
                        rank_at(column, column.size - 1));
    });
    Best best{-tie_, {}};  // As in `Grower`, a test with no gain is still taken.
    std::vector<PlanPtr> branches(2);
    try {
      for (int feature : features) {
        work_counter_.tick(node.size());
        if (is_ordered(table_.features[feature].kind)) {
          try_cuts(column_of(feature, node), best);
        } else {
          try_subsets(column_of(feature, node), impurity, best);
        }
      }
    } catch (const Stopped&) {
      return nullptr;
    }
    if (best.cut.feature < 0) return nullptr;
    try {
      if (depth > 1) {
        const std::uint32_t middle = places_.split(node, best.cut, features, work_counter_);
        branches = {grow({node.begin, middle}, features, depth - 1),
                    grow({middle, node.end}, features, depth - 1)};
      }
    } catch (const Stopped&) {
      // The test is kept, with leaves below it.
    }
    return make_plan(best.cut, std::move(branches));
  }

  SortedColumn column_of(int feature, Places node) const {
    return {feature, places_.order(feature, node), table_.features[feature].ranks, node.size()};
  }
  Row row_at(const SortedColumn& column, std::uint32_t at) const {
    return places_.row_at(column.places[at]);
  }
  std::uint32_t rank_at(const SortedColumn& column, std::uint32_t at) const {
    return column.ranks[row_at(column, at)];
  }
  bool separates(const SortedColumn& column, std::uint32_t cut) const {
    return rank_at(column, cut - 1) != rank_at(column, cut);
  }

  void try_cuts(const SortedColumn& column, Best& best) {
    const auto [first, last] = allowed_cuts(column.size, min_rows_, [&](std::uint32_t at) {
      return table_.counts[row_at(column, at)];
    });
    if (first > last) return;
    screen(column, first, last, best.needed - tie_);
    // Cuts are tried in order, since the first of equal ones wins. Pricing the most promising one
    // first rules out the many cuts that would each beat the last on the way up to it.
    const double attained = gain_at_peak(column, last);
    double min_gain = std::max(best.needed, attained - 2 * tie_) - tie_;
    for (const Block& block : blocks_) {
      if (!block.bound.reaches(min_gain)) continue;
      if (block.end < last && !impurity_.might_gain(block.before, block.after, min_gain)) continue;
      Sums sums = block.before;
      for (std::uint32_t cut = block.begin + 1; cut <= std::min(block.end, last); ++cut) {
        impurity_.add(sums, column.places[cut - 1]);
        if (!impurity_.bound(sums).reaches(min_gain) || cut < first) continue;
        const double gain = impurity_.gain(sums);
        if (gain <= best.needed || gain < min_gain || !separates(column, cut)) continue;
        best = {gain + tie_, {column.feature, rank_at(column, cut - 1)}};
        min_gain = std::max(min_gain, gain);
      }
    }
  }

  // Lists the blocks that have an allowed cut, and whose bound reaches `min_gain`.
  void screen(const SortedColumn& column, std::uint32_t first, std::uint32_t last,
              double min_gain) {
    const std::uint32_t step = column.size < 4096 ? 16 : column.size < 32768 ? 32 : 64;
    const auto has_cut = [&](std::uint32_t begin, std::uint32_t end) {
      return end >= first && rank_at(column, begin) != rank_at(column, end);
    };
    blocks_.clear();
    Sums sums;
    std::uint32_t begin = 0;
    for (; begin + step < last; begin += step) {
      const Sums before = sums;
      const Fraction bound = impurity_.add_block(sums, column.places + begin, step);
      if (bound.reaches(min_gain) && has_cut(begin, begin + step)) {
        blocks_.push_back({begin, begin + step, before, sums, bound});
      }
    }
    // The last block is always scanned, so its bound is infinite.
    if (has_cut(begin, last)) blocks_.push_back({begin, last, sums, sums, {1, 0}});
  }

  // The gain of the cut at a block's end that has the highest bound. It is 0 if that cut would
  // divide equal values.
  double gain_at_peak(const SortedColumn& column, std::uint32_t last) const {
    const Block* peak = nullptr;
    double highest = 0;
    for (const Block& block : blocks_) {
      const Fraction bound = impurity_.bound(block.after);
      if (block.end == last || !bound.reaches(highest)) continue;
      highest = bound.numerator / bound.denominator;
      peak = &block;
    }
    return peak && separates(column, peak->end) ? impurity_.gain(peak->after) : 0;
  }

  void try_subsets(const SortedColumn& column, double impurity, Best& best) {
    Entry* entries = entries_.reserve(column.size);
    for (std::uint32_t at = 0; at < column.size; ++at) {
      entries[at] = {row_at(column, at), rank_at(column, at)};
    }
    const Order order{column.feature, table_.features[column.feature].kind, entries};
    const StumpRules rules{impurity - best.needed, 0, tie_, min_rows_, kAnyLeaves, true};
    const Stump stump = scorer_->stump({&order, 1}, column.size, rules, work_counter_);
    if (stump.found()) best = {impurity - stump.cost + tie_, stump.cut};
  }

  const Table& table_;
  Impurity impurity_;
  SortedPlaces places_;
  std::unique_ptr<Scorer> scorer_;
  WorkCounter work_counter_;
  Control& control_;
  const double tie_, min_rows_;
  std::vector<Block> blocks_;
  Buffer<Entry> entries_;
};

inline bool suits_screening(const Table& table, const Loss& impurity) {
  const auto response = impurity.response();
  if (!response || response->classes > 8 || table.has_multiway) return false;
  // One side's weight is the total less the other's, so rounding would lose very light rows.
  const auto [lightest, heaviest] = std::ranges::minmax(table.weights);
  if (!(lightest > 0) || heaviest > 1e4 * lightest) return false;
  const auto ordered = std::ranges::count_if(table.features, is_ordered, &Feature::kind);
  return 2 * ordered >= std::ssize(table.features);  // It is a little slower on categories.
}

// The greedy tree, by the quickest grower that suits the loss.
inline PlanPtr grow_greedily(const Table& table, const Loss& impurity, int depth, int leaves,
                             double tie, double min_rows, bool screens, Control& control) {
  if (!screens || !suits_screening(table, impurity)) {
    return Grower(table, impurity, tie, min_rows, control).grow(depth, leaves);
  }
  const auto grow = [&]<class Impurity>(std::type_identity<Impurity>) {
    return ScreenedGrower<Impurity>(table, impurity, tie, min_rows, control).grow(depth);
  };
  const auto by_loss = [&]<bool Weighted>(std::bool_constant<Weighted>) {
    const int classes = impurity.response()->classes;
    if (classes == 0) return grow(std::type_identity<SquaredImpurity<Weighted>>());
    if (classes <= 2) return grow(std::type_identity<LogImpurity<2, Weighted>>());
    if (classes <= 4) return grow(std::type_identity<LogImpurity<4, Weighted>>());
    return grow(std::type_identity<LogImpurity<8, Weighted>>());
  };
  return table.unweighted ? by_loss(std::false_type()) : by_loss(std::true_type());
}

}  // namespace leastloss

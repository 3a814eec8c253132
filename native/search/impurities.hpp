// How much a cut lowers squared or log loss, with cheap bounds that rule out a block of cuts.
// Both use the excess of the rows before a cut: the weighted sum of their residuals from the node's
// mean. If those rows weigh w, and the node weighs W, the cut gains excess^2 / (w (1 - w / W))
// under squared loss. Under log loss it gains at most Pearson's chi-squared, which has the same
// form. Within a block, the excess can rise only by its positive terms and fall only by its
// negative ones.
//
// Rows are known by their places: see `sorted_places.hpp`.
#pragma once

#include <array>
#include <cmath>
#include <span>

#include "../response.hpp"
#include "../table.hpp"

namespace leastloss {

// A gain as a fraction, so that it can be compared without a division.
struct Fraction {
  double numerator, denominator;

  bool reaches(double min_gain) const { return numerator >= min_gain * denominator; }
};

// The denominator of a cut's gain, w (1 - w / W), for a weight w before it.
class GainDenominator {
 public:
  explicit GainDenominator(double weight = 1) : inverse_(1 / weight) {}

  double at(double weight) const { return weight * (1 - weight * inverse_); }
  double least_between(double low, double high) const { return std::min(at(low), at(high)); }

 private:
  double inverse_;
};

template <bool Weighted>
class SquaredImpurity {
 public:
  struct Sums {
    double weight = 0, excess = 0;
  };

  SquaredImpurity(const Table& table, Response response)
      : values_(response.values), row_weights_(table.weights.data()) {
    excesses_.reserve(table.size());
    if (Weighted) weights_.reserve(table.size());
  }

  // Takes a node's rows, whose places start at `begin`, and returns their impurity.
  double take(std::span<const Row> rows, std::uint32_t begin) {
    double* excesses = excesses_.data() + begin;
    const auto weight_at = [&](std::size_t at) { return Weighted ? row_weights_[rows[at]] : 1; };
    // Subtracting one of the node's values first gives a constant target exactly no impurity.
    const double origin = values_[rows[0]];
    double weight = 0, sum = 0;
    for (std::size_t at = 0; at < rows.size(); ++at) {
      if (Weighted) weights_.data()[begin + at] = weight_at(at);
      weight += weight_at(at);
      sum += weight_at(at) * (excesses[at] = values_[rows[at]] - origin);
    }
    const double mean = sum / weight;
    double residual_sum = 0, impurity = 0;
    for (std::size_t at = 0; at < rows.size(); ++at)
      residual_sum += weight_at(at) * (excesses[at] -= mean);
    const double rounding = residual_sum / weight;
    for (std::size_t at = 0; at < rows.size(); ++at) {
      const double residual = excesses[at] - rounding;
      impurity += residual * (excesses[at] = weight_at(at) * residual);
    }
    denominator_ = GainDenominator(weight);
    return impurity;
  }

  void add(Sums& sums, std::uint32_t place) const {
    sums.weight += Weighted ? weights_.data()[place] : 1;
    sums.excess += excesses_.data()[place];
  }

  // Adds a block of an even number of rows, and bounds the gain of a cut after any of them.
  Fraction add_block(Sums& sums, const std::uint32_t* places, std::uint32_t count) const {
    typedef double Pair __attribute__((vector_size(16)));
    typedef std::int64_t Bits __attribute__((vector_size(16)));
    const double *excesses = excesses_.data(), *weights = weights_.data();
    Pair excess{}, movement{}, weight{};
#pragma GCC unroll 4
    for (std::uint32_t at = 0; at < count; at += 2) {
      const Pair terms{excesses[places[at]], excesses[places[at + 1]]};
      excess += terms;
      movement += (Pair)((Bits)terms & INT64_MAX);
      if (Weighted) weight += Pair{weights[places[at]], weights[places[at + 1]]};
    }
    const Sums before = sums;
    sums.weight += Weighted ? weight[0] + weight[1] : count;
    sums.excess += excess[0] + excess[1];
    const double farthest = (std::abs(before.excess + sums.excess) + movement[0] + movement[1]) / 2;
    return {farthest * farthest, denominator_.least_between(before.weight, sums.weight)};
  }

  // A bound on the gain of one cut.
  Fraction bound(const Sums& sums) const {
    return {sums.excess * sums.excess, denominator_.at(sums.weight)};
  }
  // Only `LogImpurity` has a second, tighter bound for a block.
  bool might_gain(const Sums&, const Sums&, double) const { return true; }
  double gain(const Sums& sums) const { return bound(sums).numerator / bound(sums).denominator; }

 private:
  const double *values_, *row_weights_;
  Buffer<double> excesses_, weights_;
  GainDenominator denominator_;
};

// For at most `Classes` classes.
template <int Classes, bool Weighted>
class LogImpurity {
  static_assert(Classes <= 8, "A block's counts are the bytes of one word.");

 public:
  struct Sums {
    double weight = 0;
    std::array<double, Classes> of{};
  };

  LogImpurity(const Table& table, Response response)
      : row_labels_(response.labels),
        row_weights_(table.weights.data()),
        lightest_(std::ranges::min(table.weights)) {
    labels_.reserve(table.size());
    if (Weighted) {
      weights_.reserve(table.size());
      return;
    }
    terms_.resize(table.size() + 1);
    for (std::size_t count = 1; count < terms_.size(); ++count) {
      terms_[count] = count * std::log(count);
    }
  }

  double take(std::span<const Row> rows, std::uint32_t begin) {
    Sums total;
    for (std::uint32_t at = 0; at < rows.size(); ++at) {
      labels_.data()[begin + at] = row_labels_[rows[at]];
      if (Weighted) weights_.data()[begin + at] = row_weights_[rows[at]];
      add(total, begin + at);
    }
    total_ = total;
    denominator_ = GainDenominator(total.weight);
    for (int label = 0; label < Classes; ++label) {
      shares_[label] = total.of[label] / total.weight;
      factors_[label] = total.of[label] > 0 ? 1 / shares_[label] : 0;
    }
    if (Classes == 2) factors_[0] += factors_[1];
    const bool is_pure = std::ranges::count(total.of, 0.0) == Classes - 1;
    return impurity_ = is_pure ? 0 : cost_of(total);
  }

  void add(Sums& sums, std::uint32_t place) const {
    const double weight = Weighted ? weights_.data()[place] : 1;
    sums.weight += weight;
    add_to_class(sums, labels_.data()[place], weight);
  }

  Fraction add_block(Sums& sums, const std::uint32_t* places, std::uint32_t count) const {
    const Sums block = sums_of(places, count), before = sums;
    sums.weight += block.weight;
    for (int label = 0; label < Classes; ++label) sums.of[label] += block.of[label];
    double squares = 0;
    for (int label = 0; label < kFreeClasses; ++label) {
      const double own = block.of[label], share = shares_[label];
      const double movement = (1 - share) * own + share * (block.weight - own);
      const double farthest =
          (std::abs(excess(before, label) + excess(sums, label)) + movement) / 2;
      squares += factors_[label] * farthest * farthest;
    }
    return {squares, denominator_.least_between(before.weight, sums.weight)};
  }

  Fraction bound(const Sums& sums) const {
    double squares = 0;
    for (int label = 0; label < kFreeClasses; ++label) {
      squares += factors_[label] * excess(sums, label) * excess(sums, label);
    }
    return {squares, denominator_.at(sums.weight)};
  }
  // Whether a cut between `low` and `high` might gain `min_gain`. The bound leaves out the rows
  // between the two, which can only lower the loss.
  bool might_gain(const Sums& low, const Sums& high, double min_gain) const {
    return impurity_ - cost_of(low) - cost_after(high) >= min_gain;
  }
  double gain(const Sums& sums) const { return impurity_ - cost_of(sums) - cost_after(sums); }

 private:
  // The excess of the second of two classes is minus that of the first.
  static constexpr int kFreeClasses = Classes == 2 ? 1 : Classes;

  static void add_to_class(Sums& sums, std::uint8_t label, double weight) {
    if constexpr (Classes == 2) {  // With no index, the sums stay in registers.
      sums.of[0] += weight * (1 - label);
      sums.of[1] += weight * label;
    } else {
      sums.of[label] += weight;
    }
  }

  Sums sums_of(const std::uint32_t* places, std::uint32_t count) const {
    Sums sums;
    if (Weighted) {
      for (std::uint32_t at = 0; at < count; ++at) add(sums, places[at]);
      return sums;
    }
    const std::uint8_t* labels = labels_.data();
    std::uint64_t bytes = 0;
#pragma GCC unroll 8
    for (std::uint32_t at = 0; at < count; ++at) {
      const std::uint64_t label = labels[places[at]];
      bytes += Classes == 2 ? label : std::uint64_t{1} << 8 * label;
    }
    if (Classes == 2) bytes = bytes << 8 | (count - bytes);
    sums.weight = count;
    for (int label = 0; label < Classes; ++label) sums.of[label] = int(bytes >> 8 * label & 255);
    return sums;
  }

  double excess(const Sums& sums, int label) const {
    return sums.of[label] - shares_[label] * sums.weight;
  }
  double term(double weight) const {
    if (!Weighted) return terms_[std::int64_t(weight)];
    // A subtraction may leave a trace of a class that has no rows.
    return weight < lightest_ / 2 ? 0 : weight * std::log(weight);
  }
  double cost_of(const Sums& sums) const {
    double cost = term(sums.weight);
    for (double weight : sums.of) cost -= term(weight);
    return cost;
  }
  double cost_after(const Sums& sums) const {
    Sums rest{total_.weight - sums.weight};
    for (int label = 0; label < Classes; ++label)
      rest.of[label] = total_.of[label] - sums.of[label];
    return cost_of(rest);
  }

  const std::uint16_t* row_labels_;
  const double* row_weights_;
  const double lightest_;
  Buffer<std::uint8_t> labels_;
  Buffer<double> weights_;
  std::vector<double> terms_;  // x log x, for each count of rows.
  Sums total_;
  double impurity_ = 0;
  std::array<double, Classes> shares_{}, factors_{};
  GainDenominator denominator_;
};

}  // namespace leastloss

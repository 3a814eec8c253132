#include "summary.hpp"

#include <algorithm>
#include <cmath>

namespace leastloss::pairs {
namespace {

constexpr double kMostSum = 0x1p30;
// Covers the rounding of a leaf's value and of the sum of eight, each a few times 6e-8.
constexpr double kFloatError = 2e-6;
// The kernels add at least this to a count, so that they never divide by 0. It raises a leaf's
// value by under `kEmptyError`.
constexpr double kLeastSmoothing = 1e-9, kEmptyError = 1e-6;

bool is_moderate(double amount) { return amount > 1e-100 && amount < 1e100; }

// Finds the unit in which some amounts are to be counted: 1 if they are whole and few enough.
struct Scale {
  void add(double amount) {
    total += amount;
    is_whole = is_whole && amount < kMostSum && amount == double(std::int32_t(amount));
  }
  double fine_unit() const { return std::ldexp(1.0, std::ilogb(total) - 29); }
  double unit() const { return is_whole && total < kMostSum ? 1 : fine_unit(); }
  bool suits(double smoothing) const { return is_moderate(total) && smoothing <= 4 * total; }

  double total = 0;
  bool is_whole = true;
};

Scale scale_of(std::span<const Row> rows, const double* weights) {
  Scale scale;
  for (Row row : rows) scale.add(weights[row]);
  return scale;
}

}  // namespace

// Weights are rounded down, here and below, since a lighter row never raises a leaf's loss.
std::optional<Summary> of_classes(std::span<const Row> rows, const double* weights,
                                  const std::uint16_t* labels, int classes, double smoothing) {
  const Scale scale = scale_of(rows, weights);
  if (!scale.suits(smoothing)) return {};
  const double unit = scale.unit(), per_unit = 1 / unit;
  Summary summary{std::vector<std::int32_t>(rows.size() * classes),
                  {},
                  unit,
                  -smoothing * classes * std::log(classes) - classes * kEmptyError * unit,
                  float(std::max(smoothing * per_unit, kLeastSmoothing))};
  for (std::size_t at = 0; at < rows.size(); ++at) {
    summary.amounts[at * classes + labels[rows[at]]] = std::int32_t(weights[rows[at]] * per_unit);
  }
  if (classes == 2) {
    summary.unit *= 1 - 2e-5 - kFloatError;  // The two polynomials' errors, over log 4.
    return summary;
  }
  // For each unit of weight: two logarithms' errors, and the rounding of terms of up to 26 each.
  const double error = 3e-5 + 3.2e-6 * (classes + 8);
  summary.per_leaf -= error * smoothing * classes;
  for (Row row : rows) summary.bases.push_back(-error * weights[row]);
  return summary;
}

std::optional<Summary> of_decisions(std::span<const Row> rows, const double* weights,
                                    const std::uint16_t* labels, int classes, const double* costs) {
  const auto cost_of = [=](Row row, int guess) {
    return weights[row] * (costs ? costs[labels[row] * classes + guess] : labels[row] != guess);
  };
  Scale scale;
  for (Row row : rows) {
    for (int guess = 0; guess < classes; ++guess) {
      if (!(cost_of(row, guess) >= 0)) return {};
      scale.add(cost_of(row, guess));
    }
  }
  if (!scale.suits(0)) return {};
  // Small whole numbers are exact in single precision, so their many ties need no recount.
  const bool is_exact = scale.is_whole && scale.total < 0x1p24;
  Summary summary{std::vector<std::int32_t>(rows.size() * classes),
                  {},
                  is_exact ? 1 : scale.unit() * (1 - kFloatError)};
  const double per_unit = 1 / scale.unit();
  std::int32_t* amount = summary.amounts.data();
  for (Row row : rows) {
    for (int guess = 0; guess < classes; ++guess) {
      *amount++ = std::int32_t(cost_of(row, guess) * per_unit);
    }
  }
  return summary;
}

// Rounding a row's weight times value is the same as moving its value a little. Let E^2 be the
// weighted sum of squares of those moves, and Q that of the values. The square root of a tree's
// loss is a norm, so it changes by at most E, and the loss falls by at most 2 E sqrt(Q). That is at
// most t Q + E^2 / t for any positive t, which is a sum over rows, and so can go into `bases`.
std::optional<Summary> of_numbers(std::span<const Row> rows, const double* weights,
                                  const double* values, double smoothing) {
  const Scale scale = scale_of(rows, weights);
  if (!scale.suits(smoothing)) return {};
  double origin = 0, size = 0;  // Pseudo-rows stand at 0.
  if (smoothing == 0) {
    for (Row row : rows) origin += weights[row] * values[row];
    origin /= scale.total;
  }
  const double unit = scale.unit(), per_unit = 1 / unit;
  for (Row row : rows) size += weights[row] * per_unit * std::abs(values[row] - origin);
  if (!is_moderate(size)) return {};
  const double step = size / kMostSum, per_step = 1 / step;
  Summary summary{std::vector<std::int32_t>(2 * rows.size()), std::vector<double>(rows.size()),
                  unit * step * step * (1 + kFloatError), 0,
                  float(std::max(smoothing * per_unit, kLeastSmoothing))};
  std::vector<double> moves(rows.size());
  double all_squares = 0, all_moves = 0;
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const auto weight = std::int32_t(weights[rows[at]] * per_unit);
    if (weight == 0) continue;
    const double exact = weight * (values[rows[at]] - origin) * per_step;
    const auto sum = std::int32_t(exact + std::copysign(0.5, exact));
    summary.amounts[2 * at] = weight, summary.amounts[2 * at + 1] = sum;
    const double per_weight = 1.0 / weight;
    all_squares += summary.bases[at] = double(sum) * sum * per_weight;
    all_moves += moves[at] = (sum - exact) * (sum - exact) * per_weight;
  }
  if (all_squares == 0) return {};
  const double t = std::max(std::sqrt(all_moves / all_squares), 1e-9), per_t = 1 / t;
  for (std::size_t at = 0; at < rows.size(); ++at) {
    summary.bases[at] =
        (summary.bases[at] * (1 - t - 1e-9) - moves[at] * per_t) * unit * step * step;
  }
  return summary;
}

// A leaf with units U and sum S costs its rows' costs, plus 2 (S - U), less 2 S log(S / U). The
// last term's slope in S is at most 2 `slope`, which bounds both what rounding S down loses, and
// the size of the terms that the kernel rounds.
std::optional<Summary> of_rates(std::span<const Row> rows, const sweep::Amounts* amounts,
                                double smoothing) {
  Scale scale;
  for (Row row : rows) scale.add(std::max(amounts[row].units, amounts[row].sum));
  if (!scale.suits(smoothing)) return {};
  const double unit = scale.fine_unit(), per_unit = 1 / unit;
  Summary summary{{}, {}, 2 * unit, 0, float(std::max(smoothing * per_unit, kLeastSmoothing))};
  double highest = 1;
  for (Row row : rows) {
    const auto units = std::int32_t(amounts[row].units * per_unit);
    const double sum = amounts[row].sum * per_unit;
    if (units == 0 && sum > 0) return {};
    if (sum > highest * units) highest = sum / units;
    summary.amounts.insert(summary.amounts.end(), {units, std::int32_t(sum)});
  }
  const double slope = std::log(highest) + 1;
  summary.per_leaf = -2 * (kFloatError * (slope + 1) * smoothing + kEmptyError * unit);
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const auto [units, sum, cost] = amounts[rows[at]];
    const double lost = sum - summary.amounts[2 * at + 1] * unit;
    const double error = slope * lost + kFloatError * (slope * sum + units);
    summary.bases.push_back(cost + 2 * (sum - units - error));
  }
  return summary;
}

}  // namespace leastloss::pairs

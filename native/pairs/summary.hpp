// Each row's sufficient statistics for a loss, rounded to integers. Their sums are exact, and give
// lower bounds on the losses of trees.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "../entry.hpp"
#include "../sweep/job.hpp"
#include "job.hpp"

namespace leastloss::pairs {

struct Shape {
  Formula formula;
  int channels;
};

// For any tree on any subset of the rows:
//
//   loss >= (sum of `bases` over rows) + (sum of `per_leaf` + `unit` * formula over leaves)
//
// That allows for all rounding, in the amounts here and in the kernels' single precision.
struct Summary {
  std::vector<std::int32_t> amounts;  // By place among the rows, and by channel.
  std::vector<double> bases;          // By place. Empty if all are 0.
  double unit = 1, per_leaf = 0;
  float smoothing = 0;
};

// Each of these is empty if the numbers are too extreme for it.
std::optional<Summary> of_classes(std::span<const Row> rows, const double* weights,
                                  const std::uint16_t* labels, int classes, double smoothing);
// `costs` has a row for each actual class. Null stands for 0/1 loss.
std::optional<Summary> of_decisions(std::span<const Row> rows, const double* weights,
                                    const std::uint16_t* labels, int classes, const double* costs);
std::optional<Summary> of_numbers(std::span<const Row> rows, const double* weights,
                                  const double* values, double smoothing);
std::optional<Summary> of_rates(std::span<const Row> rows, const sweep::Amounts* amounts,
                                double smoothing);

}  // namespace leastloss::pairs

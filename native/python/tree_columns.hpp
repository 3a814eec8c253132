// Python functions for the passes over a column before and after a tree search.
#pragma once

#include "../ranks.hpp"
#include "arrays.hpp"

namespace leastloss {

inline std::uint32_t rank_values(
    const Array<double>& values,
    const nb::ndarray<std::uint32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>& ranks) {
  if (ranks.size() != values.size() || values.size() >= (1u << 31)) {
    throw std::invalid_argument("one rank per row is needed");
  }
  return Ranker({values.data(), values.size()}, ranks.data()).run();
}

// The weight in each bar, for each class up to the last that occurs. A value v is in the bar
// (v / 2 - start) / span * bars; halves cannot overflow. With no `span`, v is itself the bar.
inline std::vector<std::vector<double>> sum_bars(const Array<double>& values,
                                                 const Array<double>& weights,
                                                 const std::optional<Array<std::int64_t>>& classes,
                                                 std::size_t most_classes, int bars, double start,
                                                 std::optional<double> span) {
  if (weights.size() != values.size() || (classes && classes->size() != values.size())) {
    throw std::invalid_argument("one value per row is needed");
  }
  if (bars < 1 || most_classes < 1) throw std::invalid_argument("bad limit");
  std::vector sums(most_classes, std::vector<double>(bars));
  const std::int64_t* codes = classes ? classes->data() : nullptr;
  std::size_t last = 0;
  for (std::size_t row = 0; row < values.size(); ++row) {
    const std::size_t label = codes ? std::min<std::size_t>(codes[row], most_classes - 1) : 0;
    const double value = values.data()[row];
    const double bar = span ? std::min((value / 2 - start) / *span * bars, bars - 1.0) : value;
    if (bar > -1 && bar < bars) sums[label][int(bar)] += weights.data()[row];
    last = std::max(last, label);
  }
  sums.resize(last + 1);
  return sums;
}

}  // namespace leastloss

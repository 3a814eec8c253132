// The loops over rows of an additive fit. A shape is a table with a line for each bin of a column:
// its value at the bin's left end and, if it slopes, how much it rises across the bin.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <stdexcept>

namespace leastloss {

struct BinnedColumn {
  std::span<const std::uint16_t> codes;
  const double* values;  // Null for a column whose shapes are flat in each bin.
  const double* spans;   // Each bin's left end and width.
  std::size_t bins;

  std::size_t bin(std::size_t row) const {
    if (codes[row] >= bins) throw std::invalid_argument("a row has no bin");
    return codes[row];
  }

  // How far across its bin a row lies, from 0 to 1. A missing value gives 0.
  double fraction(std::size_t row, std::size_t bin) const {
    return std::min(1.0, std::max(0.0, (values[row] - spans[2 * bin]) / spans[2 * bin + 1]));
  }
};

inline void add_shape(const BinnedColumn column, const double* shape, double* scores) {
  for (std::size_t row = 0; row < column.codes.size(); ++row) {
    const std::size_t bin = column.bin(row);
    scores[row] += column.values ? shape[2 * bin] + shape[2 * bin + 1] * column.fraction(row, bin)
                                 : shape[bin];
  }
}

// The transpose of `add_shape`: by bin, the sum of the amounts, and of each times its fraction.
inline void sum_by_bin(const BinnedColumn column, const double* amounts, double* sums) {
  for (std::size_t row = 0; row < column.codes.size(); ++row) {
    const std::size_t bin = column.bin(row);
    const double amount = amounts[row];
    if (column.values) {
      const double sloped = amount * column.fraction(row, bin);
      sums[2 * bin] += amount;
      sums[2 * bin + 1] += sloped;
    } else {
      sums[bin] += amount;
    }
  }
}

}  // namespace leastloss

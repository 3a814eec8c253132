// Xb, X'a and X'WX for a few long columns, which are centred and scaled as they are read. That
// saves a copy of the table, and on this shape BLAS runs at a fraction of its speed.
#pragma once

#include "lanes.hpp"

namespace leastloss::sweep {
namespace {

constexpr std::size_t kDoubles = kLanes<double>;
typedef double LooseDoubles __attribute__((vector_size(kBytes), may_alias, aligned(8)));

inline double entry(const ScaledColumn& column, std::size_t row) {
  return (column.values[row] - column.centre) * column.factor;
}

inline Vector<double> entries(const ScaledColumn& column, std::size_t first_row) {
  return (*(const LooseDoubles*)(column.values + first_row) - column.centre) * column.factor;
}

inline double sum_of(Vector<double> lanes) {
  double sum = 0;
  for (std::size_t lane = 0; lane < kDoubles; ++lane) sum += lanes[lane];
  return sum;
}

// Columns are taken several at a time, since memory serves a few streams faster than one.
template <class Visit>
void in_groups(std::size_t width, Visit visit) {
  std::size_t first = 0;
  for (; first + 4 <= width; first += 4) visit(first, std::integral_constant<std::size_t, 4>());
  for (; first < width; ++first) visit(first, std::integral_constant<std::size_t, 1>());
}

// Adds Xb to `scores`. Each row's terms are added in the columns' order.
void add_scores(const Columns& x, const double* coefficients, double* scores) {
  in_groups(x.width, [&](std::size_t first, auto count) {
    ScaledColumn columns[count];
    double slopes[count];
    for (std::size_t at = 0; at < count; ++at) {
      columns[at] = x.columns[first + at];
      slopes[at] = coefficients[first + at];
    }
    const std::size_t rows = x.rows;
    std::size_t row = 0;
    for (; row + kDoubles <= rows; row += kDoubles) {
      Vector<double> sum = *(LooseDoubles*)(scores + row);
      for (std::size_t at = 0; at < count; ++at) sum += entries(columns[at], row) * slopes[at];
      *(LooseDoubles*)(scores + row) = sum;
    }
    for (; row < rows; ++row) {
      for (std::size_t at = 0; at < count; ++at)
        scores[row] += entry(columns[at], row) * slopes[at];
    }
  });
}

// X'a. The sums restart at each chunk of rows, which keeps their rounding errors small.
void column_sums(const Columns& x, const double* amounts, double* sums) {
  in_groups(x.width, [&](std::size_t first, auto count) {
    const ScaledColumn* columns = x.columns + first;
    Vector<double> totals[count] = {};
    const std::size_t whole = x.rows / kDoubles * kDoubles;
    for (std::size_t start = 0; start < whole; start += kChunkRows) {
      Vector<double> own[count] = {};
      for (std::size_t row = start; row < least(start + kChunkRows, whole); row += kDoubles) {
        const Vector<double> amount = *(const LooseDoubles*)(amounts + row);
        for (std::size_t at = 0; at < count; ++at) own[at] += entries(columns[at], row) * amount;
      }
      for (std::size_t at = 0; at < count; ++at) totals[at] += own[at];
    }
    for (std::size_t at = 0; at < count; ++at) {
      double sum = sum_of(totals[at]);
      for (std::size_t row = whole; row < x.rows; ++row)
        sum += entry(columns[at], row) * amounts[row];
      sums[first + at] = sum;
    }
  });
}

// Copies a chunk of each column, times `roots`, and pads it with zeros.
inline void copy_chunk(const Columns& x, std::size_t start, const double* roots, double* chunk) {
  const std::size_t count = least(x.rows - start, kChunkRows);
  for (std::size_t at = 0; at < x.width; ++at, chunk += kChunkRows) {
    const ScaledColumn column = x.columns[at];
    std::size_t row = 0;
    for (; row + kDoubles <= count; row += kDoubles) {
      const Vector<double> root = roots ? *(const LooseDoubles*)(roots + start + row) : all(1.0);
      *(Vector<double>*)(chunk + row) = entries(column, start + row) * root;
    }
    for (; row < count; ++row)
      chunk[row] = entry(column, start + row) * (roots ? roots[start + row] : 1);
    for (; row < kChunkRows; ++row) chunk[row] = 0;
  }
}

// X'WX, from the weights' square roots, or from null for weights of 1.
void gram(const Columns& x, const double* roots, Block* scratch, double* result) {
  using V = Vector<double>;
  constexpr std::size_t kTile = kBytes == 64 ? 4 : 3;  // So that a tile's sums stay in registers.
  constexpr std::size_t kVectors = kChunkRows / kDoubles;
  const std::size_t width = (x.width + kTile - 1) / kTile * kTile;
  V *chunk = (V*)scratch, *sums = chunk + width * kVectors;
  for (std::size_t start = 0; start < x.rows; start += kChunkRows) {
    copy_chunk(x, start, roots, (double*)chunk);
    // Each tile prefetches one column's next chunk, so that the reads overlap with the arithmetic.
    const std::size_t next = start + 2 * kChunkRows <= x.rows ? start + kChunkRows : start;
    std::size_t fetched = 0;
    for (std::size_t top = 0; top < width; top += kTile) {
      for (std::size_t left = 0; left <= top; left += kTile) {
        const double* ahead = x.columns[least(fetched++, x.width - 1)].values + next;
        const std::size_t stride = next > start ? kDoubles : 0;
        V tile[kTile * kTile] = {};
        for (std::size_t at = 0; at < kVectors; ++at) {
          __builtin_prefetch(ahead + at * stride, 0, 2);
#pragma GCC unroll 16
          for (std::size_t cell = 0; cell < kTile * kTile; ++cell) {
            tile[cell] += chunk[(top + cell / kTile) * kVectors + at] *
                          chunk[(left + cell % kTile) * kVectors + at];
          }
        }
#pragma GCC unroll 16
        for (std::size_t cell = 0; cell < kTile * kTile; ++cell) {
          sums[(top + cell / kTile) * width + left + cell % kTile] += tile[cell];
        }
      }
    }
  }
  for (std::size_t one = 0; one < x.width; ++one) {
    for (std::size_t other = 0; other <= one; ++other) {
      result[one * x.width + other] = result[other * x.width + one] =
          sum_of(sums[one * width + other]);
    }
  }
}

}  // namespace
}  // namespace leastloss::sweep

// X'WX for a few long columns, a shape on which BLAS runs at a fraction of its speed.
#pragma once

#include "lanes.hpp"

namespace leastloss::sweep {
namespace {

void gram(const GramJob& job) {
  using V = Vector<double>;
  constexpr std::size_t kTile = kBytes == 64 ? 4 : 3;  // So that a tile's sums stay in registers.
  constexpr std::size_t kVectors = kGramRows / kLanes<double>;
  const std::size_t width = (job.width + kTile - 1) / kTile * kTile;
  V *plain = (V*)job.scratch, *weighted = plain + width * kVectors;
  V* sums = weighted + width * kVectors;
  for (std::size_t start = 0; start < job.rows; start += kGramRows) {
    const std::size_t count = least(job.rows - start, kGramRows);
    double weights[kGramRows] = {};
    for (std::size_t at = 0; at < count; ++at)
      weights[at] = job.weights ? job.weights[start + at] : 1;
    for (std::size_t column = 0; column < job.width; ++column) {
      const double* __restrict from = job.columns + column * job.rows + start;
      double* __restrict copy = (double*)(plain + column * kVectors);
      double* __restrict scaled = (double*)(weighted + column * kVectors);
      for (std::size_t at = 0; at < count; ++at) scaled[at] = (copy[at] = from[at]) * weights[at];
      for (std::size_t at = count; at < kGramRows; ++at) scaled[at] = copy[at] = 0;
    }
    for (std::size_t top = 0; top < width; top += kTile) {
      for (std::size_t left = 0; left <= top; left += kTile) {
        V tile[kTile * kTile] = {};
        for (std::size_t at = 0; at < kVectors; ++at) {
#pragma GCC unroll 16
          for (std::size_t cell = 0; cell < kTile * kTile; ++cell) {
            tile[cell] += weighted[(top + cell / kTile) * kVectors + at] *
                          plain[(left + cell % kTile) * kVectors + at];
          }
        }
#pragma GCC unroll 16
        for (std::size_t cell = 0; cell < kTile * kTile; ++cell) {
          sums[(top + cell / kTile) * width + left + cell % kTile] += tile[cell];
        }
      }
    }
  }
  for (std::size_t one = 0; one < job.width; ++one) {
    for (std::size_t other = 0; other <= one; ++other) {
      double sum = 0;
      for (int lane = 0; lane < kLanes<double>; ++lane) sum += sums[one * width + other][lane];
      job.result[one * job.width + other] = job.result[other * job.width + one] = sum;
    }
  }
}

}  // namespace
}  // namespace leastloss::sweep

// The sum of a hash of each row, so that the rows' order does not matter. Model files hold it, so
// it must never change.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace leastloss {

inline std::uint64_t checksum(std::span<const std::uint64_t* const> columns, std::size_t rows) {
  const auto mixed = [](std::uint64_t hash) { return (hash ^ hash >> 29) * 0x9E3779B97F4A7C15; };
  constexpr std::size_t kBlock = 2048;
  std::uint64_t hashes[kBlock], total = 0;
  for (std::size_t start = 0; start < rows; start += kBlock) {
    const std::size_t count = std::min(rows - start, kBlock);
    std::copy_n(columns[0] + start, count, hashes);
    std::size_t at = 1;
    // Three columns at a time, since memory serves a few streams faster than one.
    for (; at + 3 <= columns.size(); at += 3) {
      const std::uint64_t *a = columns[at] + start, *b = columns[at + 1] + start;
      const std::uint64_t* c = columns[at + 2] + start;
      for (std::size_t row = 0; row < count; ++row)
        hashes[row] = mixed(mixed(mixed(hashes[row]) + a[row]) + b[row]) + c[row];
    }
    for (; at < columns.size(); ++at) {
      for (std::size_t row = 0; row < count; ++row)
        hashes[row] = mixed(hashes[row]) + columns[at][start + row];
    }
    for (std::size_t row = 0; row < count; ++row) {
      const std::uint64_t hash = mixed(hashes[row]);
      total += hash ^ hash >> 32;
    }
  }
  return total;
}

}  // namespace leastloss

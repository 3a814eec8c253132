// Plain types that the vector kernels share with the rest of the core.
#pragma once

#include <cstdint>

namespace leastloss {

using Row = std::uint32_t;

// One row of a column, as it stands in the column's sorted order.
struct Entry {
  Row row;
  std::uint32_t rank;
};

inline constexpr std::uint32_t kMaxSubsetLevels = 12;

}  // namespace leastloss

// The one target of a squared or log loss, for greedy growth that does its own sums.
#pragma once

#include <cstdint>

namespace leastloss {

struct Response {
  const double* values = nullptr;         // By row, under squared loss.
  const std::uint16_t* labels = nullptr;  // By row, under log loss.
  int classes = 0;
};

}  // namespace leastloss

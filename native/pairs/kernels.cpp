// The loops of the table of pairs. Compiled once for each instruction set, which KERNELS names.
//
// Sums are whole numbers, and a leaf's value depends on nothing else, so every instruction set
// gives the same table.
#include <utility>

#include "formulas.hpp"

namespace leastloss::pairs {
namespace {

using std::size_t;
using std::uint32_t;
constexpr size_t kLanes = sweep::kLanes<float>;

template <class V>
[[gnu::always_inline]] inline V load(const void* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}
template <class V>
[[gnu::always_inline]] inline void store(void* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}

typedef uint32_t Four __attribute__((vector_size(16)));

// The channels of one test, which are added four at a time.
template <int Width>
struct Channels {
  static constexpr size_t kWidth = Width;

  [[gnu::always_inline]] static void add(const uint32_t* one, const uint32_t* other, uint32_t* to) {
    for (size_t at = 0; at < Width; at += 4) {
      store(to + at, load<Four>(one + at) + load<Four>(other + at));
    }
  }
};

// Two channels are added as one 64-bit integer. Only the high one can be negative, so the low one
// never carries into it.
template <>
[[gnu::always_inline]] inline void Channels<2>::add(const uint32_t* one, const uint32_t* other,
                                                    uint32_t* to) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  store(to, load<std::uint64_t>(one) + load<std::uint64_t>(other));
}

template <class Use>
void with_width(const Format& format, Use use) {
  if (format.width == 2) return use(Channels<2>{});
  if (format.width == 4) return use(Channels<4>{});
  if (format.width == 8) return use(Channels<8>{});
  use(Channels<kMostChannels>{});
}

template <class C>
[[gnu::always_inline]] inline void add_row(const std::uint16_t* slots, size_t count,
                                           const uint32_t* amounts, uint32_t* line) {
  uint32_t own[C::kWidth];  // A copy, which no store can alias, stays in registers.
  __builtin_memcpy(own, amounts, sizeof own);
#pragma GCC unroll 4
  for (size_t at = 0; at < count; ++at) {
    uint32_t* const sums = line + slots[at] * C::kWidth;
    C::add(sums, own, sums);
  }
}

void count(const Format& format, const Block& block, const Rows& rows, uint32_t* lines) {
  with_width(format, [=]<class C>(C) {
    constexpr size_t kBatch = 256;
    const size_t features = rows.features, later = features - block.feature;
    const size_t first = block.first, tests = format.tests, stride = format.stride * C::kWidth;
    const std::uint16_t* const slots = rows.slots + block.feature;
    for (size_t begin = 0; begin < rows.count; begin += kBatch) {
      // Rows of the commonest level have no line. Listing the others first saves a branch.
      size_t listed[kBatch], count = 0;
      for (size_t row = begin, end = least(rows.count, begin + kBatch); row < end; ++row) {
        listed[count] = row;
        count += slots[row * features] < tests;
      }
      for (size_t at = 0; at < count; ++at) {
        const std::uint16_t* own = slots + listed[at] * features;
        add_row<C>(own, later, rows.amounts + listed[at] * C::kWidth,
                   lines + (own[0] - first) * stride);
      }
    }
  });
}

void count_chosen(const Format& format, const Rows& rows, const uint32_t* chosen,
                  const uint32_t* places, uint32_t* line) {
  with_width(format, [=]<class C>(C) {
    for (size_t at = 0; at < rows.count; ++at) {
      const size_t place = places[chosen[at]];
      add_row<C>(rows.slots + place * rows.features, rows.features,
                 rows.amounts + place * C::kWidth, line);
    }
  });
}

void add_lines(size_t begin, size_t end, const uint32_t* one, const uint32_t* other, uint32_t* to) {
  for (size_t at = begin; at < end; at += kLanes) {
    store(to + at, load<Whole>(one + at) + load<Whole>(other + at));
  }
}

void accumulate(const Format& format, const Block& block, uint32_t* lines) {
  const size_t width = format.width, stride = format.stride * width;
  with_width(format, [=]<class C>(C) {
    uint32_t* const end = lines + block.levels * stride;
    for (const Step* step = block.steps; step < block.end; ++step) {
      const size_t to = step->to * C::kWidth;
      const size_t one = step->one * C::kWidth, other = step->other * C::kWidth;
#pragma GCC unroll 2
      for (uint32_t* line = lines; line < end; line += stride) {
        C::add(line + one, line + other, line + to);
      }
    }
  });
  const auto line = [&](size_t test) { return lines + (test - block.first) * stride; };
  for (const Step* step = block.steps; step < block.own_end; ++step) {
    add_lines(block.first * width, format.tests * width, line(step->one), line(step->other),
              line(step->to));
  }
}

void add(const Format& format, const Block& block, const uint32_t* one, const uint32_t* other,
         uint32_t* to) {
  const size_t width = format.width, stride = format.stride * width;
  for (size_t at = 0; at < block.tests * stride; at += stride) {
    add_lines(at + block.first * width, at + format.tests * width, one, other, to);
  }
}

// The even or the odd lanes of two vectors.
template <int Odd, size_t... Lane>
[[gnu::always_inline]] inline Whole alternate(Whole one, Whole other,
                                              std::index_sequence<Lane...>) {
  return Whole{(2 * Lane < kLanes ? one : other)[(2 * Lane + Odd) % kLanes]...};
}

// Deinterleaves `Width` consecutive vectors of a line, so that vector i holds channel i.
template <size_t Width>
[[gnu::always_inline]] inline void deinterleave(Whole* vectors) {
#pragma GCC unroll 4
  for (size_t round = 1; round < Width; round *= 2) {
    Whole sorted[Width];
#pragma GCC unroll 8
    for (size_t at = 0; at < Width / 2; ++at) {
      constexpr auto lanes = std::make_index_sequence<kLanes>();
      sorted[at] = alternate<0>(vectors[2 * at], vectors[2 * at + 1], lanes);
      sorted[Width / 2 + at] = alternate<1>(vectors[2 * at], vectors[2 * at + 1], lanes);
    }
#pragma GCC unroll 16
    for (size_t at = 0; at < Width; ++at) vectors[at] = sorted[at];
  }
}

void to_planes(const Format& given, const uint32_t* line, size_t first, std::int32_t* to) {
  with_width(given, [=, format = given]<class C>(C) {
    for (size_t test = first; test <= format.tests; test += kLanes) {
      Whole channels[C::kWidth], rows{};
#pragma GCC unroll 16
      for (size_t at = 0; at < C::kWidth; ++at) {
        channels[at] = load<Whole>(line + test * C::kWidth + at * kLanes);
      }
      deinterleave<C::kWidth>(channels);
#pragma GCC unroll 16
      for (int at = 0; at < int(C::kWidth); ++at) {
        if (at < format.channels) store(to + at * format.stride + test, channels[at]);
        if (at >= format.rows_from && at < format.rows_to) rows += channels[at];
      }
      if (format.planes > format.channels) store(to + format.channels * format.stride + test, rows);
    }
  });
}

void leaves(const Format& format, const std::int32_t* planes, size_t first, float* values) {
  with_formula(format, [&]<class Leaves>(Leaves) {
    for (size_t test = first; test < format.tests; test += kLanes) {
      const auto read = [&](int plane, Whole* sums) {
        *sums = load<Whole>(planes + plane * format.stride + test);
      };
      Floats value;
      Leaves::template values<1>(read, format, &value);
      store(values + test, value);
    }
  });
}

template <size_t... Lane>
[[gnu::always_inline]] inline float least_lane(Floats values, std::index_sequence<Lane...>) {
#pragma GCC unroll 4
  for (size_t half = kLanes / 2; half > 0; half /= 2) {
    values = least(values, Floats{values[Lane ^ half]...});
  }
  return values[0];
}

// Lowers `job.stumps` by the triples of tests r < a < b, with a lane for each b. Three tests divide
// the rows into eight leaves. Pairs of those leaves are the stumps on any one of the tests, in the
// quadrants of the other two. So each triple is needed in only one order.
template <class Leaves>
void triples_of(const Format format, const TripleJob job, size_t a) {
  const size_t r = job.one, stride = format.stride;
  const std::int32_t* const with_r = job.pairs + r * format.planes * stride;
  const std::int32_t* const with_a = job.pairs + a * format.planes * stride;
  std::int32_t quadrants[kMostChannels + 1][4];
  for (int plane = 0; plane < format.planes; ++plane) {
    const std::int32_t both = with_r[plane * stride + a], *single = job.singles + plane * stride;
    std::int32_t* own = quadrants[plane];
    own[0] = both, own[1] = single[r] - both, own[2] = single[a] - both;
    own[3] = job.totals[plane] - single[r] - own[2];
  }
  float *const of_r = job.stumps + 4 * r * stride, *const of_a = job.stumps + 4 * a * stride;
  const Floats none = all(__builtin_inff());
  Floats best[4] = {none, none, none, none};
  // A last vector may run into the padding, whose empty tests can lower `best`. So one empty test
  // is always included, and the result is the same for every width of vector.
  for (size_t b = a + 1; b <= format.tests; b += kLanes) {
    // A leaf's index is 4 if it is outside r, plus 2 if outside a, plus 1 if outside b.
    const auto read = [&](int plane, Whole* sums) __attribute__((always_inline)) {
      const size_t at = plane * stride + b;
      const Whole inside_r = load<Whole>(with_r + at);
      sums[0] = load<Whole>(job.scratch + at);
      sums[2] = inside_r - sums[0];
      sums[4] = load<Whole>(with_a + at) - sums[0];
      sums[6] = load<Whole>(job.singles + at) - inside_r - sums[4];
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) sums[2 * q + 1] = quadrants[plane][q] - sums[2 * q];
    };
    Floats values[8];
    Leaves::template values<8>(read, format, values);
#pragma GCC unroll 4
    for (int q = 0; q < 4; ++q) {
      const auto lower = [&](float* stumps, Floats value) {
        store(stumps + q * stride + b, least(value, load<Floats>(stumps + q * stride + b)));
      };
      best[q] = least(best[q], values[2 * q] + values[2 * q + 1]);
      lower(of_r, values[q / 2 * 4 + q % 2] + values[q / 2 * 4 + q % 2 + 2]);
      lower(of_a, values[q] + values[4 + q]);
    }
  }
#pragma GCC unroll 4
  for (int q = 0; q < 4; ++q) {
    float& stump = of_r[q * stride + a];
    stump = least(stump, least_lane(best[q], std::make_index_sequence<kLanes>()));
  }
}

void triples(const Format& format, const TripleJob& job) {
  const Block& block = *job.block;
  with_formula(format, [&]<class Leaves>(Leaves) {
    for (size_t a = sweep::most(block.first, job.one + 1); a < block.first + block.tests; ++a) {
      const uint32_t* line = job.lines + (a - block.first) * format.stride * format.width;
      to_planes(format, line, a + 1, job.scratch);
      triples_of<Leaves>(format, job, a);
    }
  });
}

}  // namespace

extern const Kernels KERNELS;
const Kernels KERNELS = {count, count_chosen, accumulate, add, to_planes, leaves, triples};

}  // namespace leastloss::pairs

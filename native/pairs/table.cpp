#include "table.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <exception>
#include <system_error>

namespace leastloss::pairs {
namespace {

constexpr float kNone = std::numeric_limits<float>::infinity();
constexpr double kLeastWorkForThread = 1e6, kMostBytesForThreads = 1 << 29;

// Calls `visit(begin, end)` for the part of each line of a table like `stumps_` that is in use.
template <class Visit>
void for_each_line(const Format& format, Visit visit) {
  for (std::size_t line = 0; line < 4 * format.tests; ++line) {
    visit(line * format.stride + line / 4, line * format.stride + format.tests + kPadding);
  }
}

void start_stumps(const Format& format, Buffer<float>& buffer) {
  float* stumps = buffer.reserve(4 * format.tests * format.stride);
  for_each_line(format,
                [=](auto begin, auto end) { std::fill(stumps + begin, stumps + end, kNone); });
}

}  // namespace

// Finds the best stumps among the triples that one thread takes. Only minima are kept, so the
// merged result does not depend on which thread took which.
class PairTable::Worker {
 public:
  Worker(const PairTable& table, WorkCounter work_counter)
      : table_(table),
        work_counter_(work_counter),
        line_set_size_(table.layout_.most_tests * table.line_size()),
        line_sets_(table.layout_.line_sets * line_set_size_),
        scratch_(table.planes_size()) {
    start_stumps(table.format_, stumps);
  }

  static double bytes_for(const PairTable& table) {
    const Layout& layout = table.layout_;
    return 2.0 * table.slots_.size() + 4.0 * table.amounts_.size() +
           4.0 * layout.line_sets * layout.most_tests * table.line_size() +
           16.0 * layout.tests.size() * layout.stride;
  }

  // Takes the triples whose first test is on the feature `first`, and whose second is on `second`.
  void take(const Column& first, const Block& second) {
    if (sorted_by_ != &first) sort_by(first);
    const Format& format = table_.format_;
    const std::size_t features = table_.layout_.columns.size();
    const auto line_set = [&](int index) { return line_sets_.data() + index * line_set_size_; };
    for (std::size_t at = 0, begin = 0; at < first.block.tests; ++at) {
      const Test& test = table_.tests()[first.block.first + at];
      std::uint32_t* lines = line_set(test.line_set);
      if (at < first.block.levels) {
        const std::size_t rows = first.levels[at].end - first.levels[at].begin;
        table_.count(second,
                     {&slots_[begin * features], &amounts_[begin * format.width], rows, features},
                     lines, work_counter_);
        begin += rows;
      }
      if (test.one >= 0)
        table_.kernels_.add(format, second, line_set(test.one), line_set(test.other), lines);
      work_counter_.tick(2 * second.tests * (format.tests - second.first + kPadding));
      table_.kernels_.triples(format, {first.block.first + at, &second, lines, table_.pairs_.data(),
                                       table_.singles_.inside.data(), table_.singles_.totals.data(),
                                       scratch_.data(), stumps.data()});
    }
  }

  Buffer<float> stumps;

 private:
  // Copies the rows level by level, since each later feature reads them in that order.
  void sort_by(const Column& column) {
    sorted_by_ = &column;
    const std::size_t features = table_.layout_.columns.size(), width = table_.format_.width;
    slots_.resize(table_.slots_.size());
    amounts_.resize(table_.amounts_.size());
    std::size_t to = 0;
    for (const Level& level : std::span(column.levels).first(column.block.levels)) {
      work_counter_.tick((level.end - level.begin) * features);
      for (std::uint32_t at = level.begin; at < level.end; ++at, ++to) {
        const std::size_t from = table_.places_.data()[column.entries[at].row];
        std::memcpy(&slots_[to * features], &table_.slots_[from * features], 2 * features);
        for (std::size_t channel = 0; channel < width; channel += 2) {
          std::memcpy(&amounts_[to * width + channel], &table_.amounts_[from * width + channel], 8);
        }
      }
    }
  }

  const PairTable& table_;
  WorkCounter work_counter_;
  const std::size_t line_set_size_;
  std::vector<std::uint32_t> line_sets_, amounts_;
  std::vector<std::int32_t> scratch_;
  std::vector<std::uint16_t> slots_;
  const Column* sorted_by_ = nullptr;
};

std::unique_ptr<PairTable> PairTable::of(const Problem& problem, const Node& node, Layout layout,
                                         bool sized, int threads, WorkCounter& work_counter) {
  std::optional<Summary> summary = problem.loss.summary(node.rows);
  if (!summary) return nullptr;
  const double work = layout.work;
  std::unique_ptr<PairTable> table(new PairTable(problem, std::move(layout), std::move(*summary)));
  if (!table->fill_amounts(problem, node, sized)) return nullptr;
  // The work is charged as a whole, so that the threads only need to watch for a stop.
  work_counter.tick(std::size_t(work));
  WorkCounter watch = work_counter.only_watching();
  table->fill_slots(watch);
  table->singles_ = table->sums_of(node.rows);
  table->fill_pairs(watch);
  const double useful =
      std::min(work / kLeastWorkForThread, kMostBytesForThreads / Worker::bytes_for(*table));
  table->fill_stumps(int(std::clamp<double>(useful, 1, threads)), watch);
  table->fill_sides();
  return table;
}

PairTable::PairTable(const Problem& problem, Layout layout, Summary summary)
    : kernels_(*problem.kernels.pairs), layout_(std::move(layout)), summary_(std::move(summary)) {
  const Shape shape = *problem.loss.shape();
  format_.formula = shape.formula;
  format_.planes = format_.channels = shape.channels;
  format_.smoothing = summary_.smoothing;
  format_.tests = layout_.tests.size();
  format_.stride = layout_.stride;
}

bool PairTable::fill_amounts(const Problem& problem, const Node& node, bool sized) {
  const std::size_t channels = format_.channels;
  const double* counts = problem.table.counts.data();
  if (sized) {
    if (node.count >= 0x1p30) return false;
    // The count of rows needs no extra channel if it equals the first channel, or the sum of all.
    bool in_first = true, in_all = format_.formula != Formula::squared;
    for (std::size_t at = 0; at < node.size(); ++at) {
      const double count = counts[node.rows[at]];
      if (count != double(std::int32_t(count))) return false;
      const std::int32_t* own = &summary_.amounts[at * channels];
      in_first &= own[0] == count;
      in_all &= std::accumulate(own, own + channels, std::int64_t{0}) == count;
    }
    format_.rows_from = in_first || in_all ? 0 : channels;
    format_.rows_to = in_first ? 1 : in_all ? channels : channels + 1;
    format_.min_rows = std::int32_t(std::min(std::ceil(problem.min_rows), 0x1p30));
    ++format_.planes;
  }
  const std::size_t width = format_.width =
      std::bit_ceil(unsigned(std::max({2, format_.channels, format_.rows_to})));
  std::uint32_t* places = places_.reserve(problem.table.size());
  amounts_.resize(node.size() * width);
  for (std::size_t at = 0; at < node.size(); ++at) {
    places[node.rows[at]] = at;
    for (std::size_t channel = 0; channel < channels; ++channel) {
      amounts_[at * width + channel] = summary_.amounts[at * channels + channel];
    }
    if (format_.rows_from > 0)
      amounts_[at * width + channels] = std::uint32_t(counts[node.rows[at]]);
  }
  summary_.amounts = std::vector<std::int32_t>();
  return true;
}

void PairTable::fill_slots(WorkCounter& work_counter) {
  const std::size_t rows = amounts_.size() / format_.width, features = layout_.columns.size();
  const std::uint32_t* places = places_.data();
  slots_.resize(rows * features);
  for (const Column& column : layout_.columns) {
    work_counter.tick(rows);
    std::uint16_t* slots = slots_.data() + column.block.feature;
    for (const Level level : column.levels) {
      for (std::uint32_t at = level.begin; at < level.end; ++at) {
        slots[places[column.entries[at].row] * features] = level.slot;
      }
    }
  }
}

// Fills a line for each test of the block: the sums of these rows inside both it and a later test.
void PairTable::count(const Block& block, Rows rows, std::uint32_t* lines,
                      WorkCounter& work_counter) const {
  for (std::size_t line = 0; line < block.levels; ++line) {
    std::uint32_t* own = lines + line * line_size();
    std::fill(own + block.first * format_.width, own + format_.tests * format_.width, 0u);
  }
  constexpr std::size_t kRowsPerCheck = 1 << 12;
  for (std::size_t left = rows.count; left > 0; left -= rows.count) {
    rows.count = std::min(left, kRowsPerCheck);
    work_counter.tick(rows.count * (rows.features - block.feature));
    kernels_.count(format_, block, rows, lines);
    rows.slots += rows.count * rows.features;
    rows.amounts += rows.count * format_.width;
  }
  kernels_.accumulate(format_, block, lines);
}

void PairTable::fill_pairs(WorkCounter& work_counter) {
  const std::size_t stride = format_.stride, features = layout_.columns.size();
  const Rows rows{slots_.data(), amounts_.data(), slots_.size() / features, features};
  std::int32_t* pairs = pairs_.reserve(format_.tests * planes_size());
  std::vector<std::uint32_t> lines(layout_.most_tests * line_size());
  for (const Column& column : layout_.columns) {
    count(column.block, rows, lines.data(), work_counter);
    for (std::size_t at = 0, test = column.block.first; at < column.block.tests; ++at, ++test) {
      std::int32_t* planes = pairs + test * planes_size();
      kernels_.to_planes(format_, &lines[at * line_size()], test, planes);
      for (int plane = 0; plane < format_.planes; ++plane) {
        std::fill_n(planes + plane * stride + format_.tests, kPadding, 0);
      }
    }
  }
}

void PairTable::fill_stumps(int threads, const WorkCounter& work_counter) {
  const std::vector<Column>& columns = layout_.columns;
  std::atomic<std::size_t> next = 0;
  const std::size_t end = columns.size() * columns.size();
  std::vector<Buffer<float>> stumps(threads);
  std::vector<std::exception_ptr> errors(threads);
  const auto work = [&](int index) {
    try {
      Worker worker(*this, work_counter);
      for (std::size_t task; (task = next++) < end;) {
        const std::size_t first = task / columns.size(), second = task % columns.size();
        if (first <= second) worker.take(columns[first], columns[second].block);
      }
      stumps[index] = std::move(worker.stumps);
    } catch (...) {
      errors[index] = std::current_exception();
      next = end;
    }
  };
  std::vector<std::thread> helpers;
  try {
    for (int index = 1; index < threads; ++index) helpers.emplace_back(work, index);
  } catch (const std::system_error&) {
    // Fewer threads give the same result.
  }
  work(0);
  for (std::thread& helper : helpers) helper.join();
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  stumps_ = std::move(stumps[0]);
  for (std::size_t index = 1; index <= helpers.size(); ++index) {
    for_each_line(format_, [own = stumps_.data(), other = stumps[index].data()](auto at, auto end) {
      for (; at < end; ++at) own[at] = std::min(own[at], other[at]);
    });
  }
}

// Values each quadrant as a leaf, and then finds the best second test for each side of each first.
void PairTable::fill_sides() {
  const std::size_t stride = format_.stride, tests = format_.tests;
  float* leaves = leaves_.reserve(4 * tests * stride);
  std::vector<std::int32_t> quadrants(4 * planes_size());
  sides_ = leaves_by_side(singles_);
  for (std::size_t r = 0; r < tests; ++r) {
    for (int plane = 0; plane < format_.planes; ++plane) {
      const std::int32_t* both = pairs_.data() + r * planes_size() + plane * stride;
      const std::int32_t* single = &singles_.inside[plane * stride];
      const std::int32_t inside = single[r], outside = singles_.totals[plane] - inside;
      std::int32_t* own = &quadrants[plane * stride];
      for (std::size_t a = r + 1, size = planes_size(); a < tests; ++a) {
        own[a] = both[a], own[size + a] = inside - both[a];
        own[2 * size + a] = single[a] - both[a];
        own[3 * size + a] = outside - (single[a] - both[a]);
      }
    }
    float* leaf = leaves + 4 * r * stride;
    const float* stump = stumps_.data() + 4 * r * stride;
    for (std::size_t q = 0; q < 4; ++q) {
      kernels_.leaves(format_, &quadrants[q * planes_size()], r + 1, leaf + q * stride);
    }
    const auto offer = [&](Values& side, std::size_t one, std::size_t other) {
      side[1] = std::min(side[1], leaf[one] + leaf[other]);
      side[2] = std::min(side[2], std::min(leaf[one] + stump[other], stump[one] + leaf[other]));
      side[3] = std::min(side[3], stump[one] + stump[other]);
    };
    Values inside = sides_[2 * r], outside = sides_[2 * r + 1];
    for (std::size_t a = r + 1; a < tests; ++a) {
      offer(inside, a, stride + a);
      offer(outside, 2 * stride + a, 3 * stride + a);
      offer(sides_[2 * a], a, 2 * stride + a);
      offer(sides_[2 * a + 1], stride + a, 3 * stride + a);
    }
    sides_[2 * r] = inside, sides_[2 * r + 1] = outside;
  }
  pairs_ = {};
}

// The values of a leaf on each side of each test.
std::vector<Values> PairTable::leaves_by_side(Sums sums) const {
  auto& [planes, totals] = sums;
  std::vector<Values> sides(2 * format_.tests, {kNone, kNone, kNone, kNone});
  std::vector<float> values(format_.stride);
  for (int outside : {0, 1}) {
    kernels_.leaves(format_, planes.data(), 0, values.data());
    for (std::size_t test = 0; test < format_.tests; ++test) {
      sides[2 * test + outside][0] = values[test];
      for (int plane = 0; plane < format_.planes; ++plane) {
        std::int32_t& sum = planes[plane * format_.stride + test];
        sum = totals[plane] - sum;
      }
    }
  }
  return sides;
}

PairTable::Sums PairTable::sums_of(std::span<const Row> rows) const {
  const std::size_t features = layout_.columns.size(), width = format_.width;
  std::vector<std::uint32_t> line(line_size()), totals(width);
  kernels_.count_chosen(format_, {slots_.data(), amounts_.data(), rows.size(), features},
                        rows.data(), places_.data(), line.data());
  for (const Level& level : layout_.columns[0].levels) {
    for (std::size_t at = 0; at < width; ++at) totals[at] += line[level.slot * width + at];
  }
  for (const Step& step : layout_.steps) {
    for (std::size_t at = 0; at < width; ++at) {
      line[step.to * width + at] = line[step.one * width + at] + line[step.other * width + at];
    }
  }
  Sums sums{std::vector<std::int32_t>(planes_size()),
            {totals.begin(), totals.begin() + format_.channels}};
  kernels_.to_planes(format_, line.data(), 0, sums.inside.data());
  sums.totals.push_back(
      std::accumulate(totals.begin() + format_.rows_from, totals.begin() + format_.rows_to, 0u));
  return sums;
}

std::vector<Values> PairTable::values(const Path& path, std::span<const Row> rows) const {
  if (path.length == 0) return sides_;
  if (path.length == 2) return leaves_by_side(sums_of(rows));
  std::vector<Values> sides(2 * format_.tests, {kNone, kNone, kNone, kNone});
  const std::size_t own = path.sides[0];
  for (std::size_t side = 0; side < sides.size(); ++side) {
    if (side / 2 == own / 2) continue;
    const std::size_t first = std::min(own, side), second = std::max(own, side);
    const std::size_t at = (2 * first + second % 2) * format_.stride + second / 2;
    sides[side][0] = leaves_.data()[at], sides[side][1] = stumps_.data()[at];
  }
  return sides;
}

double PairTable::base(std::span<const Row> rows) const {
  if (summary_.bases.empty()) return 0;
  double sum = 0;
  for (Row row : rows) sum += summary_.bases[places_.data()[row]];
  return sum;
}

}  // namespace leastloss::pairs

// The sums by block of the rows that pass a test, under quantile loss.
//
// The sums of several recent tests are kept, and a new test starts from the most similar one. So it
// costs only the rows in which they differ. The sums are exact, so the start changes no result.
#pragma once

#include "quantile_layout.hpp"

namespace leastloss {

class QuantileSums {
 public:
  struct Sums {
    std::vector<std::uint64_t> marks;  // A bit for each row in the sums, by id.
    Buffer<sweep::Block> costs;
    Buffer<sweep::RowTotals> totals;
    std::int64_t base = 0;  // In the layout's fine units.
    std::uint64_t last_use = 0;

    sweep::BlockSums by_block() const { return {costs.data(), totals.data()}; }
    std::int32_t count() const { return totals.data()[0].count; }
  };

  explicit QuantileSums(const QuantileLayout& layout) : layout_(layout) {}

  // Forgets all tests, and sums every row of the layout's new node.
  void reset() {
    marks_.resize((layout_.rows.size() + 63) / 64);
    const std::size_t bytes = layout_.room_for(layout_.block_count()) * sizeof(sweep::Block);
    most_kept_ = std::clamp<std::size_t>(kMostKeptBytes / bytes, 1, kMostKept);
    kept_count_ = 0;
    clear(all_rows_);
    moving_.resize(layout_.rows.size());
    std::iota(moving_.begin(), moving_.end(), 0u);
    move_rows(all_rows_, true);
  }

  const Sums& of_all_rows() const { return all_rows_; }

  // The sums of the rows whose cell has a mask of 1. They are valid until the next call.
  const Sums& of_passing(const sweep::Cell* cells) {
    const std::vector<Row>& rows = layout_.rows;
    for (std::size_t word = 0; word < marks_.size(); ++word) {
      std::uint64_t bits = 0;
      for (std::size_t id = std::min(word * 64 + 64, rows.size()); id-- > word * 64;) {
        bits = 2 * bits + cells[rows[id]].mask;
      }
      marks_[word] = bits;
    }
    Sums& sums = nearest();
    for (bool joining : {false, true}) {
      moving_.clear();
      for (std::size_t word = 0; word < marks_.size(); ++word) {
        const std::uint64_t now = marks_[word], before = sums.marks[word];
        for_each_bit(word, joining ? now & ~before : before & ~now,
                     [&](std::uint32_t id) { moving_.push_back(id); });
      }
      move_rows(sums, joining);
    }
    sums.marks = marks_;
    sums.last_use = ++uses_;
    return sums;
  }

 private:
  static constexpr std::size_t kMostKept = 8, kMostKeptBytes = 1 << 24;

  void clear(Sums& sums) const {
    const std::size_t blocks = layout_.block_count(), room = layout_.room_for(blocks);
    std::fill_n(sums.costs.reserve(room), room, sweep::Block{});
    std::fill_n(sums.totals.reserve(blocks), blocks, sweep::RowTotals{});
    sums.marks.assign(marks_.size(), 0);
    sums.base = 0;
  }

  void move_rows(Sums& sums, bool joining) const {
    layout_.kernels().move_rows(layout_.job, sums.by_block(), moving_.data(), moving_.size(),
                                joining);
    for (std::uint32_t id : moving_) sums.base += joining ? layout_.bases[id] : -layout_.bases[id];
  }

  // The kept sums that differ from `marks_` in the fewest rows. If starting from nothing is
  // quicker, it clears and returns a spare or the least recently used.
  Sums& nearest() {
    // Clearing costs about as much as moving one row for each block of a column.
    std::size_t fewest = layout_.block_count() / (layout_.job.column_count + 1);
    for (std::uint64_t bits : marks_) fewest += std::popcount(bits);
    Sums* closest = nullptr;
    for (Sums& kept : std::span(kept_, kept_count_)) {
      std::size_t differing = 0;
      for (std::size_t word = 0; word < marks_.size() && differing < fewest; ++word) {
        differing += std::popcount(marks_[word] ^ kept.marks[word]);
      }
      if (differing < fewest) fewest = differing, closest = &kept;
    }
    if (closest) return *closest;
    Sums& spare = kept_count_ < most_kept_
                      ? kept_[kept_count_++]
                      : *std::ranges::min_element(kept_, kept_ + kept_count_, {}, &Sums::last_use);
    clear(spare);
    return spare;
  }

  const QuantileLayout& layout_;
  Sums all_rows_, kept_[kMostKept];
  std::size_t kept_count_ = 0, most_kept_ = 1;
  std::uint64_t uses_ = 0;
  std::vector<std::uint64_t> marks_;
  std::vector<std::uint32_t> moving_;  // Ids.
};

}  // namespace leastloss

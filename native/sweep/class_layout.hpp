// Lays a node's columns out by class and block, for `MajorityBlocks`.
#pragma once

#include <cmath>

#include "../node.hpp"
#include "class_job.hpp"

namespace leastloss {

class ClassLayout {
 public:
  // In a smaller node, too few blocks are skipped to pay for their borders.
  static constexpr std::uint32_t kFewestRows = 64;

  // `labels` and `weights` are by row. A weight times `amount_factor` is a `Cell::amount`.
  const sweep::ClassNode* take(const Node& node, std::span<const std::uint16_t> labels,
                               const std::int32_t* weights, std::uint32_t amount_factor) {
    size_ = node.size(), weights_ = weights, amount_factor_ = amount_factor;
    std::uint32_t counts[sweep::kMaxClasses] = {}, own_labels[sweep::kMaxClasses];
    for (Row row : node.rows) ++counts[labels[row]];
    int classes = 0;
    for (std::uint32_t label = 0, start = 0; label < sweep::kMaxClasses; start += counts[label++]) {
      if (counts[label]) starts_[own_labels[label] = classes++] = start;
    }
    starts_[classes] = size_;
    sweep::Member* members = members_.reserve(labels.size());
    Row* rows = rows_.reserve(size_);
    std::copy_n(starts_, classes, counts);
    is_weighted_ = false;
    in_batches<Row>(
        node.rows, [&](Row row) { return own_labels[labels[row]]; },
        [&](Row row, std::uint32_t label) {
          const std::uint32_t place = counts[label]++;
          members[rows[place] = row] = {place, label};
          is_weighted_ |= weights[row] != 1;
        });
    // Blocks are longer with more classes, which make each border dearer, and in a long column,
    // where most cuts are far from the best.
    step_ = std::min<std::uint32_t>(16 + 2 * classes + std::sqrt(size_) / 2,
                                    sweep::kMostRowsInClassBlock);
    // Any two neighbouring blocks together have more than `step_` rows.
    most_borders_ = 2 * (size_ / step_) + 2;
    const std::size_t columns = node.orders.size();
    additions_.reserve(columns * size_);
    blocks_.reserve(columns * most_borders_);
    marks_.reserve(columns * most_borders_ * classes);
    columns_.reserve(columns);
    node_ = {rows,
             starts_,
             members,
             classes,
             by_place_.reserve(size_),
             running_.reserve(most_borders_ * classes),
             borders_.reserve(4 * most_borders_),
             waiting_.reserve(sweep::kMostWaitingBlocks * classes)};
    return &node_;
  }

  // Lays out the node's order with this index.
  const sweep::ClassColumn* lay_out(std::size_t index, const Entry* entries) {
    sweep::Addition* additions = additions_.data() + index * size_;
    sweep::ClassBlock* blocks = blocks_.data() + index * most_borders_;
    sweep::ClassMark* marks = marks_.data() + index * most_borders_ * node_.classes;
    sweep::ClassColumn& column = columns_.data()[index] = {additions, blocks, 0, marks};
    std::uint32_t ends[sweep::kMaxClasses], weights[sweep::kMaxClasses] = {};
    const std::uint32_t classes = node_.classes;
    std::copy_n(starts_, classes, ends);
    const auto mark = [&](std::size_t label) {
      const std::uint32_t count = ends[label] - starts_[label];
      marks[label] = {count ? additions[ends[label] - 1].slot : 0,
                      amount_factor_ * (is_weighted_ ? weights[label] : count)};
    };
    for (std::uint32_t label = 0; label < classes; ++label) mark(label);
    std::uint32_t sole_before = classes;  // The previous block's only class, if it has one.
    for (std::uint32_t begin = 0, first_slot = 1; begin < size_; first_slot += classes) {
      const sweep::ClassBlock block = block_from(entries, begin);
      const std::span own(entries + begin, entries + block.end);
      const std::uint32_t first = node_.members[own[0].row].label, end_before = ends[first];
      deal_out<4>(
          own.size(), ends,
          [=, members = node_.members](std::size_t at) { return members[own[at].row]; },
          [](sweep::Member member) { return member.label; },
          [=](sweep::Member member, std::uint32_t at) {
            additions[at] = {member.place, first_slot + member.label};
          });
      for (std::size_t at = 0; is_weighted_ && at < own.size(); ++at) {
        weights[node_.members[own[at].row].label] += weights_[own[at].row];
      }
      const std::uint32_t sole = ends[first] - end_before == own.size() ? first : classes;
      if (sole < classes && sole == sole_before) {
        blocks[column.block_count - 1].end = block.end;
        mark(sole);
      } else {
        blocks[column.block_count++] = {block.end, block.has_cuts && sole == classes};
        marks += classes;
        for (std::uint32_t label = 0; label < classes; ++label) mark(label);
      }
      sole_before = sole;
      begin = block.end;
    }
    return &column;
  }

 private:
  // As many whole levels as fit in a step, or else one.
  sweep::ClassBlock block_from(const Entry* entries, std::uint32_t begin) const {
    std::uint32_t end = std::min(begin + step_, size_);
    if (end < size_) {
      const std::uint32_t rank = entries[end].rank;
      if (rank == entries[begin].rank) return {level_end(entries, end, size_), false};
      while (entries[end - 1].rank == rank) --end;
    }
    return {end, entries[begin].rank != entries[end - 1].rank};
  }

  std::uint32_t size_ = 0, amount_factor_ = 1, step_ = 0;
  std::size_t most_borders_ = 0;
  const std::int32_t* weights_ = nullptr;
  bool is_weighted_ = false;
  std::uint32_t starts_[sweep::kMaxClasses + 1] = {};
  sweep::ClassNode node_{};
  Buffer<sweep::Member> members_;
  Buffer<Row> rows_;
  Buffer<sweep::Addition> additions_;
  Buffer<sweep::ClassBlock> blocks_;
  Buffer<sweep::ClassMark> marks_;
  Buffer<sweep::ClassColumn> columns_;
  Buffer<sweep::Block> by_place_, running_, borders_, waiting_;
};

}  // namespace leastloss

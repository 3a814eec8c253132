// Every feature's sorted order, split in place as a tree grows.
// A row's place is its index in an array that is partitioned at each split, so a node's rows have
// consecutive places. The orders list places, not rows. Data stored by place is thus contiguous for
// each node, and a small node's reads stay in the nearest caches.
#pragma once

#include "../node.hpp"

namespace leastloss {

struct Places {
  std::uint32_t begin, end;

  std::uint32_t size() const { return end - begin; }
};

class SortedPlaces {
 public:
  explicit SortedPlaces(const Table& table) : table_(table), rows_(table.size()) {
    std::iota(rows_.begin(), rows_.end(), Row{0});
    std::uint32_t* orders = orders_.reserve(table.features.size() * table.size());
    for (const Feature& feature : table.features) {
      table.sort(feature, [=](Entry entry, std::uint32_t at) { orders[at] = entry.row; });
      orders += table.size();
    }
    moves_.reserve(table.size());
    spare_.reserve(table.size());
  }

  std::span<const Row> rows(Places node) const { return {rows_.data() + node.begin, node.size()}; }
  Row row_at(std::uint32_t place) const { return rows_[place]; }
  std::uint32_t* order(int feature, Places node) const {
    return orders_.data() + feature * table_.size() + node.begin;
  }

  // Moves the rows that pass a binary cut to the front, and returns where the others begin. Only
  // the orders of `features` are kept up.
  std::uint32_t split(Places node, const Cut& cut, std::span<const int> features,
                      WorkCounter& work_counter) {
    std::uint32_t* moves = moves_.data();
    std::uint32_t middle = node.begin;
    with_test(table_.features[cut.feature], cut, [&](auto passes) {
      for (std::uint32_t at = node.begin; at < node.end; ++at)
        middle += moves[at] = passes(rows_[at]);
    });
    Row* moved_rows = spare_.data();
    for (std::uint32_t at = node.begin, first = at, second = middle; at < node.end; ++at) {
      const std::uint32_t passes = moves[at];
      moved_rows[moves[at] = second + ((first - second) & -passes)] = rows_[at];
      first += passes;
      second += 1 - passes;
    }
    std::copy_n(moved_rows + node.begin, node.size(), rows_.data() + node.begin);
    for (int feature : features) {
      work_counter.tick(node.size());
      split_order(order(feature, node), node.size(), middle);
    }
    return middle;
  }

 private:
  void split_order(std::uint32_t* order, std::size_t size, std::uint32_t middle) {
    const std::uint32_t* moves = moves_.data();
    std::uint32_t* spare = spare_.data();
    // The first pass renumbers the places, and the second partitions them. In a single pass, the
    // address of each write would have to wait for a read that may miss the cache.
    in_batches<std::uint32_t, 8>(
        {order, size}, [=](std::uint32_t place) { return moves[place]; },
        [out = order](std::uint32_t, std::uint32_t place) mutable { *out++ = place; });
    std::uint32_t *first = order, *second = spare;
    in_batches<std::uint32_t, 8>({order, size}, std::identity(),
                                 [&](std::uint32_t place, std::uint32_t) {
                                   *first = *second = place;
                                   first += place < middle;
                                   second += place >= middle;
                                 });
    std::copy(spare, second, first);
  }

  const Table& table_;
  std::vector<Row> rows_;  // By place. They ascend within a node.
  Buffer<std::uint32_t> orders_, moves_, spare_;
};

}  // namespace leastloss

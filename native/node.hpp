// A set of rows, with each feature's sorted order over them.
#pragma once

#include <functional>
#include <numeric>
#include <optional>
#include <span>

#include "control.hpp"
#include "plan.hpp"
#include "pool.hpp"
#include "table.hpp"

namespace leastloss {

struct Order {
  int feature;
  Kind kind;
  const Entry* entries;
};

struct Node {
  std::vector<Row> rows;  // Ascending.
  double weight = 0;
  double count = 0;  // The sum of `Table::counts`.
  double floor = 0;  // The loss that no tree avoids, from rows that no test tells apart.

  // A lower bound on the best stump of each feature (see `bounds.hpp`). A stump search reads and
  // raises them.
  double* stump_bounds = nullptr;
  double leaf_cost = 0;

  // The rows in each feature's order. `Splitter::sort` fills them on demand; most nodes need none.
  std::vector<Order> orders;  // Only features that can split the node.
  bool sorted = false;
  Node* parent = nullptr;
  Node* sibling = nullptr;  // The other side of its cut, if that should be sorted along with it.
  // Below a binary cut: that cut's feature and key, and whether this is its first side.
  int feature = -1;
  std::uint32_t key = 0;
  bool is_first = false;
  Buffer<Entry> entries;

  std::uint32_t size() const { return static_cast<std::uint32_t>(rows.size()); }
};

// The end of the stretch of equal ranks that starts at `begin`.
inline std::uint32_t level_end(const Entry* entries, std::uint32_t begin, std::uint32_t size) {
  const auto same = [rank = entries[begin].rank](Entry entry) { return entry.rank == rank; };
  std::size_t step = 1;  // Doubles, so that a long stretch takes few steps.
  while (begin + step < size && same(entries[begin + step])) step *= 2;
  const Entry* last = entries + std::min<std::size_t>(begin + step, size);
  return std::partition_point(entries + begin + step / 2 + 1, last, same) - entries;
}

// Calls `visit(begin, end)` for each stretch of equal ranks.
template <class Visit>
void for_each_level(const Entry* entries, std::uint32_t size, Visit visit) {
  for (std::uint32_t begin = 0, end = 0; begin < size; begin = end) {
    end = level_end(entries, begin, size);
    visit(begin, end);
  }
}

// Whether a feature has a test of its own for rows whose ranks span this range.
inline bool can_split(Kind kind, std::uint32_t lowest, std::uint32_t highest) {
  return lowest != highest && (kind != Kind::missing_first || lowest == 0);
}

// The range of cut positions that leave `min_rows` on both sides. `count_at` reads a sorted order.
template <class Count>
std::pair<std::uint32_t, std::uint32_t> allowed_cuts(std::uint32_t size, double min_rows,
                                                     Count count_at) {
  std::uint32_t first = 1, last = size - 1;
  if (min_rows > 0) {
    for (double count = 0; first < size && (count += count_at(first - 1)) < min_rows;) ++first;
    for (double count = 0; last > 0 && (count += count_at(last)) < min_rows;) --last;
  }
  return {first, last};
}

// Calls `use(passes)` once, where `passes(row)` says whether a row is on a binary cut's first side.
template <class Use>
void with_test(const Feature& feature, const Cut& cut, Use use) {
  const std::uint32_t *ranks = feature.ranks, key = cut.key;
  if (const LevelSet* levels = cut.levels.get()) {
    use([=](Row row) { return ranks[row] < levels->size() && (*levels)[ranks[row]]; });
  } else if (feature.kind == Kind::subsets) {
    use([=](Row row) { return bool(key >> ranks[row] & 1); });
  } else {
    use([=](Row row) { return ranks[row] <= key; });
  }
}

// Splits a node into child nodes. Each thread has its own splitter.
class Splitter {
 public:
  using Lease = Pool<Node>::Lease;

  // Features of the `hidden` kind are left out of the search, though a given cut may still use
  // them.
  Splitter(const Table& table, std::span<const double> floors, std::optional<Kind> hidden = {})
      : table_(table), floors_(floors), hidden_(hidden), marks_(table.size()) {}

  Lease root() {
    Lease node = unsorted_root();
    sort_root(*node);
    return node;
  }

  // Pruning a given tree needs no orders.
  Lease unsorted_root() {
    Lease node = fresh(nullptr);
    node->rows.resize(table_.size());
    std::iota(node->rows.begin(), node->rows.end(), Row{0});
    add_up(*node);
    return node;
  }

  void sort_root(Node& root) const {
    if (root.sorted) return;
    for (std::size_t index = 0; index < table_.features.size(); ++index) {
      if (table_.features[index].kind == hidden_) continue;
      keep_if_useful(root, {int(index), table_.features[index].kind, table_.sorted(index)});
    }
    root.sorted = true;
  }

  // The child node on one side of a binary cut.
  Lease side(Node& parent, const Cut& cut, bool first) {
    const Feature& feature = table_.features[cut.feature];
    Lease node = fresh(&parent);
    node->feature = cut.feature, node->key = cut.key, node->is_first = first;
    node->rows.resize(parent.size());
    Row* out = node->rows.data();
    with_test(feature, cut, [&](auto passes) {
      in_batches<Row>(parent.rows, passes, [&](Row row, bool passed) {
        *out = row;
        out += passed == first;
      });
    });
    node->rows.resize(out - node->rows.data());
    add_up(*node);
    return node;
  }

  // Calls `visit(branch, child)` for each branch that has rows.
  template <class Visit>
  void for_each_branch(Node& parent, const Cut& cut, Visit visit) {
    const Feature& feature = table_.features[cut.feature];
    if (feature.kind != Kind::multiway) {
      for (std::uint32_t branch : {0u, 1u}) {
        const Lease child = side(parent, cut, branch == 0);
        if (child->size()) visit(branch, *child);
      }
      return;
    }
    std::vector<Entry> entries(parent.size());
    sort_rows(parent, feature, entries.data());
    for_each_level(entries.data(), parent.size(), [&](std::uint32_t begin, std::uint32_t end) {
      const Lease child = fresh(&parent);
      for (std::uint32_t at = begin; at < end; ++at) child->rows.push_back(entries[at].row);
      add_up(*child);
      visit(entries[begin].rank, *child);
    });
  }

  std::size_t branch_count(const Cut& cut) const {
    const Feature& feature = table_.features[cut.feature];
    return feature.kind == Kind::multiway ? feature.levels : 2;
  }

  void sort(Node& node, WorkCounter& work_counter) {
    if (node.sorted) return;
    if (!node.parent) return sort_root(node);
    const Node& parent = *node.parent;
    sort(*node.parent, work_counter);
    if (node.sibling && !node.sibling->sorted) return sort_both(node, *node.sibling, work_counter);
    node.orders.clear();
    // The filter writes one entry past the last that it keeps.
    Entry* out = node.entries.reserve(parent.orders.size() * node.size() + 1);
    const bool tiny = std::size_t{node.size()} * 32 < parent.size();
    if (!tiny) mark(node, parent);
    for (const Order& order : parent.orders) {
      work_counter.tick(tiny ? node.size() : parent.size());
      if (tiny) {
        sort_rows(node, table_.features[order.feature], out);
      } else {
        keep_marked({order.entries, parent.size()}, out);
      }
      if (keep_if_useful(node, {order.feature, order.kind, out})) out += node.size();
    }
    node.sorted = true;
  }

  // Sorts both sides of a binary cut in one pass, which is quicker when both will be needed.
  void sort_both(Node& first, Node& second, WorkCounter& work_counter) {
    const Node& parent = *first.parent;
    Entry* outs[2] = {second.entries.reserve(parent.orders.size() * second.size() + 1),
                      first.entries.reserve(parent.orders.size() * first.size() + 1)};
    mark(first, second);
    for (const Order& order : parent.orders) {
      work_counter.tick(parent.size());
      Entry *unmarked = outs[0], *marked = outs[1];
      for_each_mark({order.entries, parent.size()}, [&](Entry entry, std::size_t mark) {
        *unmarked = *marked = entry;
        marked += mark;
        unmarked += 1 - mark;
      });
      if (keep_if_useful(second, {order.feature, order.kind, outs[0]})) outs[0] = unmarked;
      if (keep_if_useful(first, {order.feature, order.kind, outs[1]})) outs[1] = marked;
    }
    first.sorted = second.sorted = true;
  }

 private:
  Lease fresh(Node* parent) {
    Lease node = pool_.lease();
    node->rows.clear();
    node->orders.clear();
    node->sorted = false;
    node->parent = parent;
    node->sibling = nullptr;
    node->stump_bounds = nullptr;
    return node;
  }

  void add_up(Node& node) const {
    const auto sum = [&](const double* values) {
      return std::transform_reduce(node.rows.begin(), node.rows.end(), 0.0, std::plus(),
                                   [=](Row row) { return values[row]; });
    };
    node.weight = table_.unweighted ? node.size() : sum(table_.weights.data());
    node.count = table_.weights_are_counts ? node.weight : sum(table_.counts.data());
    node.floor = floors_.empty() ? 0 : sum(floors_.data());
  }

  // Unmarks the rows of `others`, and then marks those of `node`.
  void mark(const Node& node, const Node& others) {
    if (others.size() > marks_.size() / 16) {
      std::ranges::fill(marks_, 0);
    } else {
      set_marks(others, 0);
    }
    set_marks(node, 1);
  }

  void set_marks(const Node& node, std::uint8_t value) {
    std::uint8_t* marks = marks_.data();
    in_batches<Row, 8>(node.rows, std::identity(), [=](Row row, Row) { marks[row] = value; });
  }

  template <class Visit>
  [[gnu::always_inline]] void for_each_mark(std::span<const Entry> entries, Visit visit) const {
    const std::uint8_t* marks = marks_.data();
    in_batches(entries, [=](Entry entry) -> std::size_t { return marks[entry.row]; }, visit);
  }

  void keep_marked(std::span<const Entry> entries, Entry* out) const {
    for_each_mark(entries, [&](Entry entry, std::size_t mark) {
      *out = entry;
      out += mark;
    });
  }

  static void sort_rows(const Node& node, const Feature& feature, Entry* out) {
    for (std::uint32_t at = 0; at < node.size(); ++at) {
      out[at] = {node.rows[at], feature.ranks[node.rows[at]]};
    }
    std::sort(out, out + node.size(),
              [](Entry a, Entry b) { return a.rank != b.rank ? a.rank < b.rank : a.row < b.row; });
  }

  static bool keep_if_useful(Node& node, Order order) {
    if (!can_split(order.kind, order.entries[0].rank, order.entries[node.size() - 1].rank)) {
      return false;
    }
    node.orders.push_back(order);
    return true;
  }

  const Table& table_;
  std::span<const double> floors_;
  std::optional<Kind> hidden_;
  std::vector<std::uint8_t> marks_;
  Pool<Node> pool_;
};

}  // namespace leastloss

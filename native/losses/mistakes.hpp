// 0/1 loss: the weight of the rows outside a leaf's heaviest class.
#pragma once

#include "../sweep/class_sweeper.hpp"

namespace leastloss {

struct Mistakes {
  Labels labels;
  const double* weights;
  bool weights_differ = !std::equal(weights + 1, weights + labels.of_row.size(), weights);

  class Tally {
   public:
    explicit Tally(const Mistakes& target)
        : labels_(target.labels.of_row.data()),
          weights_(target.weights),
          weights_differ_(target.weights_differ),
          counts_(target.labels.classes) {}

    void clear() {
      std::fill(counts_.begin(), counts_.end(), 0.0);
      total_ = most_ = 0;
    }
    void add(Row row) {
      total_ += weights_[row];
      most_ = std::max(most_, counts_[labels_[row]] += weights_[row]);
    }
    void merge(const Tally& other) {
      total_ += other.total_;
      for (std::size_t label = 0; label < counts_.size(); ++label) {
        most_ = std::max(most_, counts_[label] += other.counts_[label]);
      }
    }
    // Adds many rows or entries, faster than one by one.
    template <class Item>
    void add_all(std::span<const Item> items) {
      if (classes() > items.size() / 8) {
        for (const Item item : items) add(row_of(item));
        return;
      }
      if (classes() == 2 && !weights_differ_) {
        std::size_t ones = 0;
        for (const Item item : items) ones += labels_[row_of(item)];
        counts_[0] += double(items.size() - ones) * weights_[0];
        counts_[1] += double(ones) * weights_[0];
      } else {
        add_in_turns(items);
      }
      total_ = std::accumulate(counts_.begin(), counts_.end(), 0.0);
      most_ = std::ranges::max(counts_);
    }
    std::size_t width() const { return counts_.size() + 2; }
    double cost() const { return total_ - most_; }
    std::size_t classes() const { return counts_.size(); }
    double cost_of(std::size_t label) const { return total_ - counts_[label]; }

   private:
    static Row row_of(Row row) { return row; }
    static Row row_of(Entry entry) { return entry.row; }

    // Four sets of counts take turns, since neighbouring rows often share a class, and each
    // addition would wait for the one before.
    template <class Item>
    void add_in_turns(std::span<const Item> items) {
      turns_.assign(4 * classes(), 0.0);
      double* turns = turns_.data();
      std::size_t turn = 0;
      in_batches(
          items,
          [&](Item item) { return std::pair(labels_[row_of(item)], weights_[row_of(item)]); },
          [&](Item, auto own) { turns[4 * own.first + turn++ % 4] += own.second; });
      for (std::size_t at = 0; at < turns_.size(); ++at) counts_[at / 4] += turns[at];
    }

    const std::uint16_t* labels_;
    const double* weights_;
    bool weights_differ_;
    std::vector<double> counts_, turns_;
    double total_ = 0, most_ = 0;
  };

  std::optional<pairs::Shape> shape() const {
    return pairs::Shape{pairs::Formula::cheapest, labels.classes};
  }
  std::optional<pairs::Summary> summary(const Table&, std::span<const Row> rows) const {
    return pairs::of_decisions(rows, weights, labels.of_row.data(), labels.classes, nullptr);
  }

  std::unique_ptr<Sweeper> sweeper(const Table& table, const sweep::Kernels& kernels) const {
    if (labels.classes <= 2) return std::make_unique<TwoClassSweeper>(table, labels, 1, 1, kernels);
    if (labels.classes > sweep::kMaxClasses) return nullptr;
    return std::make_unique<RunSweeper>(table, labels, kernels.majority16, kernels.majority32);
  }
};

}  // namespace leastloss

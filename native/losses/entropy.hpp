// Log loss, with `smoothing` pseudo-rows of each class in every leaf.
#pragma once

#include <cmath>

#include "../sweep/class_sweeper.hpp"
#include "../sweep/gain_sweeper.hpp"

namespace leastloss {

// With f(x) = x log x, a leaf costs f(total) less the sum of f(count). The terms are held as
// integers, so that replacing one in the sum leaves no rounding error behind.
class Entropy {
 public:
  Entropy(const Table& table, Labels labels, double smoothing)
      : labels_(std::move(labels)), weights_(table.weights.data()), smoothing_(smoothing) {
    const double weight = std::accumulate(table.weights.begin(), table.weights.end(), 0.0);
    const double total = weight + smoothing * labels_.classes;
    unit_ = std::ldexp(1.0, std::ilogb(total * (std::abs(std::log(total)) + 8)) - 59);
    empty_ = total_term(0) - labels_.classes * class_term(0);
    if (!all_whole(table.weights) || weight > 4.0 * table.size() + 1024) return;
    std::vector<std::int64_t> by_class(std::size_t(weight) + 1), by_total(by_class.size());
    for (std::size_t count = 0; count < by_class.size(); ++count) {
      by_class[count] = class_term(count);
      by_total[count] = smoothing > 0 ? total_term(count) : by_class[count];
    }
    class_terms_ = std::move(by_class);
    total_terms_ = std::move(by_total);
  }

  bool superadditive() const { return smoothing_ == 0; }

  class Tally {
   public:
    explicit Tally(const Entropy& target) : target_(&target), classes_(target.labels_.classes) {}

    void clear() {
      const std::int64_t term = target_->class_term(0);
      std::fill(classes_.begin(), classes_.end(), Class{0, term});
      sum_ = term * std::int64_t(classes_.size());
      total_ = 0;
    }
    void add(Row row) { add(target_->labels_.of_row[row], target_->weights_[row]); }
    void merge(const Tally& other) {
      for (std::size_t label = 0; label < classes_.size(); ++label) {
        if (other.classes_[label].count > 0) add(label, other.classes_[label].count);
      }
    }
    std::size_t width() const { return 2 * classes_.size(); }
    double cost() const {
      return double(target_->total_term(total_) - sum_ - target_->empty_) * target_->unit_;
    }
    std::size_t classes() const { return classes_.size(); }
    double count(std::size_t label) const { return classes_[label].count; }

   private:
    struct Class {
      double count;
      std::int64_t term;
    };

    void add(std::size_t label, double weight) {
      Class& one = classes_[label];
      const std::int64_t term = target_->class_term(one.count += weight);
      sum_ += term - one.term;
      one.term = term;
      total_ += weight;
    }

    const Entropy* target_;
    std::vector<Class> classes_;
    std::int64_t sum_ = 0;
    double total_ = 0;
  };

  std::optional<Response> response() const {
    if (smoothing_ > 0) return {};
    return Response{nullptr, labels_.of_row.data(), labels_.classes};
  }
  std::optional<pairs::Shape> shape() const {
    const int classes = labels_.classes;
    return pairs::Shape{classes == 2 ? pairs::Formula::two_classes : pairs::Formula::entropy,
                        classes};
  }
  std::optional<pairs::Summary> summary(const Table&, std::span<const Row> rows) const {
    return pairs::of_classes(rows, weights_, labels_.of_row.data(), labels_.classes, smoothing_);
  }

  std::unique_ptr<Sweeper> sweeper(const Table& table, const sweep::Kernels& kernels) const {
    if (labels_.classes > sweep::kMaxEntropyClasses || smoothing_ > 1e6) return nullptr;
    if (labels_.classes == 2) {
      const std::vector<double> labels(labels_.of_row.begin(), labels_.of_row.end());
      if (auto quick = GainSweeper::for_classes(table, labels, smoothing_, kernels)) return quick;
    }
    return std::make_unique<RunSweeper>(table, labels_, kernels.entropy, smoothing_);
  }

 private:
  std::int64_t term(double x) const { return x > 0 ? std::int64_t(x * std::log(x) / unit_) : 0; }
  std::int64_t class_term(double count) const {
    return class_terms_.empty() ? term(count + smoothing_) : class_terms_[std::int64_t(count)];
  }
  std::int64_t total_term(double count) const {
    if (total_terms_.empty()) return term(count + smoothing_ * labels_.classes);
    return total_terms_[std::int64_t(count)];
  }

  Labels labels_;
  const double* weights_;
  double smoothing_, unit_;
  std::int64_t empty_;  // The loss of the pseudo-rows alone, which is subtracted from costs.
  std::vector<std::int64_t> class_terms_, total_terms_;
};

// A slower log loss, whose rounding error is proportional to each leaf's own loss, however unequal
// the weights are.
struct CarefulEntropy {
  CarefulEntropy(const Table& table, Labels labels_, double smoothing_)
      : labels(std::move(labels_)), weights(table.weights.data()), smoothing(smoothing_) {}

  Labels labels;
  const double* weights;
  double smoothing;

  bool superadditive() const { return smoothing == 0; }

  class Tally {
   public:
    explicit Tally(const CarefulEntropy& target)
        : target_(&target), counts_(target.labels.classes) {}

    void clear() { std::fill(counts_.begin(), counts_.end(), 0.0); }
    void add(Row row) { counts_[target_->labels.of_row[row]] += target_->weights[row]; }
    void merge(const Tally& other) {
      for (std::size_t label = 0; label < classes(); ++label)
        counts_[label] += other.counts_[label];
    }
    std::size_t width() const { return 2 * classes(); }
    double cost() const {
      const double added = target_->smoothing;
      const auto commonest = std::max_element(counts_.begin(), counts_.end());
      const double most = *commonest + added;
      double others = 0, cost = 0;
      for (const double& count : counts_) others += &count == &*commonest ? 0 : count + added;
      for (const double& count : counts_) {
        if (&count == &*commonest || count + added == 0) continue;
        cost += (count + added) * std::log((most + others) / (count + added));
      }
      if (others > 0) cost += most * std::log1p(others / most);
      return std::max(0.0, cost - added * classes() * std::log(classes()));
    }
    std::size_t classes() const { return counts_.size(); }
    double count(std::size_t label) const { return counts_[label]; }

   private:
    const CarefulEntropy* target_;
    std::vector<double> counts_;
  };
};

}  // namespace leastloss

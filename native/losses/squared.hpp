// Squared loss, with `smoothing` pseudo-rows of value 0 in every leaf.
#pragma once

#include "../sweep/gain_sweeper.hpp"
#include "../sweep/square_sweeper.hpp"

namespace leastloss {

// The fast squared loss. Its rounding error grows with the sum of squares, so centre the values.
struct Squared {
  struct Point {
    double weight, value;  // Stored together, since rows are read in random order.
  };

  Squared(const std::vector<double>& values_, const double* weights, double smoothing_)
      : values(values_), smoothing(smoothing_) {
    points.reserve(values.size());
    for (double value : values) points.push_back({*weights++, value});
  }

  std::vector<double> values;
  std::vector<Point> points;
  double smoothing;

  // Levels sorted by mean hold the best split (Fisher, 1958).
  static constexpr bool kSortsExactly = true;
  bool superadditive() const { return smoothing == 0; }

  class Tally {
   public:
    explicit Tally(const Squared& target)
        : points_(target.points.data()), smoothing_(target.smoothing) {}

    void clear() { weight_ = sum_ = squares_ = 0; }
    void add(Row row) {
      const auto [weight, value] = points_[row];
      const double share = weight * value;
      weight_ += weight;
      sum_ += share;
      squares_ += share * value;
    }
    void merge(const Tally& other) {
      weight_ += other.weight_;
      sum_ += other.sum_;
      squares_ += other.squares_;
    }
    std::size_t width() const { return 4; }
    double cost() const { return std::max(0.0, squares_ - sum_ * sum_ / (weight_ + smoothing_)); }
    double position() const { return sum_ / weight_; }

   private:
    const Point* points_;
    double smoothing_, weight_ = 0, sum_ = 0, squares_ = 0;
  };

  std::optional<Response> response() const {
    if (smoothing > 0) return {};
    return Response{values.data()};
  }
  std::optional<pairs::Shape> shape() const { return pairs::Shape{pairs::Formula::squared, 2}; }
  std::optional<pairs::Summary> summary(const Table& table, std::span<const Row> rows) const {
    return pairs::of_numbers(rows, table.weights.data(), values.data(), smoothing);
  }

  std::unique_ptr<Sweeper> sweeper(const Table& table, const sweep::Kernels& kernels) const {
    if (auto quick = GainSweeper::for_numbers(table, values, smoothing, kernels)) return quick;
    // A sweep finds a leaf's weight by subtraction, which would lose very light rows.
    const auto [least, most] = std::minmax_element(table.weights.begin(), table.weights.end());
    const bool sums_exactly = all_whole(table.weights) && *most * table.size() < 0x1p53;
    if (*most > 1e4 * *least && !sums_exactly) return nullptr;
    return std::make_unique<SquareSweeper>(table, values, smoothing, kernels.squares);
  }
};

// A slower squared loss, whose rounding error is proportional to each leaf's own loss, however far
// apart the leaves' means are.
struct CarefulSquared {
  std::vector<double> values;
  const double* weights;
  double smoothing;

  static constexpr bool kSortsExactly = false;  // Means far from 0 may round to one number.
  bool superadditive() const { return smoothing == 0; }

  class Tally {
   public:
    explicit Tally(const CarefulSquared& target) : target_(&target) {}

    void clear() { weight_ = mean_ = cost_ = 0; }
    void add(Row row) {
      const double weight = target_->weights[row], value = target_->values[row];
      const double distance = (value - origin_) - mean_, total = weight_ + weight;
      cost_ += weight_ * (weight / total) * distance * distance;
      // Measure the mean from a heavy row's value, since a large weight would magnify any rounding
      // error in that row's residual.
      if (weight > weight_) {
        origin_ = value;
        mean_ = -weight_ / total * distance;
      } else {
        mean_ += weight / total * distance;
      }
      weight_ = total;
    }
    double position() const { return origin_ + mean_; }
    double cost() const {
      const double smoothing = target_->smoothing, mean = origin_ + mean_;
      return smoothing > 0 ? cost_ + weight_ * smoothing / (weight_ + smoothing) * mean * mean
                           : cost_;
    }

   private:
    const CarefulSquared* target_;
    double weight_ = 0, origin_ = 0, mean_ = 0, cost_ = 0;
  };
};

}  // namespace leastloss

// A loss that the caller computes, one leaf at a time.
#pragma once

#include <functional>

#include "../loss.hpp"

namespace leastloss {

class CallbackLoss final : public Loss {
 public:
  using LeafCost = std::function<double(std::span<const Row>)>;

  explicit CallbackLoss(LeafCost cost) : cost_(std::move(cost)) {}

  std::unique_ptr<Scorer> scorer() const override { return std::make_unique<Caller>(cost_); }
  bool scans() const override { return false; }

 private:
  struct Caller final : Scorer {
    explicit Caller(const LeafCost& cost_) : cost(cost_) {}
    double leaf(std::span<const Row> rows) override { return cost(rows); }
    Stump stump(std::span<const Order>, std::uint32_t, StumpRules, WorkCounter&) override {
      throw std::logic_error("a callback loss is not scanned");
    }
    const LeafCost& cost;
  };

  LeafCost cost_;
};

}  // namespace leastloss

// One loss summed over several targets.
#pragma once

#include "../stump.hpp"

namespace leastloss {

template <class Target>
struct Several {
  std::vector<Target> targets;

  bool superadditive() const { return std::ranges::all_of(targets, is_superadditive<Target>); }

  class Tally {
    using Part = typename Target::Tally;

   public:
    explicit Tally(const Several& several) {
      for (const Target& target : several.targets) parts_.emplace_back(target);
    }

    void clear() {
      for (Part& part : parts_) part.clear();
    }
    void add(Row row) {
      for (Part& part : parts_) part.add(row);
    }
    void merge(const Tally& other)
      requires Mergeable<Part>
    {
      for (std::size_t at = 0; at < parts_.size(); ++at) parts_[at].merge(other.parts_[at]);
    }
    std::size_t width() const
      requires Mergeable<Part>
    {
      return parts_[0].width();
    }
    double cost() const {
      double sum = 0;
      for (const Part& part : parts_) sum += part.cost();
      return sum;
    }

   private:
    std::vector<Part> parts_;
  };
};

template <class Target>
std::unique_ptr<Loss> loss_of(const Table& table, std::vector<Target> targets) {
  if (targets.size() == 1) return std::make_unique<TallyLoss<Target>>(table, std::move(targets[0]));
  return std::make_unique<TallyLoss<Several<Target>>>(table, Several<Target>{std::move(targets)});
}

}  // namespace leastloss

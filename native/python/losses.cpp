// A Python function for each native loss. Each takes a list with an array for every target.
#include "../losses/callback.hpp"
#include "../losses/costs.hpp"
#include "../losses/deviance.hpp"
#include "../losses/entropy.hpp"
#include "../losses/mistakes.hpp"
#include "../losses/pinball.hpp"
#include "../losses/several.hpp"
#include "../losses/squared.hpp"
#include "../losses/within.hpp"
#include "arrays.hpp"

namespace leastloss {
namespace {

using Numbers = std::vector<Array<double>>;
using Classes = std::vector<Array<std::uint16_t>>;

Labels labels_of(const Array<std::uint16_t>& codes, int classes, const Table& table) {
  Labels labels{by_row(codes, table), classes};
  if (*std::max_element(labels.of_row.begin(), labels.of_row.end()) >= classes) {
    throw std::invalid_argument("class out of range");
  }
  return labels;
}

template <class Make>
std::unique_ptr<Loss> for_targets(const Table& table, std::size_t count, Make make) {
  if (count == 0) throw std::invalid_argument("no target");
  std::vector<decltype(make(0))> targets;
  for (std::size_t index = 0; index < count; ++index) targets.push_back(make(index));
  return loss_of(table, std::move(targets));
}

auto mistakes(const Table& table, const Classes& codes, const std::vector<int>& classes) {
  return for_targets(table, codes.size(), [&](std::size_t at) {
    return Mistakes{labels_of(codes[at], classes.at(at), table), table.weights.data()};
  });
}

auto costs(const Table& table, const Classes& codes, const std::vector<int>& classes,
           const Numbers& matrices) {
  return for_targets(table, codes.size(), [&](std::size_t at) {
    const Array<double>& matrix = matrices.at(at);
    if (matrix.size() != std::size_t(classes.at(at)) * classes[at]) {
      throw std::invalid_argument("one cost per pair of classes is needed");
    }
    return Costs{labels_of(codes[at], classes[at], table),
                 table.weights.data(),
                 {matrix.data(), matrix.data() + matrix.size()}};
  });
}

template <class Target>
auto entropy(const Table& table, const Classes& codes, const std::vector<int>& classes,
             double smoothing) {
  return for_targets(table, codes.size(), [&](std::size_t at) {
    return Target(table, labels_of(codes[at], classes.at(at), table), smoothing);
  });
}

template <class Target>
auto squared(const Table& table, const Numbers& values, const std::vector<double>& smoothing) {
  return for_targets(table, values.size(), [&](std::size_t at) {
    return Target{by_row(values[at], table), table.weights.data(), smoothing.at(at)};
  });
}

template <class Target>
auto deviance(const Table& table, const Numbers& rates, const Numbers& units, double degree,
              const std::vector<double>& smoothing) {
  return for_targets(table, rates.size(), [&](std::size_t at) {
    return Target{by_row(rates[at], table), by_row(units.at(at), table), degree, smoothing.at(at)};
  });
}

auto pinball(const Table& table, const Numbers& values, double under, double over, bool careful) {
  return for_targets(table, values.size(), [&](std::size_t at) {
    return Pinball(table, by_row(values[at], table), under, over, careful);
  });
}

auto within(const Table& table, const Numbers& values, double width) {
  return for_targets(table, values.size(),
                     [&](std::size_t at) { return Within{by_row(values[at], table), width}; });
}

std::unique_ptr<Loss> callback(std::function<double(nb::bytes)> cost) {
  return std::make_unique<CallbackLoss>([cost = std::move(cost)](std::span<const Row> rows) {
    const nb::gil_scoped_acquire gil;
    return cost(nb::bytes(rows.data(), rows.size_bytes()));
  });
}

}  // namespace

void bind_losses(nb::module_& module) {
  nb::class_<Loss>(module, "Loss");
  const nb::keep_alive<0, 1> keeps_table;
  module.def("mistakes", mistakes, keeps_table);
  module.def("costs", costs, keeps_table);
  module.def("entropy", entropy<Entropy>, keeps_table);
  module.def("careful_entropy", entropy<CarefulEntropy>, keeps_table);
  module.def("squared", squared<Squared>, keeps_table);
  module.def("careful_squared", squared<CarefulSquared>, keeps_table);
  module.def("deviance", deviance<Deviance>, keeps_table);
  module.def("careful_deviance", deviance<CarefulDeviance>, keeps_table);
  module.def("pinball", pinball, keeps_table);
  module.def("within", within, keeps_table);
  module.def("callback", callback);
}

}  // namespace leastloss

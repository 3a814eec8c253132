// Converts arrays and trees between Python and C++.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "../plan.hpp"
#include "../table.hpp"

namespace leastloss {

namespace nb = nanobind;

template <class T>
using Array = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <class T>
std::vector<T> by_row(const Array<T>& array, const Table& table) {
  if (array.size() != table.size()) throw std::invalid_argument("one value per row is needed");
  return {array.data(), array.data() + array.size()};
}

// A cut's key for Python: a number or, for a set of many levels, a byte for each level.
inline nb::object key_of(const Cut& cut) {
  if (!cut.levels) return nb::int_(cut.key);
  return nb::bytes(cut.levels->data(), cut.levels->size());
}

// A plan for Python: None for a leaf, or else (feature, key, branches).
inline nb::object to_python(const PlanPtr& plan) {
  if (!plan) return nb::none();
  nb::list branches;
  for (const PlanPtr& branch : plan->branches) branches.append(to_python(branch));
  return nb::make_tuple(plan->cut.feature, key_of(plan->cut), branches);
}

inline PlanPtr from_python(nb::handle plan, const Table& table) {
  if (plan.is_none()) return nullptr;
  Cut cut{nb::cast<int>(plan[0])};
  const Feature& feature = table.features.at(cut.feature);
  if (feature.kind == Kind::many_subsets) {
    const auto members = nb::cast<nb::bytes>(plan[1]);
    cut.levels =
        std::make_shared<const LevelSet>(members.c_str(), members.c_str() + members.size());
  } else {
    cut.key = nb::cast<std::uint32_t>(plan[1]);
  }
  std::vector<PlanPtr> branches;
  for (nb::handle branch : nb::object(plan[2])) branches.push_back(from_python(branch, table));
  if (branches.size() != (feature.kind == Kind::multiway ? feature.levels : 2)) {
    throw std::invalid_argument("wrong number of branches");
  }
  return make_plan(cut, std::move(branches));
}

void bind_losses(nb::module_& module);
void bind_rows(nb::module_& module);
void bind_columns(nb::module_& module);
void bind_additive(nb::module_& module);
void bind_risk(nb::module_& module);
void bind_rules(nb::module_& module);

}  // namespace leastloss

// Python functions for the kernels of an additive fit.
#include "../lasso.hpp"
#include "../shapes.hpp"
#include "arrays.hpp"

namespace leastloss {
namespace {

using Output = nb::ndarray<double, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// `spans` is empty for a column whose shapes are flat in each bin.
BinnedColumn column_of(const Array<std::uint16_t>& codes, const Array<double>& values,
                       const Array<double>& spans, std::size_t table_size, std::size_t rows) {
  const bool slopes = spans.size() > 0;
  if (codes.size() != rows || (slopes && (values.size() != rows || spans.size() != table_size)))
    throw std::invalid_argument("shapes differ");
  return {{codes.data(), rows},
          slopes ? values.data() : nullptr,
          spans.data(),
          table_size / (1 + slopes)};
}

void add(const Array<std::uint16_t>& codes, const Array<double>& values, const Array<double>& spans,
         const Array<double>& shape, const Output& scores) {
  add_shape(column_of(codes, values, spans, shape.size(), scores.size()), shape.data(),
            scores.data());
}

void sum(const Array<std::uint16_t>& codes, const Array<double>& values, const Array<double>& spans,
         const Array<double>& amounts, const Output& sums) {
  sum_by_bin(column_of(codes, values, spans, sums.size(), amounts.size()), amounts.data(),
             sums.data());
}

void minimize(const Array<double>& hessian, const Array<double>& gradient,
              const Array<double>& penalties, const Array<double>& signs, double tolerance,
              double seconds, const Output& x) {
  const std::size_t size = x.size();
  if (hessian.size() != size * size || gradient.size() != size || penalties.size() != size ||
      signs.size() != size)
    throw std::invalid_argument("shapes differ");
  Lasso lasso{hessian.data(),
              {gradient.data(), gradient.data() + size},
              penalties.data(),
              signs.data(),
              tolerance};
  lasso.minimize({x.data(), size}, seconds);
}

}  // namespace

void bind_additive(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  const auto any = nb::arg();
  const auto output = nb::arg().noconvert();
  module.def("add_shape", add, any, any, any, any, output, released);
  module.def("sum_by_bin", sum, any, any, any, any, output, released);
  module.def("minimize_lasso", minimize, any, any, any, any, any, any, output, released);
}

}  // namespace leastloss

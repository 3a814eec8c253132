// Python's view of the kernels that pass over whole columns.
#include "../checksum.hpp"
#include "../sweep/dispatch.hpp"
#include "arrays.hpp"

namespace leastloss {
namespace {

using Output = nb::ndarray<double, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void require_shapes(bool agree) {
  if (!agree) throw std::invalid_argument("the shapes do not agree");
}

class ScaledColumns {
 public:
  ScaledColumns(std::vector<Array<double>> values, const Array<double>& centres,
                const Array<double>& factors, const std::string& instruction_set)
      : values_(std::move(values)), kernels_(sweep::kernels_named(instruction_set)) {
    require_shapes(width() && centres.size() == width() && factors.size() == width());
    for (std::size_t at = 0; at < width(); ++at) {
      require_shapes(values_[at].size() == rows());
      columns_.push_back({values_[at].data(), centres(at), factors(at)});
    }
  }

  void add_scores(const Array<double>& coefficients, const Output& scores) const {
    require_shapes(coefficients.size() == width() && scores.size() == rows());
    kernels_.add_scores(view(), coefficients.data(), scores.data());
  }

  void sums(const Array<double>& amounts, const Output& result) const {
    require_shapes(amounts.size() == rows() && result.size() == width());
    kernels_.column_sums(view(), amounts.data(), result.data());
  }

  void gram(const std::optional<Array<double>>& roots, const Output& result) const {
    require_shapes((!roots || roots->size() == rows()) && result.size() == width() * width());
    std::vector<sweep::Block> scratch(view().gram_blocks());
    kernels_.gram(view(), roots ? roots->data() : nullptr, scratch.data(), result.data());
  }

 private:
  std::size_t width() const { return values_.size(); }
  std::size_t rows() const { return values_[0].size(); }
  sweep::Columns view() const { return {columns_.data(), width(), rows()}; }

  std::vector<Array<double>> values_;  // Keeps the arrays alive.
  std::vector<sweep::ScaledColumn> columns_;
  const sweep::Kernels& kernels_;
};

std::uint64_t checksum_of(const std::vector<Array<std::uint64_t>>& columns) {
  std::vector<const std::uint64_t*> bits;
  for (const auto& column : columns) {
    require_shapes(column.size() == columns[0].size());
    bits.push_back(column.data());
  }
  const nb::gil_scoped_release released;
  return checksum(bits, columns.at(0).size());
}

}  // namespace

void bind_columns(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  const auto output = nb::arg().noconvert();
  nb::class_<ScaledColumns>(module, "ScaledColumns")
      .def(nb::init<std::vector<Array<double>>, const Array<double>&, const Array<double>&,
                    const std::string&>())
      .def("add_scores", &ScaledColumns::add_scores, nb::arg(), output, released)
      .def("sums", &ScaledColumns::sums, nb::arg(), output, released)
      .def("gram", &ScaledColumns::gram, nb::arg().none(), output, released);
  module.def("checksum", checksum_of);
}

}  // namespace leastloss

// Compiled once for each instruction set, which KERNELS names.
#include "columns.hpp"
#include "deviances.hpp"
#include "dot_products.hpp"
#include "gains.hpp"
#include "information.hpp"
#include "majority.hpp"
#include "quantiles.hpp"
#include "squares.hpp"
#include "two_classes.hpp"

#define QUOTED_(name) #name
#define QUOTED(name) QUOTED_(name)

namespace leastloss::pairs {
extern const Kernels KERNELS;
}

namespace leastloss::sweep {

extern const Kernels KERNELS;
const Kernels KERNELS = {
    QUOTED(KERNELS),
    {two_classes<std::int16_t>, kLanes<std::int16_t>, 1},
    {two_classes<std::int32_t>, kLanes<std::int32_t>, 1},
    {majority<std::int16_t>, kLanes<std::int16_t>, 2},
    {majority<std::int32_t>, kLanes<std::int32_t>, 2},
    {Information::run, kLanes<float>, 10},
    {Squares::run, kLanes<double>, 2},
    {deviances, kLanes<double>, 4},
    {Gains<true>::run, kGainLanes, 2},
    {Gains<false>::run, kGainLanes, 2},
    add_scores,
    column_sums,
    gram,
    dot_products,
    &pairs::KERNELS,
    kQuantileKernels,
};

}  // namespace leastloss::sweep

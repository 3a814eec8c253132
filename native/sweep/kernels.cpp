// Compiled once for each instruction set, which KERNELS names.
#include "deviances.hpp"
#include "gram.hpp"
#include "information.hpp"
#include "majority.hpp"
#include "squares.hpp"
#include "two_classes.hpp"

#define QUOTED_(name) #name
#define QUOTED(name) QUOTED_(name)

namespace leastloss::sweep {

extern const Kernels KERNELS;
const Kernels KERNELS = {
    QUOTED(KERNELS),
    {two_classes<std::int16_t>, kLanes<std::int16_t>},
    {two_classes<std::int32_t>, kLanes<std::int32_t>},
    {majority<std::int16_t>, kLanes<std::int16_t>},
    {majority<std::int32_t>, kLanes<std::int32_t>},
    {Information::run, kLanes<float>},
    {Squares::run, kLanes<double>},
    {deviances, kLanes<double>},
    gram,
};

}  // namespace leastloss::sweep

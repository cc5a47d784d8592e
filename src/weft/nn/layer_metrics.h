#pragma once

#include <memory>

#include "weft/nn/side_outputs.h"

namespace weft {

// The numbers in the model of one traced layer: one, or one for each place of its stack.
using LayerNumbers = std::vector<int64_t>;

// MaxText's activ_mean, activ_stdev and activ_fraction_zero, over all of a layer's output. `numbers` are read once the
// model has been traced.
Statistic LayerMetrics(const Tensor& output, std::shared_ptr<const LayerNumbers> numbers);

}  // namespace weft

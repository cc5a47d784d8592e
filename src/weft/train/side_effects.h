#pragma once

#include "weft/nn/scope.h"
#include "weft/optim/optimizer.h"

// What a step does with its layers' side outputs.
namespace weft {

// By name, what they add to the loss: scalars that add up over the parts of a batch. The columns are the whole batch's.
std::map<std::string, Tensor> SideTerms(const std::vector<SideLoss>& losses, const Tensor& segments,
                                        const Tensor& scored);

// Lets the whole batch's statistics change the buffers and the weights that have gradients, unless the step is skipped.
// Returns their metrics.
std::map<std::string, Tensor> UseStatistics(const Variables& variables, const Tensors& gradients, Update& update);

}  // namespace weft

#pragma once

#include <functional>
#include <map>

#include "weft/graph/ops/reduce.h"

// What layers give a training step besides their result. The values of repeated layers are stacked on a new axis 0.
namespace weft {

// A term that joins the objective. The step logs it by its name.
struct SideLoss {
  std::string name;
  Tensor sum;  // A float32 scalar: the sum over the rows that were traced, times the loss's weight.

  // What the sum is divided by, from columns of the step's whole batch. Unset, it is the scored tokens.
  std::function<Tensor(const Tensor& segments, const Tensor& scored)> count;

  bool averaged = true;  // Over the layers that give this name. Else their terms are added.
};

// What a step makes of its statistics.
struct StepEffects {
  std::map<std::string, Tensor> weights;  // By path, after the optimizer's update. Assign to one to change it.
  std::map<std::string, Tensor> metrics;

  // Logs the largest element of all the values that are given this name.
  void ReportLargest(const std::string& name, const Tensor& value);
};

// A measure of the step's whole batch. It has no gradient.
struct Statistic {
  Tensor value;                      // float32, over the rows that were traced.
  Reduction join = Reduction::kSum;  // Or kMax: how the values of the batch's parts make the whole one.

  // Called once a step, when the layer's trace is over, so it must capture by value.
  std::function<void(const Tensor& whole, StepEffects& effects)> use;
};

}  // namespace weft

#include "weft/nn/side_outputs.h"

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"

namespace weft {

void StepEffects::ReportLargest(const std::string& name, const Tensor& value) {
  const Tensor largest = Reshape(MaxOver(Reshape(value, {value.count()}), 0), {});
  Tensor& metric = metrics[name];
  metric = metric ? Max(metric, largest) : largest;
}

}  // namespace weft

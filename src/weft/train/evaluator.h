#pragma once

#include <functional>

#include "weft/config/config.h"
#include "weft/data/batch.h"
#include "weft/nn/weights.h"
#include "weft/report/metrics.h"
#include "weft/runtime/backend.h"
#include "weft/sharding/mesh.h"

namespace weft {

// Measures the loss without training. Making one allocates no arrays.
class Evaluator {
 public:
  Evaluator(const Config& training, Backend& backend);

  const Executable& executable() const { return *executable_; }

  // The means over batches from `source`, for as long as `go_on(batches done)` holds. `weights` are the model's, and
  // then any reference's.
  Metrics Run(const std::vector<Buffer>& weights, BatchSource& source, const std::function<bool(int64_t)>& go_on) const;

 private:
  Backend* backend_;
  Tensors batch_;
  Strings metric_names_;
  Mesh mesh_;
  MeshAxes row_axes_;
  std::unique_ptr<Executable> executable_;
};

}  // namespace weft

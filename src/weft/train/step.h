#pragma once

#include <functional>
#include <optional>

#include "weft/base/pieces.h"
#include "weft/config/config.h"
#include "weft/data/batch.h"
#include "weft/nn/weights.h"
#include "weft/optim/schedule.h"
#include "weft/report/metrics.h"
#include "weft/runtime/backend.h"
#include "weft/train/feed.h"
#include "weft/train/layout.h"

namespace weft {

// What this process holds of all that training changes.
struct TrainState {
  NamedPieces weights;
  NamedPieces optimizer;  // With any reference model.
};

Schedule ScheduleOf(const Config& config);

// The forward pass, the backward pass and the update, as one graph partitioned over the config's mesh and compiled.
// Making one allocates no arrays. The back end must outlive it.
class TrainStep {
 public:
  TrainStep(const Config& config, Backend& backend);

  const Weights& weights() const { return weights_; }     // With their whole shapes.
  const Function& function() const { return function_; }  // What one device runs.
  const Executable& executable() const { return *executable_; }

  // On one device.
  int64_t weight_bytes() const;   // With any reference and teacher.
  int64_t state_bytes() const;    // The weights and the optimizer's.
  int64_t working_bytes() const;  // The most that a run needs besides.

  // Each makes the state from zeros that `fill` writes over, and the batch that Run reads. A reference model starts as
  // a copy of the weights. `fill_teacher` comes first, and only if the step has a teacher.
  using FillWeights = std::function<void(const NamedPieces& weights)>;
  void Start(const FillWeights& fill, const FillWeights& fill_teacher = {});
  void Restore(const std::function<void(const TrainState& state)>& fill, const FillWeights& fill_teacher = {});

  // On the CPU it is the state itself, and elsewhere a copy.
  TrainState state() const;

  // The weights on the devices, in the order of weights().
  std::vector<Buffer> weight_buffers() const;
  std::vector<Buffer> weight_and_reference_buffers() const;

  Batch& batch() { return feed_->batch(); }

  // Starts step number `step` on the batch, which may be filled again once this returns. On the CPU it allocates
  // nothing.
  void Run(int64_t step);

  // Of the last run, for which it waits. The losses are from before its update.
  Metrics metrics() const;

 private:
  void CompileOuterStep(const Config& config, const Strategy& strategy);
  void Allocate(const std::function<void(const TrainState& state)>& fill, const FillWeights& fill_teacher, bool fresh);
  TrainState Describe(const std::vector<std::vector<Array>>& shards) const;

  Backend* backend_;
  Mesh mesh_;
  Schedule schedule_;
  int64_t sync_period_;
  Weights weights_;
  std::vector<std::string> metric_names_;
  Function function_;

  // The weights that a step updates, their slots and any fixed models; under DiLoCo, then the outer weights and their
  // momenta.
  std::vector<StateArray> arrays_;
  std::vector<Buffer> state_;
  size_t first_weight_ = 0;  // Where the model's own weights start.

  MeshAxes row_axes_;
  Tensors whole_batch_;  // Over all replicas.
  std::optional<Feed> feed_;
  Array scalar_{kF32, {}};

  std::unique_ptr<Executable> executable_, outer_step_;
  std::vector<Buffer> arguments_, results_, outer_arguments_;
};

}  // namespace weft

#pragma once

#include "weft/rl/rollouts.h"
#include "weft/train/step.h"

// Where a run with use_grpo samples.
namespace weft {

// Copies of the sampler with weights of their own. With none, it reads the trainer's where they lie.
struct Samplers {
  std::vector<std::shared_ptr<Backend>> backends;
  Mesh mesh;           // Of each.
  bool apart = false;  // They exchange nothing between processes.
};

// Leaves `backend` and the config with the trainer's devices.
Samplers SetSamplersAside(Config& config, std::shared_ptr<Backend>& backend);

// Engines that follow the step's weights. The step must outlive them.
Generator GeneratorOver(const Config& config, const Rollouts& rollouts, const TrainStep& step,
                        const std::shared_ptr<Backend>& trainer, const Samplers& samplers);

}  // namespace weft

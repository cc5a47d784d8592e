#pragma once

#include "support/files.h"
#include "support/tiny_model.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/lora/adapted_model.h"
#include "weft/pretrained/pretrained.h"

namespace weft {

// A model as a new run with these keys has it.
struct Opened {
  explicit Opened(const Path& source, Strings keys = {}) {
    keys.insert(keys.end(), {"dtype=float32", "opt_type=sgd", "learning_rate=1", "gradient_clipping_threshold=0",
                             "warmup_steps_fraction=0", "per_device_batch_size=1", "max_target_length=13"});
    config = LoadConfig("train", keys);
    model = Pretrained::Open(source, config);
    AdoptModel(config, model->config());
  }

  NamedArrays Load() const {
    NamedArrays weights = AllocateWeights(AdaptedWeights(config));
    model->LoadWeights(config, weights);
    return weights;
  }

  // As the commands that do not train have it.
  Opened& Unmerged() {
    AdoptAdapters(config, model->config());
    return *this;
  }

  Config config;
  std::unique_ptr<Pretrained> model;
};

inline Array AdaptedLogits(const Config& config, const NamedArrays& weights, const Array& tokens, bool base = false) {
  const Array positions = Tabulate(kI32, tokens.shape(), [](int64_t i) { return i; });
  const Array segments = Tabulate(kI32, tokens.shape(), [](int64_t) { return 1; });
  return ComputeWith(weights, {tokens, positions, segments}, [&](Variables& variables, const Tensors& t) {
    const Pass pass = Pass::OverPackedRows(t[1], t[2]);
    return Tensors{
        Logits(base ? TraceBase(config, variables, pass, t[0]) : TraceAdapted(config, variables, pass, t[0]))};
  })[0];
}

inline Array AdaptedLogits(const Opened& opened, const Array& tokens) {
  return AdaptedLogits(opened.config, opened.Load(), tokens);
}

// As if the adapter had been trained.
inline NamedArrays Stirred(NamedArrays weights, uint64_t seed = 0, double deviation = 0.05) {
  for (auto& [name, weight] : weights) {
    if (IsTrainedAdapter(name) && name.ends_with('b'))
      weight = Normal(weight.shape(), Random(seed).Fork(name).Bits(0), deviation);
  }
  return weights;
}

inline Path Saved(const Path& folder, const Config& config, const NamedArrays& weights) {
  SaveCheckpoint(folder / "checkpoints", {0, config.Values()}, Whole(weights), {});
  return folder;
}

}  // namespace weft

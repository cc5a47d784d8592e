#pragma once

#include "support/tiny_model.h"
#include "weft/train/evaluator.h"
#include "weft/train/step.h"

// A small run that can be laid over any mesh of up to 8 devices.
namespace weft {

constexpr int64_t kRows = 16;

inline Config MeshConfig(int devices, const Strings& changes, int64_t rows = kRows) {
  Strings all{"base_emb_dim=32",        "base_num_query_heads=16",
              "base_num_kv_heads=8",    "head_dim=4",
              "base_mlp_dim=48",        "vocab_size=64",
              "max_target_length=32",   "opt_type=sgd",
              "learning_rate=0.3",      "base_num_decoder_layers=4",
              "z_loss_multiplier=0.01", "sharding_tolerance=0.3",
              "decoder_block=llama2"};
  all.insert(all.end(), changes.begin(), changes.end());
  Config config = TinyConfig(all);
  config.device_count = devices;
  config.slice_count = std::max<int64_t>(config.num_slices, 1);
  config.per_device_batch_size =
      static_cast<double>(rows) / static_cast<double>(config.gradient_accumulation_steps * devices);
  return config;
}

inline namespace meshes {  // The library has a PackedRows too, and the linker would take one for the other.

// Rows of several documents each, and with any amount of padding.
class PackedRows final : public BatchSource {
 public:
  explicit PackedRows(int64_t step = 0, int64_t first_row = 0) : step_(step), first_row_(first_row) {}

  bool Next(Batch& batch) override {
    const int64_t length = batch.inputs.shape()[1];
    for (int64_t r = 0; r < std::ssize(batch.rows); ++r) {
      const Random random(step_ * 1000 + first_row_ + batch.rows[r]);
      const auto used = static_cast<int64_t>(random.Below(0, length + 1));
      int segment = 0;
      int position = 0;
      for (int64_t t = 0; t < length; ++t, ++position) {
        if (t == 0 || random.Fork("ends").Below(t, 12) == 0) ++segment, position = 0;
        const auto set = [&](const Array& column, auto value) {
          column.ints()[r * length + t] = t < used ? static_cast<int32_t>(value) : 0;
        };
        set(batch.inputs, random.Fork("words").Below(t, 64));
        set(batch.targets, random.Fork("words").Below(t + 1, 64));
        set(batch.positions, position);
        set(batch.segments, segment);
        set(batch.scored, 1);
      }
    }
    ++step_;
    return true;
  }
  std::string Position() const override { return std::to_string(step_); }
  void Seek(std::string_view position) override { step_ = std::stoi(std::string(position)); }

 private:
  int64_t step_, first_row_;
};

}  // namespace meshes

inline void StartAtRandom(TrainStep& step) {
  step.Start([&](const NamedPieces& weights) { InitializeWeights(step.weights(), 0, weights); });
}

// Each weight less its first value.
inline NamedArrays Change(const Config& config, const NamedArrays& weights) {
  NamedArrays change;
  for (const auto& [name, first] : RandomWeights(config)) {
    const Array& last = weights.at(name);
    change[name] = Tabulate(kF32, first.shape(), [&](int64_t i) { return last.At(i) - first.At(i); });
  }
  return change;
}

inline double EvalLoss(const Config& config, Backend& backend, const TrainStep& step) {
  PackedRows rows(100);
  const auto two = [](int64_t done) { return done < 2; };
  return Evaluator(config, backend).Run(step.weight_buffers(), rows, two).at("eval/avg_loss");
}

}  // namespace weft

#pragma once

#include "support/decoder.h"
#include "support/files.h"
#include "support/tiny_model.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/config/words.h"
#include "weft/pretrained/export.h"

namespace weft {

inline const std::string kGemma = "mlp_activations=[gelu, linear]|logits_via_embedding=true|";
inline const std::string kSliding = "sliding_window_size=5|use_post_attn_norm=true|use_post_ffw_norm=true|";

inline NamedArrays WeightsOf(const Pretrained& model, const Config& config) {
  NamedArrays weights = AllocateWeights(ModelWeights(config));
  model.LoadWeights(config, weights);
  return weights;
}

inline Array LogitsOf(const Path& source, const Array& tokens) {
  const auto model = Pretrained::Open(source);
  return DocumentLogits(model->config(), WeightsOf(*model, model->config()), tokens);
}

// Norms and biases start at values that would hide a mix-up.
inline NamedArrays PerturbedWeights(const Config& config) {
  NamedArrays weights = RandomWeights(config);
  for (const auto& [name, weight] : weights) {
    if (!name.ends_with("/scale") && !name.ends_with("/bias")) continue;
    const Random random = Random(1).Fork(name);
    for (int64_t i = 0; i < weight.count(); ++i) weight.Set(i, weight.At(i) + 0.3 * random.Normal(i));
  }
  return weights;
}

// A model in MaxText's form, saved as training saves it.
class Trained {
 public:
  explicit Trained(std::string_view changes, const std::optional<Tokenizer>& tokenizer = {}) {
    const auto words = Words(changes);
    config_ = TinyConfig({words.begin(), words.end()});
    weights_ = PerturbedWeights(config_);
    const auto save_tokenizer = [&](const Path& folder) {
      if (tokenizer) tokenizer->Save(folder);
    };
    SaveCheckpoint(folder_ / "checkpoints", {0, config_.Values()}, Whole(weights_), Whole(weights_),
                   {.write_extras = save_tokenizer});
  }

  const Config& config() const { return config_; }
  const Path& folder() const { return folder_.path(); }
  const NamedArrays& weights() const { return weights_; }

  Path Exported() const {
    Export(config_, *Pretrained::Open(folder_.path()), folder_ / "export");
    return folder_ / "export";
  }

 private:
  TempFolder folder_;
  Config config_;
  NamedArrays weights_;
};

// Feeds a prompt of 7 tokens, and then the others one at a time.
inline void ExpectCacheAgrees(const Config& config, const NamedArrays& weights, const Array& tokens) {
  const Array whole = DocumentLogits(config, weights, tokens);
  Decoder decoder(config, weights, tokens.count());
  const int64_t size = config.vocab_size;
  for (int64_t begin = 0, end = 7; end <= tokens.count(); begin = end++) {
    const Array logits = Array::Floats({size}, decoder.Feed(tokens.ints().subspan(begin, end - begin)));
    EXPECT_TRUE(Close(logits, Array::Floats({size}, whole.floats().subspan((end - 1) * size, size)), 1e-4)) << end;
  }
}

}  // namespace weft

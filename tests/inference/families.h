#pragma once

#include "support/deepseek.h"
#include "support/files.h"
#include "support/tiny_model.h"
#include "weft/pretrained/pretrained.h"

namespace weft {

inline const Strings kRecurrent{"decoder_block=qwen3_5",     "inhomogeneous_layer_cycle_interval=2",
                                "base_num_decoder_layers=5", "gdn_num_key_heads=2",
                                "gdn_num_value_heads=4",     "gdn_key_head_dim=5",
                                "gdn_value_head_dim=3"};

// Between them, every way in which a model reads its cache.
inline std::vector<Strings> EveryKindOfLayer() {
  return {{},
          {"attention_type=local_sliding", "sliding_window_size=6"},
          {"attention_type=chunk", "chunk_attn_window_size=7"},
          {"decoder_block=gemma2", "sliding_window_size=5", "attn_logits_soft_cap=2", "base_num_decoder_layers=2"},
          {"decoder_block=gemma3", "sliding_window_size=9", "base_num_decoder_layers=7"},
          {"moba=true", "moba_chunk_size=6", "moba_topk=3", "base_num_decoder_layers=2"},
          {"decoder_block=gemma4_small", "inhomogeneous_layer_cycle_interval=2", "base_num_decoder_layers=4",
           "sliding_window_size=9", "num_kv_shared_layers=2", "global_head_dim=8", "hidden_size_per_layer_input=4",
           "vocab_size_per_layer_input=999", "use_post_attn_norm=true", "use_post_ffw_norm=true"},
          kLatent + kIndexer,
          kCompressed,
          {"decoder_block=envy", "num_experts=5", "num_experts_per_tok=2", "base_moe_mlp_dim=8",
           "interleave_moe_layer_step=2", "inhomogeneous_layer_cycle_interval=2"},
          kRecurrent,
          kLatent + kEngram,
          {"decoder_block=gpt3", "base_num_kv_heads=4", "trainable_position_size=70"},
          {"decoder_block=speedrun", "base_num_decoder_layers=2", "bigram_embeddings=31", "value_embeddings=true"}};
}

// A tiny config in which the changes count as set.
inline Config ConfigWith(Strings changes, const Strings& more = {}) {
  changes.insert(changes.end(), more.begin(), more.end());
  Config config = TinyConfig(changes);
  for (const std::string& change : changes) config.set_keys.insert(change.substr(0, change.find('=')));
  return config;
}

// None starts at zero, which would hide a layer.
inline NamedArrays NoisyWeights(const Config& config, uint64_t seed = 0, double deviation = 0.1) {
  const NamedArrays weights = RandomWeights(config);
  for (const auto& [name, weight] : weights) {
    const Random random = Random(seed).Fork(name);
    const double shift = name.ends_with("A_log") ? -5 : 0;  // So that a recurrent state outlasts a page.
    for (int64_t i = 0; i < weight.count(); ++i) weight.Set(i, weight.At(i) + shift + deviation * random.Normal(i));
  }
  return weights;
}

class InMemory final : public Pretrained {
 public:
  explicit InMemory(const Strings& changes = {}) : InMemory(ConfigWith(changes), 0.02) {}
  InMemory(Config config, double noise) : config_(std::move(config)), weights_(NoisyWeights(config_, 0, noise)) {}
  std::string Describe() const override { return "the model"; }
  const Config& config() const override { return config_; }
  const NamedArrays& weights() const { return weights_; }
  std::optional<Tokenizer> LoadTokenizer() const override { return Tokenizer::Load(Fixture("eval/tiny")); }
  void LoadPieces(const Config& /*config*/, const NamedPieces& into) const override {
    for (const auto& [name, pieces] : into) {
      for (const Piece& piece : pieces.local) CopyOverlap(Whole(weights_.at(name)).local[0], piece);
    }
  }

 private:
  Config config_;
  NamedArrays weights_;
};

}  // namespace weft

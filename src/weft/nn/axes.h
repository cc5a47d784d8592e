#pragma once

#include "weft/graph/tensor.h"

// MaxText's logical axes. They are labels for sharding, not names of dimensions: "embed" contracts with
// "activation_embed".
namespace weft::axes {

inline constexpr std::string_view kVocab = "vocab";
inline constexpr std::string_view kEmbed = "embed";
inline constexpr std::string_view kEmbedAttention = "embed_attn";
inline constexpr std::string_view kEmbedVocab = "embed_vocab";
inline constexpr std::string_view kMlp = "mlp";
inline constexpr std::string_view kExperts = "exp";
inline constexpr std::string_view kEmbedExperts = "embed_moe";
inline constexpr std::string_view kMlpExperts = "mlp_moe";
inline constexpr std::string_view kEmbedRouter = "embed_router";
inline constexpr std::string_view kNorm = "norm";
inline constexpr std::string_view kHeads = "heads";
inline constexpr std::string_view kQueryHeads = "q_heads";
inline constexpr std::string_view kKvHeads = "kv_heads";
inline constexpr std::string_view kKv = "kv";
inline constexpr std::string_view kKvHeadDim = "kv_head_dim";
inline constexpr std::string_view kQueryLatent = "q_lora";
inline constexpr std::string_view kKvLatent = "kv_lora";
inline constexpr std::string_view kQkv = "qkv";
inline constexpr std::string_view kActivations = "num_activations";

inline Axes Loaded() { return {"activation_embed_and_logits_batch", ""}; }  // A batch as it is read.
inline Axes Tokens() { return {"activation_batch", "activation_length"}; }
inline Axes Residual() { return {"activation_batch", "activation_norm_length", "activation_embed"}; }
inline Axes Streams() { return {"activation_batch", "activation_norm_length", "", "activation_embed"}; }
inline Axes PerHead() { return {"activation_batch", "activation_length", "activation_heads", "activation_kv"}; }
inline Axes Latent() { return {"activation_batch", "activation_length", ""}; }
inline Axes Hidden() { return {"activation_batch", "activation_length", "activation_mlp"}; }
inline Axes Cache() { return {"", "", kKvHeads, "", ""}; }

}  // namespace weft::axes

// The GPT of the NanoGPT speedrun, a U-net of layers: each layer on the way up adds the output of its mirror on the way
// down, which has the same place in its stack. Every layer also mixes in the embedding, and the first layer's values
// (arXiv:2410.17897).

#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"
#include "weft/models/family.h"
#include "weft/nn/axes.h"

namespace weft {
namespace {

Parts SpeedrunParts(const Config& c) {
  Require<UsageError>(c.num_decoder_layers % 2 == 0, "decoder_block=speedrun needs an even base_num_decoder_layers");
  Require<UsageError>(c.num_kv_heads == c.num_query_heads || !c.fused_qkv,
                      "decoder_block=speedrun with fused_qkv needs base_num_kv_heads equal to base_num_query_heads");
  Parts parts = UsualParts(c);
  parts.norm.learned = parts.attention.norm.learned = false;
  parts.attention.learned_scale = true;
  parts.attention.starts_at_zero = parts.mlp.starts_at_zero = parts.head_starts_at_zero = true;
  if (c.fused_qkv) parts.attention.fusion = SelfAttentionOptions::Fusion::kThreeWays;
  return parts;
}

// A vector for each token and the one before it. Pairs share the table's rows by a hash.
Tensor Bigrams(const Scope& scope, const Config& c, const Pass& pass) {
  const std::vector<Dim> dims{{axes::kVocab, c.bigram_embeddings}, {axes::kEmbedVocab, c.emb_dim}};
  const Tensor hash =
      Remainder(Hash(pass.PreviousTokens(scope), pass.tokens), static_cast<double>(c.bigram_embeddings));
  return Take(scope.Weight("embedding", dims, Initializer::Constant(0)), Max(hash, -hash));
}

Tensor Layers(const Scope& decoder, const Config& c, const Parts& p, const Pass& whole, const Tensor& input) {
  const Pass pass = Narrowed(whole, c).Rotating(RotaryOf(c));
  Tensor embedded = Norm(decoder, input, p.norm);
  if (c.bigram_embeddings > 0) embedded = embedded + Cast(Bigrams(decoder / "bigram_embedder", c, pass), input.dtype());
  const Type values{input.dtype(), {input.size(0), input.size(1), c.num_kv_heads, c.head_dim}, axes::PerHead()};

  // `first` gives the first layer's values from this layer's. `by_token` are the value embeddings, if there are any.
  const auto block = [&](const Scope& layer, Tensor x, const auto& first, const Tensor& by_token) {
    SelfAttentionOptions attention = p.attention;
    attention.mix_values = [&](const Tensor& own) {
      const Tensor mixed = own + Gain(layer / "first_values", first(own) - own, 0.5);
      return by_token ? mixed + Gain(layer / "token_values", by_token, 0.5) : mixed;
    };
    x = Gain(layer / "residual", x, 1) + Gain(layer / "shortcut", embedded, 0);
    x = x + SelfAttention(layer / "self_attention", pass, Norm(layer, x, p.norm), attention);
    x = x + Mlp(layer / "mlp", pass, Norm(layer, x, p.norm), p.mlp);
    return pass.Dropout(layer, x);
  };

  // From x, the first values and the layer's number, to x, the first values, and what its mirror gets.
  const auto down = [&](const Scope& layer, const Tensors& in) {
    Tensors out(c.value_embeddings ? 4 : 3);
    if (c.value_embeddings) {
      const std::vector<Dim> dims{{axes::kVocab, c.vocab_size}, {axes::kEmbedVocab, c.num_kv_heads * c.head_dim}};
      const Tensor table = (layer / "value_embedder").Weight("embedding", dims, Initializer::Normal(1));
      out[3] = Reshape(Cast(Take(table, pass.tokens), values.dtype), values.shape).WithAxes(values.axes);
    }
    const auto first = [&](const Tensor& own) { return out[1] = Select(Equal(in[2], 0), own, in[1]); };
    out[0] = out[2] = block(layer, in[0], first, c.value_embeddings ? out[3] : Tensor());
    return out;
  };
  const int64_t half = c.num_decoder_layers / 2;
  const Tensors bottom =
      (decoder / "down").Repeat(half, pass.remat, false, {embedded, Full(values, 0)}, {Iota({half}, 0)}, down);

  const auto up = [&](const Scope& layer, const Tensors& in) {
    const auto first = [&](const Tensor& /*own*/) { return bottom[1]; };
    return Tensors{block(layer, in[0] + Gain(layer / "skip", in[1], 1), first, c.value_embeddings ? in[2] : Tensor())};
  };
  return (decoder / "up").Repeat(half, pass.remat, true, {bottom[0]}, {bottom.begin() + 2, bottom.end()}, up)[0];
}

}  // namespace

Family SpeedrunFamily() {
  return {.block = "speedrun",
          .keys = fmt::format("{}|use_qk_norm|query_pre_attn_scalar|value_embeddings|bigram_embeddings",
                              kAttentionTypeKeys),
          .caps_any_head = true,
          .parts = SpeedrunParts,
          .layers = Layers};
}

}  // namespace weft

// Envy, MaxText's Switch Transformer (arXiv:2101.03961): dense layers and layers with experts take turns.

#include "weft/models/family.h"

namespace weft {
namespace {

Tensor Layers(const Scope& decoder, const Config& c, const Parts& p, const Pass& whole, const Tensor& input) {
  const int64_t cycle = c.inhomogeneous_layer_cycle_interval;
  Require<UsageError>(cycle == c.interleave_moe_layer_step,
                      "decoder_block=envy needs inhomogeneous_layer_cycle_interval={}, as interleave_moe_layer_step is",
                      c.interleave_moe_layer_step);
  const Pass pass = whole.Rotating(RotaryOf(c));
  return RepeatCycles(decoder, c, cycle, pass.remat, input, [&](const Scope& layer, bool last, Tensor x) {
    const auto norm = [&](std::string_view name, const Tensor& h) { return Norm(layer / name, h, p.norm); };
    x = x + SelfAttention(layer / "self_attention", pass, norm("pre_self_attention_layer_norm", x), p.attention);
    Tensor h = norm("post_self_attention_layer_norm", x);
    h = last ? Experts(layer / "MoeBlock_0", pass, h, p.experts) : Mlp(layer / "mlp", pass, h, p.mlp);
    return pass.Dropout(layer, x + (c.use_post_ffw_norm ? norm("post_ffw_norm", h) : h));
  });
}

// MaxText counts every layer as one with experts.
Work LayerWork(const Config& c, int64_t layer) {
  return AttentionWork(c, layer) + FeedForwardWork(c, c.interleave_moe_layer_step - 1);
}

}  // namespace

Family EnvyFamily() {
  return {.block = "envy",
          .keys = fmt::format("{}|interleave_moe_layer_step|inhomogeneous_layer_cycle_interval|use_qk_norm|"
                              "use_post_ffw_norm",
                              kExpertsKeys),
          .needs_experts = true,
          .layers = Layers,
          .work = LayerWork};
}

}  // namespace weft

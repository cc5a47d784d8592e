// gpt-oss (arXiv:2508.10925): sliding and global layers in turn, each with sinks in its attention and with experts
// whose branches are bounded.

#include "weft/models/family.h"

namespace weft {
namespace {

constexpr int64_t kCycle = 2;

Parts GptOssParts(const Config& c) {
  Parts parts = UsualParts(c);
  parts.attention.sinks = c.attention_sink;
  parts.experts.router.normalize = true;
  parts.experts.router.bias = c.routed_bias ? RouterOptions::Bias::kOfLogits : RouterOptions::Bias::kNone;
  parts.experts.hidden = [limit = c.mlp_activations_limit](const Tensor& gate, const Tensor& up) {
    const Tensor bounded = Min(Cast(gate, kF32), limit);
    return Cast(bounded * Sigmoid(1.702 * bounded) * (Clamp(Cast(up, kF32), limit) + 1), gate.dtype());
  };
  return parts;
}

Tensor Layers(const Scope& decoder, const Config& c, const Parts& p, const Pass& pass, const Tensor& input) {
  Require<UsageError>(c.inhomogeneous_layer_cycle_interval == kCycle && c.mlp_activations_limit > 0 &&
                          c.mlp_activations == Strings{"sigmoid", "linear"},
                      "decoder_block=gpt_oss needs inhomogeneous_layer_cycle_interval={}, "
                      "mlp_activations=[sigmoid,linear] and an mlp_activations_limit",
                      kCycle);
  const Pass global = pass.Rotating(RotaryOf(c));
  const Pass local = global.Sliding(c.sliding_window_size);
  return RepeatCycles(decoder, c, kCycle, pass.remat, input, [&](const Scope& layer, bool is_global, Tensor x) {
    const auto norm = [&](std::string_view name) { return Norm(layer / name, x, p.norm); };
    x = x + SelfAttention(layer / "GptOssAttention", is_global ? global : local, norm("pre_self_attention_layer_norm"),
                          p.attention);
    x = x + Experts(layer / "GptOssMlp", pass, norm("post_self_attention_layer_norm"), p.experts);
    return pass.Dropout(layer, x);
  });
}

// Without a word on it, transformers takes the published models' rotation.
void ReadFields(HubFields& fields, Config& /*config*/) {
  if (fields.Get("rope_parameters") != "null" || fields.Get("rope_scaling") != "null") return;
  fields.Set("rope_scaling",
             R"({"rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096})");
}

void WriteFields(const Config& /*config*/, HubFields& fields) {
  if (fields.Get("rope_scaling") == "null") fields.Set("rope_scaling", R"({"rope_type": "default"})");
}

}  // namespace

Family GptOssFamily() {
  Links fields = UsualFields() + Links{{"base_moe_mlp_dim", "intermediate_size"},
                                       {"num_experts", "num_local_experts"},
                                       {"num_experts_per_tok", "num_experts_per_tok"},
                                       {"attention_bias", "attention_bias"},
                                       {"sliding_window_size", "sliding_window"}};
  std::erase_if(fields, [](const Link& field) { return field.ours == "mlp_activations"; });
  return {
      .block = "gpt_oss",
      .keys = fmt::format("{}|routed_bias|mlp_bias|mlp_activations_limit|attention_bias|attention_sink|"
                          "sliding_window_size|inhomogeneous_layer_cycle_interval",
                          kExpertsKeys),
      .needs_experts = true,
      .parts = GptOssParts,
      .layers = Layers,
      .cycle = kCycle,
      .hub = {
          .model_type = "gpt_oss",
          .architecture = "GptOssForCausalLM",
          .fields = fields,
          .field_aliases = {{"num_local_experts", "num_experts"}},
          .defaults = R"({"head_dim": 64, "num_key_value_heads": 8, "num_experts_per_tok": 4,
                      "sliding_window": 128, "attention_bias": true, "rms_norm_eps": 1e-5,
                      "max_position_embeddings": 131072, "rope_theta": 150000})",
          .fixed = R"({"swiglu_limit": 7.0})",
          .implied =
              R"({"inhomogeneous_layer_cycle_interval": 2, "attention_sink": true, "routed_bias": true, "norm_topk_prob": true,
                     
                      "mlp_bias": true, "mlp_activations": ["sigmoid", "linear"], "mlp_activations_limit": 7})",
          .read = ReadFields,
          .write = WriteFields,
          .layer_modules = {{"pre_self_attention_layer_norm", "input_layernorm"},
                            {"GptOssAttention/query", "self_attn.q_proj"},
                            {"GptOssAttention/key", "self_attn.k_proj"},
                            {"GptOssAttention/value", "self_attn.v_proj"},
                            {"GptOssAttention/out", "self_attn.o_proj"},
                            {"GptOssAttention/sinks", "self_attn.sinks"},
                            {"post_self_attention_layer_norm", "post_attention_layernorm"},
                            {"GptOssMlp/gate", "mlp.router"}},
          .experts = {{"GptOssMlp", "mlp.experts"}, HubExperts::Form::kInputsFirst, /*alternate=*/true}}};
}

}  // namespace weft

// Llama 4's text model. Most layers rotate and see only their own chunk. The others see everything, with no positions
// but a temperature. Experts, of which one is shared, take the place of some or all MLPs.

#include <algorithm>
#include <numeric>

#include "weft/models/family.h"

namespace weft {
namespace {

bool IsGlobal(const Config& c, int64_t layer) {
  return c.nope_layer_interval > 0 && (layer + 1) % c.nope_layer_interval == 0;
}

int64_t ShortestCycle(const Config& c) {
  return std::lcm(std::max<int64_t>(c.nope_layer_interval, 1), c.interleave_moe_layer_step);
}

Parts Llama4Parts(const Config& c) {
  Parts parts = UsualParts(c);
  parts.attention.norm.learned = false;  // Without a scale it is the same before the rotation as after.
  parts.experts.router.score = RouterOptions::Score::kSigmoid;
  parts.experts.router.normalize = false;
  parts.experts.weighs_inputs = true;
  return parts;
}

SelfAttentionOptions GlobalAttention(const Config& c, const Pass& pass, SelfAttentionOptions options) {
  options.qk_norm = SelfAttentionOptions::Span::kNone;
  if (c.temperature_tuning) {
    const Tensor spans = (pass.positions + 1) / static_cast<double>(c.temperature_tuning_floor_scale);
    options.query_gain = 1 + c.temperature_tuning_scale * Ln(1 + Cast(spans, kF32));
  }
  return options;
}

Tensor Layers(const Scope& decoder, const Config& c, const Parts& p, const Pass& pass, const Tensor& input) {
  const int64_t cycle = c.inhomogeneous_layer_cycle_interval;
  Require<UsageError>(cycle % ShortestCycle(c) == 0,
                      "inhomogeneous_layer_cycle_interval must be a multiple of {}, after which nope_layer_interval "
                      "and interleave_moe_layer_step repeat",
                      ShortestCycle(c));
  Require<UsageError>(!c.norm_topk_prob, "norm_topk_prob=true would have no effect with decoder_block=llama4");
  Require<UsageError>(!c.use_qk_norm || !c.rope_attention_scaling,
                      "rope_attention_scaling=true would have no effect with llama4's use_qk_norm");
  const Pass local = pass.Chunked(c.chunk_attn_window_size).Rotating(RotaryOf(c));
  const SelfAttentionOptions global = GlobalAttention(c, pass, p.attention);
  return RepeatPattern(decoder, c, cycle, pass.remat, input, [&](const Scope& layer, int64_t member, Tensor x) {
    Tensor h = Norm(layer / "pre_self_attention_layer_norm", x, p.norm);
    x = x + (IsGlobal(c, member) ? SelfAttention(layer / "self_attention", pass, h, global)
                                 : SelfAttention(layer / "self_attention", local, h, p.attention));
    h = Norm(layer / "post_self_attention_layer_norm", x, p.norm);
    x = x + (HasExperts(c, member) ? RoutedAndShared(layer / "Llama4MoEBlock_0", pass, h, p.experts, p.shared_experts)
                                   : Mlp(layer / "mlp", pass, h, p.mlp));
    return pass.Dropout(layer, x);
  });
}

Work LayerWork(const Config& c, int64_t layer) {
  Work work = UsualWork(c, layer);
  if (!IsGlobal(c, layer)) work.attention *= CountPairs(c, 0, c.chunk_attn_window_size) / CountPairs(c);
  return work;
}

LayerPlace PlaceOf(const Config& c, int64_t layer) {
  return PlaceInCycles(c, layer, c.inhomogeneous_layer_cycle_interval);
}

// The lists of a config.json must say what its intervals do.
void ReadFields(HubFields& fields, Config& c) {
  const std::string tuning = fields.Get("attn_temperature_tuning");  // The first files had a number.
  c.temperature_tuning = tuning != "false" && tuning != "0" && tuning != "null";
  c.inhomogeneous_layer_cycle_interval = ShortestCycle(c);
  const Strings rotating = fields.Items("no_rope_layers");
  const Strings types = fields.Items("layer_types");
  const auto count = static_cast<size_t>(c.num_decoder_layers);
  if (!rotating.empty() && rotating.size() != count) fields.Refuse("no_rope_layers");
  if (!types.empty() && types.size() != count) fields.Refuse("layer_types");
  for (int64_t i = 0; i < std::ssize(rotating); ++i) {
    if (rotating[i] != (IsGlobal(c, i) ? "0" : "1")) fields.Refuse("no_rope_layers");
  }
  for (int64_t i = 0; i < std::ssize(types); ++i) {
    if (types[i] != (IsGlobal(c, i) ? R"("full_attention")" : R"("chunked_attention")")) fields.Refuse("layer_types");
  }
  fields.Erase("layer_types");

  if (fields.Get("moe_layers") == "null") return;
  const Strings mixed = fields.Items("moe_layers");
  if (std::ssize(mixed) != c.num_decoder_layers / c.interleave_moe_layer_step) fields.Refuse("moe_layers");
  for (int64_t i = 0; i < std::ssize(mixed); ++i) {
    if (mixed[i] != std::to_string((i + 1) * c.interleave_moe_layer_step - 1)) fields.Refuse("moe_layers");
  }
}

void WriteFields(const Config& c, HubFields& fields) {
  fields.Set("attn_temperature_tuning", c.temperature_tuning ? "true" : "false");
}

}  // namespace

Family Llama4Family() {
  Links fields = UsualFields() + Links{{"base_moe_mlp_dim", "intermediate_size"},
                                       {"num_experts", "num_local_experts"},
                                       {"num_experts_per_tok", "num_experts_per_tok"},
                                       {"interleave_moe_layer_step", "interleave_moe_layer_step"},
                                       {"nope_layer_interval", "no_rope_layer_interval"},
                                       {"chunk_attn_window_size", "attention_chunk_size"},
                                       {"temperature_tuning_scale", "attn_scale"},
                                       {"temperature_tuning_floor_scale", "floor_scale"},
                                       {"use_qk_norm", "use_qk_norm"},
                                       {"attention_bias", "attention_bias"}};
  std::ranges::find(fields, "base_mlp_dim", &Link::ours)->theirs = "intermediate_size_mlp";
  return {
      .block = "llama4",
      .keys = fmt::format("{}|shared_experts|interleave_moe_layer_step|inhomogeneous_layer_cycle_interval|"
                          "chunk_attn_window_size|nope_layer_interval|temperature_tuning|temperature_tuning_scale|"
                          "temperature_tuning_floor_scale|use_qk_norm|attention_bias",
                          kExpertsKeys),
      .needs_experts = true,
      .parts = Llama4Parts,
      .layers = Layers,
      .work = LayerWork,
      .place = PlaceOf,
      .hub = {.model_type = "llama4_text",
              .architecture = "Llama4ForCausalLM",
              .wrappers = {{"llama4", "text_config"}},
              .fields = fields,
              .defaults = R"({"head_dim": 128, "num_key_value_heads": 8, "intermediate_size_mlp": 16384,
                  "num_local_experts": 16, "num_experts_per_tok": 1, "interleave_moe_layer_step": 1,
                  "no_rope_layer_interval": 4, "attention_chunk_size": 8192, "attn_temperature_tuning": true,
                  "attn_scale": 0.1, "floor_scale": 8192, "use_qk_norm": true, "rms_norm_eps": 1e-5,
                  "max_position_embeddings": 131072, "rope_theta": 5e5})",
              .implied = R"({"shared_experts": 1})",
              .read = ReadFields,
              .write = WriteFields,
              .layer_modules = {{"pre_self_attention_layer_norm", "input_layernorm"},
                                {"self_attention/query", "self_attn.q_proj"},
                                {"self_attention/key", "self_attn.k_proj"},
                                {"self_attention/value", "self_attn.v_proj"},
                                {"self_attention/out", "self_attn.o_proj"},
                                {"post_self_attention_layer_norm", "post_attention_layernorm"},
                                {"mlp/wi_0", "feed_forward.gate_proj"},
                                {"mlp/wi_1", "feed_forward.up_proj"},
                                {"mlp/wo", "feed_forward.down_proj"},
                                {"Llama4MoEBlock_0/MoeBlock_0/gate", "feed_forward.router"},
                                {"Llama4MoEBlock_0/shared_experts/wi_0", "feed_forward.shared_expert.gate_proj"},
                                {"Llama4MoEBlock_0/shared_experts/wi_1", "feed_forward.shared_expert.up_proj"},
                                {"Llama4MoEBlock_0/shared_experts/wo", "feed_forward.shared_expert.down_proj"}},
              .experts = {{"Llama4MoEBlock_0/MoeBlock_0", "feed_forward.experts"}, HubExperts::Form::kInputsFirst},
              .skips = [](const Config&, std::string_view name) { return name.starts_with("model.vision_model."); }}};
}

}  // namespace weft

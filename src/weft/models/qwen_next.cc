// Qwen3-Next and the text model of Qwen3.5. In each cycle all layers but the last have Gated DeltaNet in place of
// attention, and the last has attention with a gate on its output.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "weft/models/family.h"
#include "weft/nn/gated_delta_net.h"

namespace weft {
namespace {

bool Attends(const Config& c, int64_t layer) { return (layer + 1) % c.inhomogeneous_layer_cycle_interval == 0; }

GatedDeltaNetOptions DeltaNetOf(const Config& c) {
  Require<UsageError>(c.gdn_num_value_heads % c.gdn_num_key_heads == 0,
                      "gdn_num_value_heads must be a multiple of gdn_num_key_heads");
  return {.key_heads = c.gdn_num_key_heads,
          .value_heads = c.gdn_num_value_heads,
          .key_size = c.gdn_key_head_dim,
          .value_size = c.gdn_value_head_dim,
          .taps = c.gdn_conv_kernel_dim,
          .unit_keys = c.use_qk_norm_in_gdn,
          .grouped = c.decoder_block == "qwen3_next",
          .norm_epsilon = c.normalization_layer_epsilon};
}

Tensor Layers(const Scope& decoder, const Config& c, const Parts& p, const Pass& whole, const Tensor& input) {
  const int64_t cycle = c.inhomogeneous_layer_cycle_interval;
  Require<UsageError>(cycle > 1, "decoder_block={} needs an inhomogeneous_layer_cycle_interval above 1, such as 4",
                      c.decoder_block);
  const Pass pass = whole.Rotating(RotaryOf(c));
  return RepeatCycles(decoder, c, cycle, pass.remat, input, [&](const Scope& layer, bool attends, Tensor x) {
    Tensor h = Norm(layer / "input_layernorm", x, p.norm);
    x = x + (attends ? SelfAttention(layer / "self_attention", pass, h, p.attention)
                     : GatedDeltaNet(layer / "linear_attention", pass, h, DeltaNetOf(c)));
    h = Norm(layer / "post_attention_layernorm", x, p.norm);
    return x + (c.num_experts > 1 ? RoutedAndGatedShared(layer / "mlp", pass, h, p.experts, p.shared_experts)
                                  : Mlp(layer / "mlp", pass, h, p.mlp));
  });
}

Parts NextParts(const Config& c) {
  Parts parts = UsualParts(c);
  parts.norm.offset = 1;
  parts.attention.norm = parts.norm;
  parts.attention.qk_norm = SelfAttentionOptions::Span::kEachHead;
  parts.attention.output_gate = true;
  return parts;
}

// MaxText leaves the gates of attention and of the shared expert out, and counts four products with each state.
Work NextWork(const Config& c, int64_t layer) {
  if (Attends(c, layer)) return UsualWork(c, layer);
  const auto keys = static_cast<double>(c.gdn_num_key_heads * c.gdn_key_head_dim);
  const auto values = static_cast<double>(c.gdn_num_value_heads * c.gdn_value_head_dim);
  const double projections = 2 * keys + 3 * values + 2 * static_cast<double>(c.gdn_num_value_heads);
  return FeedForwardWork(c, layer) + Work{static_cast<double>(c.emb_dim) * projections +
                                              static_cast<double>(c.gdn_conv_kernel_dim) * (2 * keys + values),
                                          4 * values * static_cast<double>(c.gdn_key_head_dim * c.max_target_length)};
}

Strings LayerTypes(const Config& c) {
  Strings types;
  for (int64_t i = 0; i < c.num_decoder_layers; ++i) {
    types.emplace_back(Attends(c, i) ? R"("full_attention")" : R"("linear_attention")");
  }
  return types;
}

void ReadFields(HubFields& fields, Config& c) {
  if (const Strings types = fields.Items("layer_types"); !types.empty()) {
    const int64_t linear = std::ranges::find(types, R"("full_attention")") - types.begin();
    int64_t& cycle = c.inhomogeneous_layer_cycle_interval;
    cycle = linear < std::ssize(types) ? linear + 1 : std::max(cycle, linear + 1);
    if (cycle == 1 || std::ssize(types) != c.num_decoder_layers || types != LayerTypes(c)) fields.Refuse("layer_types");
    fields.Erase("layer_types");
  }
  if (c.mlp_activations[0] != "silu") fields.Refuse("hidden_act");  // It is also the convolution's.
}

void ReadWithExperts(HubFields& fields, Config& c) {
  ReadFields(fields, c);
  if (c.num_experts == 1) fields.Refuse("num_experts");
  const double shared = fields.Number("shared_expert_intermediate_size") / static_cast<double>(c.moe_mlp_dim);
  if (shared < 1 || shared > 1024 || shared != std::floor(shared)) fields.Refuse("shared_expert_intermediate_size");
  c.shared_experts = static_cast<int64_t>(shared);
}

void WriteFields(const Config& c, HubFields& fields) {
  fields.Set("layer_types", fmt::format("[{}]", fmt::join(LayerTypes(c), ", ")));
  if (c.num_experts > 1)
    fields.Set("shared_expert_intermediate_size", std::to_string(c.shared_experts * c.moe_mlp_dim));
}

HubFormat DenseHub() {
  return {.model_type = "qwen3_5_text",
          .architecture = "Qwen3_5ForCausalLM",
          .fits = [](const Config& c) { return c.num_experts == 1; },
          .wrappers = {{"qwen3_5", "text_config"}},
          .fields = UsualFields() + Links{{"attention_bias", "attention_bias"},
                                          {"partial_rotary_factor", "partial_rotary_factor"},
                                          {"inhomogeneous_layer_cycle_interval", "full_attention_interval"},
                                          {"gdn_num_key_heads", "linear_num_key_heads"},
                                          {"gdn_num_value_heads", "linear_num_value_heads"},
                                          {"gdn_key_head_dim", "linear_key_head_dim"},
                                          {"gdn_value_head_dim", "linear_value_head_dim"},
                                          {"gdn_conv_kernel_dim", "linear_conv_kernel_dim"}},
          .defaults = R"({"head_dim": 256, "num_key_value_heads": 4, "max_position_embeddings": 32768,
              "partial_rotary_factor": 0.25, "full_attention_interval": 4})",
          .implied = R"({"use_qk_norm": true})",
          .read = ReadFields,
          .write = WriteFields,
          .layer_modules = UsualModules() + Links{{"input_layernorm", "input_layernorm"},
                                                  {"post_attention_layernorm", "post_attention_layernorm"},
                                                  {"linear_attention/in_proj_qkvz", "linear_attn.in_proj_qkvz"},
                                                  {"linear_attention/in_proj_ba", "linear_attn.in_proj_ba"},
                                                  {"linear_attention/in_proj_qkv", "linear_attn.in_proj_qkv"},
                                                  {"linear_attention/in_proj_z", "linear_attn.in_proj_z"},
                                                  {"linear_attention/in_proj_b", "linear_attn.in_proj_b"},
                                                  {"linear_attention/in_proj_a", "linear_attn.in_proj_a"},
                                                  {"linear_attention/conv1d", "linear_attn.conv1d"},
                                                  {"linear_attention/A_log", "linear_attn.A_log"},
                                                  {"linear_attention/dt_bias", "linear_attn.dt_bias"},
                                                  {"linear_attention/norm", "linear_attn.norm"},
                                                  {"linear_attention/out_proj", "linear_attn.out_proj"}},
          .skips = [](const Config&, std::string_view name) { return name.starts_with("model.mtp."); }};
}

HubFormat ExpertsHub(std::string_view model_type, std::string_view architecture) {
  HubFormat hub = DenseHub();
  hub.model_type = model_type;
  hub.architecture = architecture;
  hub.wrappers.clear();
  hub.fields = hub.fields + Links{{"num_experts", "num_experts"},
                                  {"num_experts_per_tok", "num_experts_per_tok"},
                                  {"base_moe_mlp_dim", "moe_intermediate_size"}};
  std::erase_if(hub.fields, [](const Link& link) { return link.ours == "base_mlp_dim"; });
  hub.defaults = R"({"head_dim": 256, "num_key_value_heads": 2, "max_position_embeddings": 32768,
      "partial_rotary_factor": 0.25, "full_attention_interval": 4, "norm_topk_prob": true})";
  hub.read = ReadWithExperts;
  hub.layer_modules = hub.layer_modules + Links{{"mlp/routed_experts/gate", "mlp.gate"},
                                                {"mlp/shared_expert/wi_0", "mlp.shared_expert.gate_proj"},
                                                {"mlp/shared_expert/wi_1", "mlp.shared_expert.up_proj"},
                                                {"mlp/shared_expert/wo", "mlp.shared_expert.down_proj"},
                                                {"mlp/shared_expert_gate", "mlp.shared_expert_gate"}};
  hub.experts.module = {"mlp/routed_experts", "mlp.experts"};
  return hub;
}

}  // namespace

Family Qwen3NextFamily() {
  Family family{.block = "qwen3_next",
                .keys = fmt::format("{}|shared_experts|inhomogeneous_layer_cycle_interval|attention_bias|use_qk_norm|"
                                    "gdn_num_key_heads|gdn_num_value_heads|gdn_key_head_dim|gdn_value_head_dim|"
                                    "gdn_conv_kernel_dim|use_qk_norm_in_gdn",
                                    kExpertsKeys),
                .parts = NextParts,
                .layers = Layers,
                .work = NextWork,
                .place = [](const Config& c,
                            int64_t layer) { return PlaceInCycles(c, layer, c.inhomogeneous_layer_cycle_interval); },
                .hub = ExpertsHub("qwen3_next", "Qwen3NextForCausalLM")};
  family.needs_experts = true;
  family.hub.fields.push_back({"norm_topk_prob", "norm_topk_prob"});
  family.hub.fixed = R"({"decoder_sparse_step": 1, "mlp_only_layers": []})";
  return family;
}

Family Qwen35Family() {
  Family family = Qwen3NextFamily();
  family.block = "qwen3_5";
  family.needs_experts = false;
  family.hub = ExpertsHub("qwen3_5_moe_text", "Qwen3_5MoeForCausalLM");
  family.hub.wrappers = {{"qwen3_5_moe", "text_config"}};
  family.hub.implied = R"({"use_qk_norm": true, "norm_topk_prob": true})";
  family.other_hubs = {DenseHub()};
  return family;
}

}  // namespace weft

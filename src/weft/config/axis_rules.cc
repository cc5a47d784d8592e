#include "weft/config/axis_rules.h"

#include <algorithm>

#include "weft/config/words.h"

namespace weft {
namespace {

// The logical axes that have no default rule.
constexpr std::string_view kUncut = "kv|kv_head_dim|qkv|num_activations";

}  // namespace

// MaxText's rules, for the logical axes that Weft's layers use.
AxisRules DefaultAxisRules() {
  const Strings rows{"data", "fsdp", "fsdp_transpose", "expert"};
  const Strings tensor{"tensor", "tensor_sequence"};
  const Strings heads{"tensor", "tensor_sequence", "autoregressive"};
  const Strings shards{"fsdp", "fsdp_transpose", "context", "context_usp_ulysses", "expert"};
  return {
      {"activation_embed_and_logits_batch", {"data", "stage", "fsdp", "fsdp_transpose", "expert"}},
      {"vocab", heads},
      {"embed_vocab", shards},
      {"activation_heads", heads},
      {"activation_kv", tensor},
      {"heads", heads},
      {"q_heads", heads},
      {"kv_heads", heads},
      {"q_lora", shards},
      {"q_lora", {"fsdp", "context", "context_usp_ulysses", "expert"}},
      {"kv_lora", shards},
      {"kv_lora", {"fsdp", "context", "context_usp_ulysses", "expert"}},
      {"embed_attn", shards},
      {"exp", {"expert"}},
      {"mlp_moe", {"fsdp_transpose", "tensor", "tensor_sequence", "autoregressive"}},
      {"embed_moe", {"fsdp", "fsdp_transpose", "context", "context_usp_ulysses"}},
      {"embed_moe", {"fsdp", "context", "context_usp_ulysses"}},
      {"embed_router", {"fsdp", "fsdp_transpose", "context", "context_usp_ulysses"}},
      {"embed_router", {"fsdp", "context", "context_usp_ulysses"}},
      {"activation_mlp", tensor},
      {"activation_batch", rows},
      {"activation_length", {"context", "context_usp_ulysses"}},
      {"activation_norm_length", {"tensor_sequence", "context", "context_usp_ulysses"}},
      {"activation_embed", {"tensor"}},
      {"mlp", {"fsdp_transpose", "tensor", "tensor_sequence", "autoregressive"}},
      {"embed", shards},
      {"embed", {"fsdp", "context", "context_usp_ulysses", "expert"}},
      {"norm", {"tensor"}},
      {"layers", {"stage"}},
  };
}

std::span<const AxisKeys> MeshAxisKeys() {
  using C = Config;
  static constexpr AxisKeys kKeys[] = {
      {"diloco", "diloco", &C::ici_diloco_parallelism, &C::dcn_diloco_parallelism},
      {"data", "data", &C::ici_data_parallelism, &C::dcn_data_parallelism},
      {"stage", "pipeline", &C::ici_pipeline_parallelism, &C::dcn_pipeline_parallelism},
      {"fsdp", "fsdp", &C::ici_fsdp_parallelism, &C::dcn_fsdp_parallelism},
      {"fsdp_transpose", "fsdp_transpose", &C::ici_fsdp_transpose_parallelism, &C::dcn_fsdp_transpose_parallelism},
      {"context", "context", &C::ici_context_parallelism, &C::dcn_context_parallelism},
      {"tensor", "tensor", &C::ici_tensor_parallelism, &C::dcn_tensor_parallelism},
      {"tensor_sequence", "tensor_sequence", &C::ici_tensor_sequence_parallelism, &C::dcn_tensor_sequence_parallelism},
      {"expert", "expert", &C::ici_expert_parallelism, &C::dcn_expert_parallelism},
      {"autoregressive", "autoregressive", &C::ici_autoregressive_parallelism, &C::dcn_autoregressive_parallelism},
      {"sequence", "sequence", &C::ici_sequence_parallelism, &C::dcn_sequence_parallelism},
      {"tensor_transpose", "tensor_transpose", &C::ici_tensor_transpose_parallelism,
       &C::dcn_tensor_transpose_parallelism},
      {"context_autoregressive", "context_autoregressive", &C::ici_context_autoregressive_parallelism,
       &C::dcn_context_autoregressive_parallelism},
  };
  return kKeys;
}

std::vector<std::string_view> MeshAxisNames() {
  std::vector<std::string_view> names{"context_usp_ulysses"};
  for (const AxisKeys& keys : MeshAxisKeys()) names.push_back(keys.axis);
  return names;
}

bool IsLogicalAxis(std::string_view name) {
  static const AxisRules cut = DefaultAxisRules();
  return std::ranges::count(cut, name, &AxisRule::logical) > 0 || Contains(kUncut, name);
}

bool ActAsDefaultRules(AxisRules rules) {
  std::erase_if(rules, [](const AxisRule& rule) {
    return !IsLogicalAxis(rule.logical) || (Contains(kUncut, rule.logical) && rule.physical.empty());
  });
  AxisRules defaults = DefaultAxisRules();
  std::erase_if(defaults,
                [&](const AxisRule& rule) { return std::ranges::count(rules, rule.logical, &AxisRule::logical) == 0; });
  return rules == defaults;
}

AxisRules MergeRules(AxisRules rules, const AxisRules& over) {
  std::erase_if(rules,
                [&](const AxisRule& rule) { return std::ranges::count(over, rule.logical, &AxisRule::logical) > 0; });
  rules.insert(rules.end(), over.begin(), over.end());
  return rules;
}

// The one set for dense models is the default, less every axis but one.
void ApplyCustomMesh(Config& config) {
  if (config.custom_mesh_and_rule.empty()) return;
  config.mesh_axes = config.data_sharding = {"fsdp"};
  config.logical_axis_rules = DefaultAxisRules();
  for (AxisRule& rule : config.logical_axis_rules) {
    std::erase_if(rule.physical, [](const std::string& axis) { return axis != "fsdp"; });
  }
}

}  // namespace weft

#include "weft/pretrained/gguf/architecture.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "weft/base/log.h"
#include "weft/config/keys.h"
#include "weft/config/words.h"
#include "weft/models/family.h"

namespace weft::gguf {
namespace {

struct Architecture {
  std::string_view block;
  std::string_view name;
  std::string_view activation = "silu";
  std::string_view after_attention = "ffn_norm";  // transformers' post_attention_layernorm, whose place varies.
  int64_t layers_of_27b = 0;                      // llama.cpp scales the queries otherwise at this depth.
};

constexpr Architecture kArchitectures[] = {{"llama2", "llama"},
                                           {"mistral", "llama"},
                                           {"qwen2", "qwen2"},
                                           {"qwen3", "qwen3"},
                                           {"olmo3", "olmo2", "silu", "post_attention_norm"},
                                           {"gemma", "gemma", "gelu"},
                                           {"gemma2", "gemma2", "gelu", "post_attention_norm", 46},
                                           {"gemma3", "gemma3", "gelu", "post_attention_norm", 62},
                                           {"gpt2", "gpt2", "gelu"}};

// By the last part of transformers' name for a module, or the last two.
constexpr Link kModules[] = {{"token_embd", "embed_tokens"},
                             {"token_embd", "wte"},
                             {"position_embd", "wpe"},
                             {"output_norm", "norm"},
                             {"output_norm", "ln_f"},
                             {"output", "lm_head"},
                             {"attn_norm", "input_layernorm"},
                             {"attn_norm", "ln_1"},
                             {"attn_q", "q_proj"},
                             {"attn_k", "k_proj"},
                             {"attn_v", "v_proj"},
                             {"attn_qkv", "c_attn"},
                             {"attn_q_norm", "q_norm"},
                             {"attn_k_norm", "k_norm"},
                             {"attn_output", "o_proj"},
                             {"attn_output", "attn.c_proj"},
                             {"ffn_norm", "pre_feedforward_layernorm"},
                             {"ffn_norm", "ln_2"},
                             {"post_ffw_norm", "post_feedforward_layernorm"},
                             {"ffn_gate", "gate_proj"},
                             {"ffn_up", "up_proj"},
                             {"ffn_up", "c_fc"},
                             {"ffn_down", "down_proj"},
                             {"ffn_down", "mlp.c_proj"}};

const Architecture& ArchitectureOf(const Config& model) {
  const Architecture* found = std::ranges::find(kArchitectures, model.decoder_block, &Architecture::block);
  Require(found != std::end(kArchitectures), "llama.cpp has no model like decoder_block={}", model.decoder_block);
  return *found;
}

void RequireExpressible(const Config& c, const Architecture& a) {
  const auto need = [&](bool holds, std::string_view key, std::string_view why = "") {
    Require(holds, "llama.cpp's {} cannot express {}={}{}", a.name, key, FindKey(key)->Get(c), why);
  };
  need(CountLayers(c) <= 512, "base_num_decoder_layers");
  need(c.mlp_activations[0] == a.activation, "mlp_activations");
  need(!c.attention_bias || Contains("llama|qwen2|gpt2", a.name), "attention_bias");
  need(c.logits_via_embedding || !Contains("gemma|gemma2", a.name), "logits_via_embedding");
  need(c.head_dim * c.num_query_heads == c.emb_dim || !Contains("qwen2|olmo2", a.name), "head_dim",
       ": it needs the heads to add up to base_emb_dim");
  need(c.attn_logits_soft_cap > 0 || a.name != "gemma2", "attn_logits_soft_cap");
  need(c.final_logits_soft_cap > 0 || a.name != "gemma2", "final_logits_soft_cap");
  const RotaryOptions rotary = RotaryOf(c);
  if (a.name == "olmo2") {
    need(LocalRotaryOf(c, false).max_timescale == rotary.max_timescale, "local_rope_max_timescale");
    need(!c.local_rope_use_scale || (!rotary.scaling && rotary.stretch == 1), "local_rope_use_scale");
  }
  if (!rotary.scaling) return;
  need(rotary.scaling->kind == RotaryScaling::Kind::kYarn ? !a.name.starts_with("gemma") : a.name == "llama",
       "rope_type");
  if (rotary.scaling->kind != RotaryScaling::Kind::kYarn) return;
  need(c.beta_fast == 32, "beta_fast");
  need(c.beta_slow == 1, "beta_slow");
  need(c.rope_truncate, "rope_truncate");
}

int64_t ContextLength(const Config& c, const Architecture& a) {
  if (a.name == "gpt2") return c.trainable_position_size;
  if (a.name != "llama" || c.attention_type != "local_sliding" || c.sliding_window_size >= c.max_position_embeddings) {
    return c.max_position_embeddings;
  }
  Log("warning: llama.cpp's llama has no sliding window, so the export's context is the window, {} tokens",
      c.sliding_window_size);
  return c.sliding_window_size;
}

void AddRotation(const Config& c, const std::string& prefix, Fields& fields) {
  const RotaryOptions rotary = RotaryOf(c);
  fields.Count(prefix + "dimension_count", rotary.size);
  fields.Number(prefix + "freq_base", rotary.max_timescale);
  if (c.decoder_block == "gemma3") fields.Number(prefix + "freq_base_swa", LocalRotaryOf(c, false).max_timescale);
  if (rotary.scaling && rotary.scaling->kind == RotaryScaling::Kind::kYarn) {
    const RotaryScaling& yarn = *rotary.scaling;
    fields.Text(prefix + "scaling.type", "yarn");
    fields.Number(prefix + "scaling.factor", yarn.factor);
    fields.Count(prefix + "scaling.original_context_length", yarn.original_length);
    fields.Number(prefix + "scaling.attn_factor",
                  yarn.gain / (1 + 0.1 * std::log(yarn.factor)));  // On top of YaRN's own.
  } else if (rotary.stretch != 1) {
    fields.Text(prefix + "scaling.type", "linear");
    fields.Number(prefix + "scaling.factor", rotary.stretch);
  }
}

std::string_view ModuleName(const Architecture& a, const std::string& path) {
  if (path.ends_with(".post_attention_layernorm")) return a.after_attention;
  for (const auto& [name, theirs] : kModules) {
    if (("." + path).ends_with(fmt::format(".{}", theirs))) return name;
  }
  Fail("llama.cpp's {} has no place for {}", a.name, path);
}

// llama.cpp's Gemma adds nothing to a norm's scale, and has its own scale for the queries.
void FoldGemma(const Config& c, const Architecture& a, std::string_view module, HubTensor& tensor) {
  double gain = 1;
  if (a.layers_of_27b > 0 && module == (a.name == "gemma3" ? "attn_q_norm" : "attn_q")) {
    const int64_t assumed = CountLayers(c) == a.layers_of_27b ? c.emb_dim / c.num_query_heads : c.head_dim;
    gain = std::sqrt(static_cast<double>(assumed) / c.query_pre_attn_scalar);
  }
  for (HubTensor::Band& band : tensor.bands) {
    band.gain *= gain;
    band.shift = (band.shift + (module.ends_with("norm") ? 1 : 0)) * gain;
  }
}

}  // namespace

void AddArchitecture(const Config& model, Fields& fields) {
  const Architecture& a = ArchitectureOf(model);
  RequireExpressible(model, a);
  const std::string prefix = fmt::format("{}.", a.name);
  fields.Text("general.architecture", a.name);
  for (const auto& [key, count] : {std::pair{"vocab_size", model.vocab_size},
                                   {"context_length", ContextLength(model, a)},
                                   {"block_count", CountLayers(model)},
                                   {"embedding_length", model.emb_dim},
                                   {"feed_forward_length", model.mlp_dim},
                                   {"attention.head_count", model.num_query_heads},
                                   {"attention.head_count_kv", model.num_kv_heads},
                                   {"attention.key_length", model.head_dim},
                                   {"attention.value_length", model.head_dim}}) {
    fields.Count(prefix + key, count);
  }
  fields.Number(prefix + (a.name == "gpt2" ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon"),
                model.normalization_layer_epsilon);
  if (Contains("gemma2|gemma3|olmo2", a.name))
    fields.Count(prefix + "attention.sliding_window", model.sliding_window_size);
  if (model.attn_logits_soft_cap > 0) fields.Number(prefix + "attn_logit_softcapping", model.attn_logits_soft_cap);
  if (model.final_logits_soft_cap > 0) fields.Number(prefix + "final_logit_softcapping", model.final_logits_soft_cap);
  if (FamilyOf(model).rotary) AddRotation(model, prefix + "rope.", fields);
}

std::vector<Placement> PlaceWeights(const Config& model, const WeightMap& map) {
  const Architecture& a = ArchitectureOf(model);
  const HubFormat& hub = FamilyOf(model).hub;
  const std::string layers = fmt::format("{}.{}.", hub.root, hub.layers);
  std::vector<Placement> placements;
  for (const auto& [name, tensor] : map) {
    const size_t leaf = name.rfind('.');
    const std::string_view module = ModuleName(a, name.substr(0, leaf));
    const bool in_layer = name.starts_with(layers);
    const std::string block = in_layer ? fmt::format("blk.{}.", std::stoi(name.substr(layers.size()))) : "";
    Placement placement{fmt::format("{}{}{}", block, module, name.substr(leaf)), tensor};
    if (in_layer && !tensor.vector) placement.tensor.transposed = true;
    if (a.name == "llama" && Contains("attn_q|attn_k", module)) placement.paired_head = model.head_dim;
    if (a.name.starts_with("gemma")) FoldGemma(model, a, module, placement.tensor);
    if (a.name == "olmo2" && module == "token_embd" && model.logits_via_embedding)
      placements.push_back({"output.weight", tensor});
    placements.push_back(std::move(placement));
  }
  return placements;
}

std::vector<float> FrequencyDivisors(const Config& model) {
  const RotaryOptions rotary = RotaryOf(model);
  if (!rotary.scaling || rotary.scaling->kind != RotaryScaling::Kind::kLlama3) return {};
  const RotaryScaling& s = *rotary.scaling;
  std::vector<float> divisors;
  for (int64_t element = 0; element < rotary.size; element += 2) {
    const double timescale =
        std::pow(rotary.max_timescale, static_cast<double>(element) / static_cast<double>(rotary.size));
    const double turns = static_cast<double>(s.original_length) / (2 * std::numbers::pi * timescale);
    const double slowing = std::clamp((s.fast_turns - turns) / (s.fast_turns - s.slow_turns), 0.0, 1.0);
    divisors.push_back(static_cast<float>(1 / std::lerp(1.0, 1 / s.factor, slowing)));
  }
  return divisors;
}

}  // namespace weft::gguf

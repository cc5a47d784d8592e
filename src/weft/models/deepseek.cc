// DeepSeek V2, V3 and V3.2 (arXiv:2405.04434, arXiv:2412.19437, arXiv:2512.02556), and Kimi K2 (arXiv:2507.20534),
// which has V3's form. Attention is latent, and after a few dense layers each has routed and shared experts.

#include "weft/models/deepseek.h"

#include <charconv>
#include <cmath>

#include "weft/config/words.h"
#include "weft/models/multi_token.h"
#include "weft/models/streams.h"
#include "weft/nn/latent_attention.h"

namespace weft {
namespace {

double Real(int64_t n) { return static_cast<double>(n); }

// YaRN's sharpening of attention, which here is on the whole score. MaxText applies it whatever rope_type is.
double Sharpening(const Config& c) {
  const bool longer =
      InTransformersForm(c) ? c.rope_type == "yarn" : c.max_position_embeddings > c.original_max_position_embeddings;
  return longer ? std::pow(1 + 0.1 * c.mscale * std::log(c.rope_factor), 2) : 1;
}

Parts DeepSeekParts(const Config& c) {
  Parts parts = UsualParts(c);
  parts.attention.scale = Sharpening(c) / std::sqrt(Real(c.qk_nope_head_dim + c.qk_rope_head_dim));
  parts.experts.router.float32 = c.float32_gate_logits || InTransformersForm(c);
  if (c.routed_score_func == "softmax") parts.experts.router.group_best = 1;
  return parts;
}

LatentAttentionOptions AttentionOf(const Config& c, const Parts& p) {
  return {.heads = c.num_query_heads,
          .query_rank = c.q_lora_rank,
          .kv_rank = c.kv_lora_rank,
          .still_size = c.qk_nope_head_dim,
          .rotary_size = c.qk_rope_head_dim,
          .value_size = c.v_head_dim,
          .scale = p.attention.scale,
          .norm = {InTransformersForm(c) ? 1e-6 : p.norm.epsilon},
          .indexer = c.use_indexer ? IndexerOf(c) : IndexerOptions(),
          .score_limit = c.use_qk_clip ? c.qk_clip_threshold : 0};
}

Tensor Layer(const Scope& layer, const Config& c, const Parts& p, const Pass& pass, int64_t number, Tensor x) {
  const HyperConnectionOptions streams = HyperConnectionsOf(c);
  if (HasEngram(c, number)) {
    x = x + Engram(layer / "engram", pass, Norm(layer / "engram_layer_norm", x, p.norm), number, EngramOf(c));
  }
  x = HyperConnect(layer / "mhc_attention", x, streams, [&](const Tensor& h) {
    const Tensor normed = Norm(layer / "pre_self_attention_layer_norm", h, p.norm);
    return LatentAttention(layer / "self_attention", pass, normed, AttentionOf(c, p));
  });
  x = HyperConnect(layer / "mhc_mlp", x, streams, [&](const Tensor& h) {
    const Tensor normed = Norm(layer / "post_self_attention_layer_norm", h, p.norm);
    return HasExperts(c, number)
               ? RoutedAndShared(layer / "DeepSeekMoeBlock_0", pass, normed, p.experts, p.shared_experts)
               : Mlp(layer / "mlp", pass, normed, p.mlp);
  });
  return pass.Dropout(layer, x);
}

// Layers that are alike make one stack. One with an Engram stands alone, and parts the stack that it would be in.
Tensor Layers(const Scope& decoder, const Config& c, const Parts& p, const Pass& whole, const Tensor& input) {
  const Pass pass = whole.Rotating(RotaryOf(c));
  Tensor x = ExpandStreams(input, c.mhc_expansion_rate);
  for (int64_t first = 0, end = 1; first < c.num_decoder_layers; first = end++) {
    std::string name = HasExperts(c, first) ? "moe_layers" : "dense_layers";
    if (HasEngram(c, first)) {
      x = decoder.EndLayer(Layer(decoder / fmt::format("{}_engram_{}", name, first), c, p, pass, first, x));
      continue;
    }
    while (end < c.num_decoder_layers && HasExperts(c, end) == HasExperts(c, first) && !HasEngram(c, end)) ++end;
    if (!c.engram_layers.empty()) name += fmt::format("_{}_{}", first, end - 1);
    x = (decoder / name).Repeat(end - first, pass.remat, x, [&](const Scope& layer, const Tensor& h) {
      return Layer(layer, c, p, pass, first, h);
    });
  }
  return SumStreams(x);
}

Tensor FurtherLayer(const Scope& layer, const Config& c, const Parts& p, const Pass& pass, const Tensor& x) {
  const Tensor streams = ExpandStreams(x, c.mhc_expansion_rate);
  return SumStreams(Layer(layer, c, p, pass.Rotating(RotaryOf(c)), c.num_decoder_layers, streams));
}

// MaxText counts no indexer where a row is so short that it chooses all, and no hyper-connections.
Work DeepSeekWork(const Config& c, int64_t layer) {
  const int64_t heads = c.num_query_heads;
  const int64_t key = c.qk_nope_head_dim + c.qk_rope_head_dim;
  const bool chooses = c.use_indexer && c.max_target_length > c.indexer_topk;
  const double queries =
      c.q_lora_rank > 0 ? Real(c.q_lora_rank) * Real(c.emb_dim + heads * key) : Real(c.emb_dim) * Real(heads * key);
  Work work{queries + Real(c.emb_dim) * Real(c.kv_lora_rank + c.qk_rope_head_dim + heads * c.v_head_dim) +
                Real(c.kv_lora_rank) * Real(heads * (c.qk_nope_head_dim + c.v_head_dim)),
            CountPairs(c, chooses ? c.indexer_topk : 0) * Real(heads * (key + c.v_head_dim))};
  if (chooses) {
    work = work + Work{Real(c.q_lora_rank) * Real(c.indexer_n_heads * c.indexer_head_dim) +
                           Real(c.emb_dim) * Real(c.indexer_head_dim + c.indexer_n_heads),
                       CountPairs(c) * Real(c.indexer_n_heads * (c.indexer_head_dim + 1))};
  }
  return work + FeedForwardWork(c, layer) + EngramWork(c, layer);
}

LayerPlace Place(const Config& c, int64_t layer) {
  if (layer < c.first_num_dense_layers) return {"decoder/dense_layers", layer};
  if (layer < c.num_decoder_layers) return {"decoder/moe_layers", layer - c.first_num_dense_layers};
  return {FurtherPath(layer + 1 - c.num_decoder_layers, "transformer_layer")};
}

// With equal `mscale` and `mscale_all_dim`, as all published models have them, the rotation itself has no gain.
void ReadYarn(HubFields& fields, Config& c) {
  const std::string rope = Contains("null|{}", fields.Get("rope_scaling")) ? "rope_parameters/" : "rope_scaling/";
  if (fields.Get(rope + "rope_type") != R"("yarn")" && fields.Get(rope + "type") != R"("yarn")") return;
  const auto take = [&](const std::string& field) {
    const double value = fields.Get(field) == "null" ? 0 : fields.Number(field);
    if (value < 0) fields.Refuse(field);
    fields.Erase(field);
    return value;
  };
  const double on_rotation = take(rope + "mscale");
  c.mscale = take(rope + "mscale_all_dim");
  if (on_rotation == 0 || c.mscale == 0 || fields.Get(rope + "attention_factor") != "null") return;
  Require(on_rotation == c.mscale, "mscale and mscale_all_dim differ, which Weft does not implement");
  fields.Set(rope + "attention_factor", "1");
}

void Read(HubFields& fields, Config& c) {
  fields.Erase("auto_map");  // The repositories bring code for the model that transformers now has.
  c.head_dim = Config().head_dim;
  c.first_num_dense_layers = std::min(c.first_num_dense_layers, c.num_decoder_layers);
  const std::string method = fields.Get("topk_method");
  if (!Contains(R"("greedy"|"group_limited_greedy"|"noaux_tc")", method)) fields.Refuse("topk_method");
  if (method == R"("greedy")" || c.n_routing_groups == 1) c.n_routing_groups = c.topk_routing_group = -1;
  ExpectEach(fields, "mlp_layer_types", [&](int64_t i) { return HasExperts(c, i) ? "sparse" : "dense"; });
  if (c.use_indexer) ExpectEach(fields, "layer_types", [](int64_t) { return "deepseek_sparse_attention"; });
  ReadYarn(fields, c);
}

void Write(const Config& c, HubFields& fields) {
  const bool groups = c.n_routing_groups > 1;
  if (c.routed_score_func == "softmax") fields.Set("topk_method", groups ? R"("group_limited_greedy")" : R"("greedy")");
  if (!groups) {
    for (const std::string_view field : {"n_group", "topk_group"}) fields.Set(field, "1");
  }
  fields.Set("num_nextn_predict_layers", fmt::to_string(c.mtp_num_layers));
  if (c.rope_type != "yarn") return;
  fields.Set("rope_scaling/mscale", fmt::to_string(c.mscale));
  fields.Set("rope_scaling/mscale_all_dim", fmt::to_string(c.mscale));
}

// The modules of multi-token prediction follow as further layers, each with a copy of the embedding and the head.
bool IsUnused(const Config& c, std::string_view name) {
  constexpr std::string_view kLayers = "model.layers.";
  int64_t layer = 0;
  if (name.starts_with(kLayers)) std::from_chars(name.data() + kLayers.size(), name.data() + name.size(), layer);
  const bool copy = name.ends_with(".embed_tokens.weight") || name.ends_with(".shared_head.head.weight");

  return layer >= c.num_decoder_layers + (copy ? 0 : c.mtp_num_layers);
}

HubFormat V3() {
  HubFormat hub{
      .model_type = "deepseek_v3",
      .architecture = "DeepseekV3ForCausalLM",
      .wrappers = {{"kimi_k2", ""}},
      .fields = UsualFields() + Links{{"q_lora_rank", "q_lora_rank"},
                                      {"kv_lora_rank", "kv_lora_rank"},
                                      {"qk_nope_head_dim", "qk_nope_head_dim"},
                                      {"qk_rope_head_dim", "qk_rope_head_dim"},
                                      {"v_head_dim", "v_head_dim"},
                                      {"first_num_dense_layers", "first_k_dense_replace"},
                                      {"num_experts", "n_routed_experts"},
                                      {"num_experts_per_tok", "num_experts_per_tok"},
                                      {"base_moe_mlp_dim", "moe_intermediate_size"},
                                      {"shared_experts", "n_shared_experts"},
                                      {"routed_scaling_factor", "routed_scaling_factor"},
                                      {"n_routing_groups", "n_group"},
                                      {"topk_routing_group", "topk_group"},
                                      {"norm_topk_prob", "norm_topk_prob"},
                                      {"rope_interleave", "rope_interleave"}},
      .optional = "q_lora_rank|n_routing_groups|topk_routing_group",
      .defaults = R"({"q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64,
          "v_head_dim": 128, "first_k_dense_replace": 3, "n_shared_experts": 1, "routed_scaling_factor": 2.5,
          "n_group": 8, "topk_group": 4, "topk_method": "noaux_tc", "norm_topk_prob": true, "rope_interleave": true,
          "index_n_heads": 64, "index_head_dim": 128, "index_topk": 2048})",
      .fixed = R"({"attention_bias": false, "mlp_bias": false, "moe_layer_freq": 1, "scoring_func": "sigmoid",
          "topk_method": "noaux_tc"})",
      .implied = R"({"attention_type": "mla", "routed_score_func": "sigmoid", "routed_bias": true})",
      .read = Read,
      .write = Write,
      .layer_modules = {{"pre_self_attention_layer_norm", "input_layernorm"},
                        {"post_self_attention_layer_norm", "post_attention_layernorm"},
                        {"self_attention/query", "self_attn.q_proj"},
                        {"self_attention/wq_a", "self_attn.q_a_proj"},
                        {"self_attention/q_norm", "self_attn.q_a_layernorm"},
                        {"self_attention/wq_b", "self_attn.q_b_proj"},
                        {"self_attention/wkv_a", "self_attn.kv_a_proj_with_mqa"},
                        {"self_attention/kv_norm", "self_attn.kv_a_layernorm"},
                        {"self_attention/wkv_b", "self_attn.kv_b_proj"},
                        {"self_attention/out", "self_attn.o_proj"},
                        {"self_attention/indexer/wq_b", "self_attn.indexer.wq_b"},
                        {"self_attention/indexer/wk", "self_attn.indexer.wk"},
                        {"self_attention/indexer/k_norm", "self_attn.indexer.k_norm"},
                        {"self_attention/indexer/weights_proj", "self_attn.indexer.weights_proj"},
                        {"mlp/wi_0", "mlp.gate_proj"},
                        {"mlp/wi_1", "mlp.up_proj"},
                        {"mlp/wo", "mlp.down_proj"},
                        {"DeepSeekMoeBlock_0/MoeBlock_0/gate/bias", "mlp.gate.e_score_correction_bias"},
                        {"DeepSeekMoeBlock_0/MoeBlock_0/gate", "mlp.gate"},
                        {"DeepSeekMoeBlock_0/shared_experts/wi_0", "mlp.shared_experts.gate_proj"},
                        {"DeepSeekMoeBlock_0/shared_experts/wi_1", "mlp.shared_experts.up_proj"},
                        {"DeepSeekMoeBlock_0/shared_experts/wo", "mlp.shared_experts.down_proj"}},
      .experts = {{"DeepSeekMoeBlock_0/MoeBlock_0", "mlp.experts"}},
      .skips = IsUnused};
  std::erase_if(hub.fields, [](const Link& field) { return field.ours == "head_dim"; });
  return hub;
}

HubFormat V2() {
  HubFormat hub = V3();
  hub.model_type = "deepseek_v2";
  hub.architecture = "DeepseekV2ForCausalLM";
  hub.fits = [](const Config& c) { return c.routed_score_func == "softmax"; };
  hub.wrappers = {};
  std::erase_if(hub.fields, [](const Link& field) { return Contains("norm_topk_prob|rope_interleave", field.ours); });
  hub.defaults = R"({"q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64,
      "v_head_dim": 128, "first_k_dense_replace": 0, "n_shared_experts": 2, "routed_scaling_factor": 1,
      "topk_method": "greedy", "max_position_embeddings": 2048})";
  hub.fixed = R"({"attention_bias": false, "mlp_bias": false, "moe_layer_freq": 1, "scoring_func": "softmax",
      "norm_topk_prob": false})";
  hub.implied = R"({"attention_type": "mla", "routed_score_func": "softmax"})";
  hub.heads_divide_width = true;
  return hub;
}

HubFormat V32() {
  HubFormat hub = V3();
  hub.model_type = "deepseek_v32";
  hub.architecture = "DeepseekV32ForCausalLM";
  hub.fits = [](const Config& c) { return c.use_indexer; };
  hub.wrappers = {};
  std::erase_if(hub.fields, [](const Link& field) { return field.ours == "rope_interleave"; });
  hub.fields = hub.fields + Links{{"indexer_n_heads", "index_n_heads"},
                                  {"indexer_head_dim", "index_head_dim"},
                                  {"indexer_topk", "index_topk"}};
  hub.implied =
      R"({"attention_type": "mla", "routed_score_func": "sigmoid", "routed_bias": true, "use_indexer": true})";
  return hub;
}

}  // namespace

IndexerOptions IndexerOf(const Config& c) {
  return {.heads = c.indexer_n_heads,
          .head_size = c.indexer_head_dim,
          .count = c.indexer_topk,
          .interleaved = c.indexer_rope_interleave,
          .loss_weight = c.indexer_loss_scaling_factor,
          .warms_up = !c.indexer_sparse_training};
}

void ExpectEach(HubFields& fields, std::string_view field, const std::function<std::string_view(int64_t)>& item) {
  const Strings items = fields.Items(field);
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    if (items[i] != fmt::format(R"("{}")", item(i))) fields.Refuse(field);
  }
  fields.Erase(field);
}

Family DeepSeekFamily() {
  return {.block = "deepseek",
          .keys = fmt::format(
              "attention_type|q_lora_rank|kv_lora_rank|qk_nope_head_dim|qk_rope_head_dim|v_head_dim|"
              "mscale|use_qk_clip|qk_clip_threshold|mtp_num_layers|mtp_loss_scaling_factor|mtp_eval_target_module|"
              "mtp_norm_main_hidden_state|shared_experts|first_num_dense_layers|indexer_rope_interleave|"
              "{}|{}|{}|{}|{}",
              kIndexerKeys, kExpertsKeys, kRouterKeys, kHyperConnectionKeys, kEngramKeys),
          .parts = DeepSeekParts,
          .layers = Layers,
          .further_layer = FurtherLayer,
          .work = DeepSeekWork,
          .place = Place,
          .hub = V3(),
          .other_hubs = {V32(), V2()}};
}

}  // namespace weft

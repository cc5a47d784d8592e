// DeepSeek V4. Its layers see a window and summaries of the rest, the residual is several streams, and in the first
// layers a table gives each token its experts.

#include <algorithm>
#include <charconv>
#include <numeric>

#include "weft/base/random.h"
#include "weft/config/words.h"
#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/indexing.h"
#include "weft/models/deepseek.h"
#include "weft/models/streams.h"
#include "weft/nn/compressed_attention.h"

namespace weft {
namespace {

constexpr int64_t kIndexedRatio = 4;  // Layers with more tokens to a summary have no indexer.
constexpr int64_t kMostRatio = 1 << 16;

double Real(int64_t n) { return static_cast<double>(n); }

int64_t RatioOf(const Config& c, int64_t layer) {
  Require<UsageError>(std::ssize(c.compress_ratios) >= c.num_decoder_layers,
                      "compress_ratios needs a number for each of the {} layers", c.num_decoder_layers);
  const std::string& text = c.compress_ratios[layer];
  int64_t ratio = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), ratio).ptr;
  Require<UsageError>(
      end == text.data() + text.size() && (ratio == 0 || (ratio >= kIndexedRatio && ratio <= kMostRatio)),
      "compress_ratios has {}, and takes 0 and whole numbers from {} to {}", text, kIndexedRatio, kMostRatio);
  return ratio;
}

Parts V4Parts(const Config& c) {
  Parts parts = UsualParts(c);
  if (c.mlp_activations_limit < 0) return parts;
  parts.experts.hidden = [limit = c.mlp_activations_limit, names = c.mlp_activations](const Tensor& gate,
                                                                                      const Tensor& up) {
    return Gate(names[0], Min(gate, limit), Activate(names[1], Clamp(up, limit)));
  };
  parts.shared_experts.hidden = parts.experts.hidden;
  return parts;
}

CompressedAttentionOptions AttentionOf(const Config& c, const Parts& p, int64_t ratio) {
  RotaryOptions rotary = RotaryOf(c);
  if (ratio > 0) {
    rotary.max_timescale = c.compressed_rope_max_timescale;
  } else {
    rotary.scaling.reset();
  }
  return {.heads = c.num_query_heads,
          .head_size = c.head_dim,
          .query_rank = c.q_lora_rank,
          .groups = c.o_groups,
          .group_rank = c.o_lora_rank,
          .window = c.sliding_window_size,
          .ratio = ratio,
          .rotary = rotary,
          .norm = p.norm,
          .indexer = ratio == kIndexedRatio ? IndexerOf(c) : IndexerOptions()};
}

// For each token, distinct experts at random.
Initializer RandomChoices(const Config& c, int64_t layer) {
  return Initializer::Table([layer, seed = c.init_weights_seed, tokens = c.vocab_size, experts = c.num_experts,
                             active = c.num_experts_per_tok](std::span<const int32_t> /*token_classes*/) {
    const Random random = Random(seed).Fork(fmt::format("tid2eid/{}", layer));
    const Array table(kF32, {tokens, active});
    std::vector<int64_t> order(experts);
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = 0; i < table.count(); ++i) {
      const int64_t choice = i % active;
      std::swap(order[choice], order[choice + random.Below(i, experts - choice)]);
      table.Set(i, Real(order[choice]));
    }
    return table;
  });
}

Tensor FeedForward(const Scope& mlp, const Config& c, const Parts& p, const Pass& pass, int64_t number,
                   const Tensor& x) {
  if (number >= c.first_num_hash_layers) return RoutedAndShared(mlp, pass, x, p.experts, p.shared_experts);
  const Scope routed = mlp / "MoeBlock_0";
  const Tensor table =
      routed.Buffer("tid2eid", {{"", c.vocab_size}, {"", c.num_experts_per_tok}}, RandomChoices(c, number));
  RouterOptions router = p.experts.router;
  router.bias = RouterOptions::Bias::kNone;
  const Tensor y = Experts(routed, x, Route(routed, pass, x, router, Cast(Take(table, pass.tokens), kI32)), p.experts);
  return c.shared_experts > 0 ? y + Mlp(mlp / "shared_experts", pass, x, p.shared_experts) : y;
}

Tensor Layer(const Scope& layer, const Config& c, const Parts& p, const Pass& pass, int64_t number, Tensor x) {
  HyperConnectionOptions streams = HyperConnectionsOf(c);
  streams.learned_norm = !InTransformersForm(c);
  x = HyperConnect(layer / "mhc_attention", x, streams, [&](const Tensor& h) {
    return CompressedAttention(layer / "self_attention", pass, Norm(layer / "pre_self_attention_layer_norm", h, p.norm),
                               AttentionOf(c, p, RatioOf(c, number)));
  });
  x = HyperConnect(layer / "mhc_mlp", x, streams, [&](const Tensor& h) {
    return FeedForward(layer / "mlp", c, p, pass, number, Norm(layer / "post_self_attention_layer_norm", h, p.norm));
  });
  return pass.Dropout(layer, x);
}

// After the layers with tables, how many pairs of layers are like the first pair. They make a stack.
int64_t CountBlocks(const Config& c) {
  const int64_t first = c.first_num_hash_layers;
  int64_t end = std::min(first + 2, c.num_decoder_layers);
  while (end < c.num_decoder_layers && RatioOf(c, end) == RatioOf(c, end - 2)) ++end;
  return std::max<int64_t>(end - first, 0) / 2;
}

LayerPlace Place(const Config& c, int64_t layer) {
  const int64_t after = layer - c.first_num_hash_layers;
  if (after < 0 || after >= 2 * CountBlocks(c)) return {fmt::format("decoder/layers_{}", layer)};
  return {fmt::format("decoder/scanned_blocks/layers_{}", after % 2), after / 2};
}

Tensor Layers(const Scope& decoder, const Config& c, const Parts& p, const Pass& pass, const Tensor& input) {
  const auto apply = [&](const Scope& scope, int64_t name, int64_t number, const Tensor& x) {
    return scope.EndLayer(Layer(scope / fmt::format("layers_{}", name), c, p, pass, number, x));
  };
  const int64_t blocks = CountBlocks(c);
  Tensor x = ExpandStreams(input, c.mhc_expansion_rate);
  for (int64_t i = 0; i < c.num_decoder_layers; ++i) {
    if (i != c.first_num_hash_layers || blocks == 0) {
      x = apply(decoder, i, i, x);
      continue;
    }
    x = (decoder / "scanned_blocks").Repeat(blocks, pass.remat, x, [&](const Scope& block, const Tensor& h) {
      return apply(block, 1, i + 1, apply(block, 0, i, h));
    });
    i += 2 * blocks - 1;
  }
  return BlendStreams(decoder / "hc_head", x, p.norm.epsilon);
}

// MaxText counts all of the indexer as attention, and a whole window's corner even in a shorter row.
Work V4Work(const Config& c, int64_t layer) {
  const double length = Real(c.max_target_length);
  const double width = Real(c.emb_dim);
  const double heads = Real(c.num_query_heads * c.head_dim);
  Work work{(width + heads) * Real(c.q_lora_rank) + width * Real(c.head_dim) + heads * Real(c.o_lora_rank) +
            width * Real(c.o_groups * c.o_lora_rank) + HyperConnectionFlops(HyperConnectionsOf(c), c.emb_dim)};
  double pairs = CountPairs(c, c.sliding_window_size);
  if (const int64_t ratio = RatioOf(c, layer); ratio == kIndexedRatio) {
    const double all = CountPairs(c) / Real(ratio);
    const double indexer = Real(c.indexer_n_heads * c.indexer_head_dim);
    pairs += CountPairs(c, c.indexer_topk * ratio) / Real(ratio);
    work = work +
           Work{4 * width * Real(c.head_dim), all * (indexer + Real(c.indexer_n_heads)) +
                                                  length * (Real(c.q_lora_rank) * indexer +
                                                            width * Real(c.indexer_n_heads + 4 * c.indexer_head_dim))};
  } else if (ratio > 0) {
    pairs += CountPairs(c) / Real(ratio);
    work.weights += 2 * width * Real(c.head_dim);
  }
  return work + Work{0, 2 * pairs * heads} + FeedForwardWork(c, layer);
}

constexpr std::string_view kLight = "compressed_sparse_attention";
constexpr std::string_view kHeavy = "heavily_compressed_attention";

// transformers writes the kinds of layers and the rate of each kind. DeepSeek's files have the ratios themselves.
void ReadRatios(HubFields& fields, Config& c) {
  const auto rate = [&](std::string_view kind, std::string_view older, std::string usual) {
    for (const std::string& field : {fmt::format("compress_rates/{}", kind), std::string(older)}) {
      if (fields.Get(field) != "null") usual = fields.Get(field);
    }
    return usual;
  };
  if (rate(kLight, "compress_rate_csa", "4") != "4") fields.Refuse("compress_rates");
  const std::string heavy = rate(kHeavy, "compress_rate_hca", "128");
  if (Contains("0|4", heavy)) fields.Refuse("compress_rates");
  const std::string_view field = fields.Get("layer_types") == "null" ? "compress_ratios" : "layer_types";
  Strings items = fields.Items(field);
  Require(std::ssize(items) >= c.num_decoder_layers, "layer_types must list each layer");
  items.resize(c.num_decoder_layers);
  for (const std::string& item : items) {
    const auto is = [&](std::string_view ratio, std::string_view kind) {
      return item == ratio || item == fmt::format(R"("{}")", kind);
    };
    if (!is("0", "sliding_attention") && !is("4", kLight) && !is("128", kHeavy)) fields.Refuse(field);
    c.compress_ratios.push_back(is("128", kHeavy) ? heavy : (is("4", kLight) ? "4" : "0"));
  }
  fields.Erase("layer_types");
}

// Leaves the fields as those of a model with one rotation: the plain layers' timescale, and the others' scaling.
void ReadRotation(HubFields& fields, Config& c) {
  if (fields.Get("partial_rotary_factor") != "null") {
    const double share = fields.Number("partial_rotary_factor");
    if (share <= 0 || share > 1) fields.Refuse("partial_rotary_factor");
    c.qk_rope_head_dim = static_cast<int64_t>(Real(c.head_dim) * share);
  }
  const std::string rope = Contains("null|{}", fields.Get("rope_scaling")) ? "rope_parameters" : "rope_scaling";
  if (fields.Get(rope + "/compress") != "null") {
    if (fields.Get(rope + "/main/rope_type") != R"("default")") fields.Refuse(rope + "/main");
    c.Choose("compressed_rope_max_timescale", fields.Get(rope + "/compress/rope_theta"));
    fields.Set("rope_theta", fields.Get(rope + "/main/rope_theta"));
    fields.Set(rope, fields.Get(rope + "/compress"));
  } else if (fields.Get(rope + "/factor") != "null" && fields.Get(rope + "/attention_factor") == "null") {
    fields.Set(rope + "/attention_factor", "1");
  }
  fields.Erase(rope + "/rope_theta");
  fields.Erase(rope + "/partial_rotary_factor");
  fields.Erase("partial_rotary_factor");
}

void Read(HubFields& fields, Config& c) {
  c.attention_type = "compressed";
  if (const Strings kinds = fields.Items("mlp_layer_types"); !kinds.empty()) {
    c.first_num_hash_layers = std::ranges::count(kinds, R"("hash_moe")");
  }
  c.first_num_hash_layers = std::min(c.first_num_hash_layers, c.num_decoder_layers);
  ExpectEach(fields, "mlp_layer_types", [&](int64_t i) { return i < c.first_num_hash_layers ? "hash_moe" : "moe"; });
  ReadRatios(fields, c);
  ReadRotation(fields, c);
}

// transformers takes 128 to mean the heavier kind, whatever its rate.
void Write(const Config& c, HubFields& fields) {
  std::string ratios;
  for (int64_t layer = 0; layer < c.num_decoder_layers; ++layer) {
    const int64_t ratio = RatioOf(c, layer);
    if (ratio > kIndexedRatio) fields.Set("compress_rate_hca", fmt::to_string(ratio));
    ratios += fmt::format("{}{}", layer == 0 ? "" : ",", ratio > kIndexedRatio ? 128 : ratio);
  }
  fields.Set("compress_ratios", "[" + ratios + "]");
}

Links LayerModules() {
  return {{"pre_self_attention_layer_norm", "attn_norm"},
          {"post_self_attention_layer_norm", "ffn_norm"},
          {"self_attention/wq_a", "attn.wq_a"},
          {"self_attention/q_norm", "attn.q_norm"},
          {"self_attention/wq_b", "attn.wq_b"},
          {"self_attention/wkv", "attn.wkv"},
          {"self_attention/kv_norm", "attn.norm"},
          {"self_attention/sinks", "attn.attn_sink"},
          {"self_attention/o_a_proj", "attn.wo_a"},
          {"self_attention/o_b_proj", "attn.wo_b"},
          {"self_attention/hca_compressor/kv_proj", "attn.compressor.wkv"},
          {"self_attention/hca_compressor/gate_proj", "attn.compressor.wgate"},
          {"self_attention/hca_compressor/position_bias", "attn.compressor.ape"},
          {"self_attention/hca_compressor/kv_norm", "attn.compressor.norm"},
          {"self_attention/csa_compressor/kv_proj", "attn.compressor.wkv"},
          {"self_attention/csa_compressor/gate_proj", "attn.compressor.wgate"},
          {"self_attention/csa_compressor/position_bias", "attn.compressor.ape"},
          {"self_attention/csa_compressor/kv_norm", "attn.compressor.norm"},
          {"self_attention/csa_compressor/indexer/kv_proj", "attn.indexer.compressor.wkv"},
          {"self_attention/csa_compressor/indexer/gate_proj", "attn.indexer.compressor.wgate"},
          {"self_attention/csa_compressor/indexer/position_bias", "attn.indexer.compressor.ape"},
          {"self_attention/csa_compressor/indexer/kv_norm", "attn.indexer.compressor.norm"},
          {"self_attention/csa_compressor/indexer/q_proj", "attn.indexer.wq_b"},
          {"self_attention/csa_compressor/indexer/weights_proj", "attn.indexer.weights_proj"},
          {"mlp/MoeBlock_0/tid2eid", "ffn.gate.tid2eid"},
          {"mlp/MoeBlock_0/gate", "ffn.gate"},
          {"mlp/shared_experts/wi_0", "ffn.shared_experts.w1"},
          {"mlp/shared_experts/wi_1", "ffn.shared_experts.w3"},
          {"mlp/shared_experts/wo", "ffn.shared_experts.w2"},
          {"mhc_attention", "hc_attn_"},
          {"mhc_mlp", "hc_ffn_"}};
}

HubFormat Hub() {
  HubFormat hub{
      .model_type = "deepseek_v4",
      .architecture = "DeepseekV4ForCausalLM",
      .fields = UsualFields() + Links{{"q_lora_rank", "q_lora_rank"},
                                      {"qk_rope_head_dim", "qk_rope_head_dim"},
                                      {"o_groups", "o_groups"},
                                      {"o_lora_rank", "o_lora_rank"},
                                      {"sliding_window_size", "sliding_window"},
                                      {"compressed_rope_max_timescale", "compress_rope_theta"},
                                      {"indexer_n_heads", "index_n_heads"},
                                      {"indexer_head_dim", "index_head_dim"},
                                      {"indexer_topk", "index_topk"},
                                      {"mhc_expansion_rate", "hc_mult"},
                                      {"sinkhorn_iterations", "hc_sinkhorn_iters"},
                                      {"first_num_hash_layers", "num_hash_layers"},
                                      {"num_experts", "n_routed_experts"},
                                      {"num_experts_per_tok", "num_experts_per_tok"},
                                      {"base_moe_mlp_dim", "moe_intermediate_size"},
                                      {"mlp_activations_limit", "swiglu_limit"},
                                      {"routed_score_func", "scoring_func"},
                                      {"routed_scaling_factor", "routed_scaling_factor"}},
      .defaults = R"({"num_key_value_heads": 1, "compress_rope_theta": 160000, "hc_mult": 4, "hc_sinkhorn_iters": 20,
          "num_hash_layers": 3, "swiglu_limit": 10, "scoring_func": "sqrtsoftplus", "routed_scaling_factor": 1.5})",
      .fixed = R"({"attention_bias": false, "mlp_bias": false, "hc_eps": 1e-6, "n_shared_experts": 1,
          "norm_topk_prob": true})",
      .implied = R"({"shared_experts": 1, "norm_topk_prob": true, "routed_bias": true, "use_indexer": true})",
      .read = Read,
      .write = Write,
      .layer_modules = LayerModules(),
      .experts = {.module = {"mlp/MoeBlock_0", "ffn.experts"}, .names = {"w1", "w3", "w2"}},
      .name_aliases = {{"lm_head.weight", "head.weight"},
                       {"embed_tokens.", "embed."},
                       {"hc_head.hc_", "hc_head_"},
                       {"attn.norm.", "attn.kv_norm."}},
      .skips = [](const Config& /*config*/, std::string_view name) { return name.starts_with("model.mtp."); }};
  hub.outer_modules.push_back({"decoder/hc_head", "hc_head.hc_"});
  std::erase_if(hub.fields, [](const Link& field) { return field.ours == "base_mlp_dim"; });
  return hub;
}

}  // namespace

Family DeepSeek4Family() {
  return {.block = "deepseek4",
          .keys = fmt::format("attention_type|sliding_window_size|q_lora_rank|qk_rope_head_dim|compress_ratios|"
                              "compressed_rope_max_timescale|o_groups|o_lora_rank|first_num_hash_layers|shared_experts|"
                              "mlp_activations_limit|{}|{}|{}|{}",
                              kIndexerKeys, kExpertsKeys, kRouterKeys, kHyperConnectionKeys),
          .needs_experts = true,
          .parts = V4Parts,
          .layers = Layers,
          .work = V4Work,
          .place = Place,
          .hub = Hub()};
}

}  // namespace weft

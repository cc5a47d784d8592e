// Gemma 4's tower: layers like its text model's over the patches of an image of any proportions, with a learned and a
// rotary place along each side.

#include <cmath>
#include <deque>
#include <limits>

#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/models/encoders/blocks.h"
#include "weft/nn/axes.h"

namespace weft {
namespace {

constexpr NormOptions kNorm{.epsilon = 1e-6};
constexpr NormOptions kPlainNorm{.epsilon = 1e-6, .learned = false};

Tensor Clipped(const Scope& scope, const Config& c, const std::string& what, const Tensor& x) {
  if (!c.use_clipped_linears_for_vit) return x;
  constexpr double kAny = std::numeric_limits<double>::infinity();
  const Tensor least = Cast(scope.Buffer(what + "_min", {{"", 1}}, Initializer::Constant(-kAny)), x.dtype());
  const Tensor most = Cast(scope.Buffer(what + "_max", {{"", 1}}, Initializer::Constant(kAny)), x.dtype());
  return Min(Max(x, least), most);
}

// It pairs the halves of each half of a head. Reordering queries and keys alike makes those the head's own halves.
Tensor InRotaryOrder(const Tensor& x) {
  const Shape quarters{x.size(0), x.size(1), x.size(2), 2, 2, x.size(3) / 4};
  return Reshape(Transpose(Reshape(x, quarters), {0, 1, 2, 4, 3, 5}), x.shape());
}

Tensor Layer(const Scope& layer, const Config& c, const Pass& pass, Tensor x) {
  using Dims = std::vector<Dim>;
  const Dims wide{{axes::kEmbed, c.hidden_size_for_vit}};
  const Dims hidden{{axes::kMlp, c.intermediate_size_for_vit}};
  const Dims heads{{axes::kHeads, c.num_attention_heads_for_vit},
                   {axes::kKv, c.hidden_size_for_vit / c.num_attention_heads_for_vit}};
  const auto norm = [&](std::string_view name, const Tensor& h) { return Norm(layer / name, h, kNorm); };
  const auto project = [&](std::string_view name, const Tensor& h, const Dims& from, const Dims& to, Axes axes) {
    const Initializer initializer = ByInputs(h.count() / h.size(0) / h.size(1));
    const Tensor bounded = Clipped(layer / name, c, "input", h);
    return Clipped(layer / name, c, "output",
                   Dense(layer / name, bounded, from, to, initializer, false, std::move(axes)));
  };

  Tensor h = norm("pre_attention_norm", x);
  const Tensor q = norm("self_attention/query_norm", project("self_attention/query", h, wide, heads, axes::PerHead()));
  const Tensor k = norm("self_attention/key_norm", project("self_attention/key", h, wide, heads, axes::PerHead()));
  const Tensor v = Norm(layer, project("self_attention/value", h, wide, heads, axes::PerHead()), kPlainNorm);
  h = pass.Attend(layer, InRotaryOrder(q), InRotaryOrder(k), v, {});
  x = x + norm("post_attention_norm", project("self_attention/out", h, heads, wide, axes::Residual()));

  h = norm("pre_mlp_norm", x);
  const Tensor gate = project("mlp/wi_0", h, wide, hidden, axes::Hidden());
  h = Gate("gelu", gate, project("mlp/wi_1", h, wide, hidden, axes::Hidden()));
  return x + norm("post_mlp_norm", project("mlp/wo", h, hidden, wide, axes::Residual()));
}

Tensors Trace(const Scope& scope, const Config& c, const Pass& whole, const EncoderInput& input) {
  const Scope tower = scope / "tower";
  const int64_t width = c.hidden_size_for_vit;
  const int64_t side = c.num_position_embeddings_for_vit;
  Require<UsageError>(side >= ImageTokens(c) * c.pooling_kernel_size_for_vit,
                      "an image may be {} patches wide, so num_position_embeddings_for_vit must be at least that",
                      ImageTokens(c) * c.pooling_kernel_size_for_vit);
  const DType dtype = input.values.dtype();
  const Tensor row = Field(input, place::kRow);
  const Tensor column = Field(input, place::kColumn);
  Pass pass = OverPatches(whole, input);
  pass.rotation = AxialRotation(c, column, row);

  const Tensor places =
      Reshape(tower.Weight("places", {{"", 2}, {"", side}, {"", width}}, ByInputs(width)), {2 * side, width});
  Tensor x = Linear(tower / "patches", 2 * (input.values - 0.5), width, /*bias=*/false);
  x = x + Cast(Take(places, column) + Take(places, row + static_cast<double>(side)), dtype);
  x = (tower / "layers")
          .Repeat(c.num_hidden_layers_for_vit, pass.remat, x.WithAxes(axes::Residual()),
                  [&](const Scope& layer, const Tensor& h) { return Layer(layer, c, pass, h); });

  x = Squeeze(Mean(ByToken(Cast(x, kF32), c.pooling_kernel_size_for_vit), 2), 2) / InverseRoot(width);
  if (c.standardize_for_vit) {
    x = x - tower.Buffer("shift", {{"", width}});
    x = x * tower.Buffer("gain", {{"", width}}, Initializer::Constant(1));
  }
  return {Linear(scope / "projector/linear", Norm(scope, Cast(x, dtype), kPlainNorm), c.emb_dim, /*bias=*/false)};
}

void ReadFields(HubFields& fields, Config& c) {
  c.use_bidirectional_image_attention = fields.Get("text_config/use_bidirectional_attention") == R"("vision")";
  const auto require = [&](std::string_view field, int64_t value) {
    if (fields.Number(field) != static_cast<double>(value)) fields.Refuse(field);
  };
  require("vision_config/num_key_value_heads", c.num_attention_heads_for_vit);
  require("vision_config/head_dim", c.hidden_size_for_vit / c.num_attention_heads_for_vit);
  // An image's tokens look up this one in the layers' own tables.
  constexpr std::string_view kPad = "text_config/pad_token_id";
  if (c.hidden_size_per_layer_input > 0 && fields.Get(kPad) != "null") require(kPad, 0);
}

void WriteFields(const Config& c, HubFields& fields) {
  if (c.use_bidirectional_image_attention) fields.Set("text_config/use_bidirectional_attention", R"("vision")");
  fields.Set("text_config/pad_token_id", "0");
  fields.Set("vision_config/num_key_value_heads", std::to_string(c.num_attention_heads_for_vit));
  fields.Set("vision_config/head_dim", std::to_string(c.hidden_size_for_vit / c.num_attention_heads_for_vit));
}

Links LayerModules() {
  static std::deque<std::string> names;  // Links only view them.
  const auto joined = [](std::string_view a, char between, std::string_view b) -> std::string_view {
    return names.emplace_back(fmt::format("{}{}{}", a, between, b));
  };
  Links links{{"pre_attention_norm", "input_layernorm"},
              {"post_attention_norm", "post_attention_layernorm"},
              {"pre_mlp_norm", "pre_feedforward_layernorm"},
              {"post_mlp_norm", "post_feedforward_layernorm"}};
  for (const auto& [ours, theirs] : UsualModules()) {
    links.push_back({ours, ours.ends_with("_norm") ? theirs : joined(theirs, '.', "linear")});
    for (const std::string_view bound : {"input_min", "input_max", "output_min", "output_max"}) {
      links.push_back({joined(ours, '/', bound), joined(theirs, '.', bound)});
    }
  }
  return links;
}

}  // namespace

MediaEncoder Gemma4Tower() {
  return {.block = "gemma4",
          .decoders = "gemma4|gemma4_small",
          .keys =
              "rope_theta_for_vit|num_position_embeddings_for_vit|vision_output_length|pooling_kernel_size_for_vit|"
              "standardize_for_vit|use_clipped_linears_for_vit|use_bidirectional_image_attention",
          .trace = Trace,
          .hub = {.models = {{"gemma4", "Gemma4ForConditionalGeneration"}},
                  .fields = TowerFields({{"patch_size_for_vit", "patch_size"},
                                         {"rope_theta_for_vit", "rope_theta"},
                                         {"num_position_embeddings_for_vit", "position_embedding_size"},
                                         {"pooling_kernel_size_for_vit", "pooling_kernel_size"},
                                         {"standardize_for_vit", "standardize"},
                                         {"use_clipped_linears_for_vit", "use_clipped_linears"}}),
                  .defaults = R"({"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 16,
                      "num_attention_heads": 12, "num_key_value_heads": 12, "head_dim": 64, "patch_size": 16,
                      "rope_theta": 100, "position_embedding_size": 10240, "pooling_kernel_size": 3,
                      "standardize": false, "use_clipped_linears": false})",
                  .fixed = R"({"hidden_activation": "gelu_pytorch_tanh", "rms_norm_eps": 1e-6})",
                  .implied = R"({"num_channels_for_vit": 3})",
                  .tokens = {{"<|image>", "boi_token_id"},
                             {"<image|>", "eoi_token_id"},
                             {"<|image|>", "image_token_id"},
                             {"<|video|>", "video_token_id"},
                             {"<|audio|>", "audio_token_id"}},
                  .read = ReadFields,
                  .write = WriteFields,
                  .modules = {{"tower/patches", "vision_tower.patch_embedder.input_proj"},
                              {"tower/places", "vision_tower.patch_embedder.position_embedding_table"},
                              {"tower/shift", "vision_tower.std_bias"},
                              {"tower/gain", "vision_tower.std_scale"},
                              {"projector/linear", "embed_vision.embedding_projection"}},
                  .layers = "vision_tower.encoder.layers",
                  .layer_modules = LayerModules()}};
}

}  // namespace weft

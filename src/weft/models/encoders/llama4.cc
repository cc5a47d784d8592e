// Llama 4's tower: a Vision Transformer over each tile and its class token, with both learned and rotary places. A
// pixel shuffle then lays the patches of a token side by side.

#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"
#include "weft/models/encoders/blocks.h"

namespace weft {
namespace {

// x with `last`, which broadcasts, after each tile.
Tensor Appended(const Tensor& x, int64_t patches, const Tensor& last) {
  const int64_t tiles = x.size(1) / patches;
  const int64_t width = x.count() / x.size(0) / x.size(1);
  Shape shape = x.shape();
  shape[1] += tiles;
  return Reshape(
      Concat({Reshape(x, {x.size(0), tiles, patches, width}), Broadcast(last, {x.size(0), tiles, 1, width})}, 2),
      shape);
}

// The inverse.
Tensor Patches(const Tensor& x, int64_t patches) {
  const int64_t tiles = x.size(1) / (patches + 1);
  return Reshape(Slice(Reshape(x, {x.size(0), tiles, patches + 1, x.size(2)}), 2, 0, patches),
                 {x.size(0), tiles * patches, x.size(2)});
}

Tensors Trace(const Scope& scope, const Config& c, const Pass& whole, const EncoderInput& input) {
  Require<UsageError>(c.projector_input_dim_for_vit == c.projector_output_dim_for_vit &&
                          c.projector_output_dim_for_vit == c.vision_output_dim_for_vit,
                      "projector_input_dim_for_vit, projector_output_dim_for_vit and vision_output_dim_for_vit must be "
                      "equal");
  const Scope tower = scope / "tower";
  const EncoderLayer layer{c.num_attention_heads_for_vit, c.intermediate_size_for_vit, "gelu_exact", 1e-5};
  const PieceShape shape = PieceShapeOf(c, Sense::kVision);
  const int64_t width = c.hidden_size_for_vit;
  const int64_t patches = shape.unit();
  const auto length = static_cast<double>(patches + 1);
  const DType dtype = input.values.dtype();
  const Tensor row = Field(input, place::kRow);
  const Tensor column = Field(input, place::kColumn);
  const auto with_class = [&](const Tensor& ids, double own) { return Appended(ids, patches, Full({kI32}, own)); };

  const Tensor places = with_class(row * static_cast<double>(shape.side) + column, length - 1);
  Pass pass = Seeing(whole, Iota(places.shape(), 1) / length * length, Full({kI32}, length));
  pass.rotation = AxialRotation(c, with_class(column + 1, 0), with_class(row + 1, 0));
  pass.rotation.interleaved = true;

  Tensor x = Linear(tower / "patches", input.values, width, /*bias=*/false);
  x = Appended(x, patches, Cast(tower.Weight("class_embedding", {{"", width}}, ByInputs(width)), dtype));
  x = Norm(tower / "first_norm", x + Embed(tower / "places", patches + 1, width, places, dtype), layer.norm());
  x = layer.Apply(tower, StacksOf(c, Sense::kVision)[0], pass, x);
  x = Merged(Patches(Norm(tower / "norm", x, layer.norm()), patches), shape.merge);

  const Pass dropping{.dropout_rate = whole.dropout_key ? c.projector_dropout_for_vit : 0,
                      .dropout_key = whole.dropout_key};
  x = Activate("gelu_exact", Linear(tower / "shuffled/wi", x, c.projector_input_dim_for_vit, /*bias=*/false));
  x = dropping.Dropout(tower / "shuffled", x);
  x = Activate("gelu_exact", Linear(tower / "shuffled/wo", x, c.projector_output_dim_for_vit, /*bias=*/false));
  return {Linear(scope / "projector/linear", x, c.emb_dim, /*bias=*/false)};
}

// transformers takes the MLP's width for that of a shuffled token.
void WriteFields(const Config& c, HubFields& /*fields*/) {
  const int64_t merge = PieceShapeOf(c, Sense::kVision).merge;
  Require(c.intermediate_size_for_vit == c.hidden_size_for_vit * merge * merge,
          "transformers' Llama 4 needs intermediate_size_for_vit={}", c.hidden_size_for_vit * merge * merge);
}

}  // namespace

MediaEncoder Llama4Tower() {
  return {.block = "llama4",
          .decoders = "llama4",
          .keys =
              "tile_size_for_vit|rope_theta_for_vit|pixel_shuffle_ratio_for_vit|projector_input_dim_for_vit|"
              "projector_output_dim_for_vit|vision_output_dim_for_vit|projector_dropout_for_vit|image_max_tiles",
          .trace = Trace,
          .hub = {.models = {{"llama4", "Llama4ForConditionalGeneration"}},
                  .fields = TowerFields({{"num_channels_for_vit", "num_channels"},
                                         {"tile_size_for_vit", "image_size"},
                                         {"patch_size_for_vit", "patch_size"},
                                         {"rope_theta_for_vit", "rope_theta"},
                                         {"pixel_shuffle_ratio_for_vit", "pixel_shuffle_ratio"},
                                         {"projector_input_dim_for_vit", "projector_input_dim"},
                                         {"projector_output_dim_for_vit", "projector_output_dim"},
                                         {"vision_output_dim_for_vit", "vision_output_dim"}}),
                  .defaults = R"({"hidden_size": 768, "intermediate_size": 5632, "num_hidden_layers": 34,
                      "num_attention_heads": 16, "num_channels": 3, "image_size": 448, "patch_size": 14,
                      "rope_theta": 1e4, "pixel_shuffle_ratio": 0.5, "projector_input_dim": 4096,
                      "projector_output_dim": 4096, "vision_output_dim": 7680})",
                  .fixed = R"({"vision_feature_select_strategy": "default"})",
                  .tokens = {{"<|image_start|>", "boi_token_index"},
                             {"<|image_end|>", "eoi_token_index"},
                             {"<|patch|>", "image_token_index"}},
                  .write = WriteFields,
                  .modules = {{"tower/patches", "vision_model.patch_embedding.linear"},
                              {"tower/class_embedding", "vision_model.class_embedding"},
                              {"tower/places/embedding", "vision_model.positional_embedding_vlm"},
                              {"tower/first_norm", "vision_model.layernorm_pre"},
                              {"tower/norm", "vision_model.layernorm_post"},
                              {"tower/shuffled/wi", "vision_model.vision_adapter.mlp.fc1"},
                              {"tower/shuffled/wo", "vision_model.vision_adapter.mlp.fc2"},
                              {"projector/linear", "multi_modal_projector.linear_1"}},
                  .layers = "vision_model.model.layers",
                  .layer_modules = EncoderLayerModules({"input_layernorm", "self_attn.q_proj", "self_attn.k_proj",
                                                        "self_attn.v_proj", "self_attn.o_proj",
                                                        "post_attention_layernorm", "mlp.fc1", "mlp.fc2"}),
                  .text_root = "language_model.model.",
                  .root = "",
                  .before_head = "language_model."}};
}

}  // namespace weft

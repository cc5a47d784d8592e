// Gemma 3's tower (arXiv:2503.19786), which is SigLIP's (arXiv:2303.15343): a plain Vision Transformer, whose patches
// are averaged into a fixed number of tokens.

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/models/encoders/blocks.h"

namespace weft {
namespace {

Tensor Places(const Scope& tower, const Config& c, const EncoderInput& input) {
  const int64_t side = PieceShapeOf(c, Sense::kVision).side;
  const int64_t width = c.hidden_size_for_vit;
  const Tensor row = Field(input, place::kRow);
  const Tensor column = Field(input, place::kColumn);
  const DType dtype = input.values.dtype();
  if (c.posemb_type_for_vit == "learn") {
    return Embed(tower / "places", side * side, width, row * static_cast<double>(side) + column, dtype);
  }
  Require<UsageError>(width % 4 == 0 && width > 4,
                      "posemb_type_for_vit=sincos2d needs a hidden_size_for_vit that is a multiple of 4, from 8");
  return Cast(Concat({Waves(column, width / 2, 1e4), Waves(row, width / 2, 1e4)}, 2), dtype);
}

Tensors Trace(const Scope& scope, const Config& c, const Pass& pass, const EncoderInput& input) {
  const Scope tower = scope / "tower";
  const EncoderLayer layer{c.num_attention_heads_for_vit, c.intermediate_size_for_vit, "gelu", 1e-6};
  const Shape patch{c.num_channels_for_vit, c.patch_size_for_vit, c.patch_size_for_vit};

  Tensor x = Convolution(tower / "convolution", input.values, patch, c.hidden_size_for_vit);
  x = x + Places(tower, c, input);
  x = layer.Apply(tower, StacksOf(c, Sense::kVision)[0], OverPatches(pass, input), x);
  x = Norm(tower / "norm", x, layer.norm());

  x = Squeeze(Mean(ByToken(x, PieceShapeOf(c, Sense::kVision).merge), 2), 2);
  x = Norm(scope / "projector/norm", x, {.epsilon = layer.epsilon, .offset = 1});
  return {Linear(scope / "projector/linear", x, c.emb_dim, /*bias=*/false)};
}

void ReadFields(HubFields& fields, Config& c) {
  const std::string tokens = fields.Get("mm_tokens_per_image");
  if (tokens != "null") c.Choose("vision_output_length", tokens);
}

void WriteFields(const Config& c, HubFields& fields) {
  fields.Set("mm_tokens_per_image", std::to_string(ImageTokens(c)));
  fields.Set("vision_config/image_size", std::to_string(ImageSide(c)));
  fields.Set("vision_config/vision_use_head", "false");
}

}  // namespace

MediaEncoder Gemma3Tower() {
  return {.block = "gemma3",
          .decoders = "gemma3",
          .keys = "conv_stride_for_vit|posemb_type_for_vit|vision_output_length|use_bidirectional_image_attention",
          .trace = Trace,
          .hub = {.models = {{"gemma3", "Gemma3ForConditionalGeneration"}},
                  .fields = TowerFields({{"num_channels_for_vit", "num_channels"},
                                         {"image_size_for_vit", "image_size"},
                                         {"conv_stride_for_vit", "patch_size"},
                                         {"patch_size_for_vit", "patch_size"}}),
                  .defaults = R"({"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12,
                      "num_attention_heads": 12, "num_channels": 3, "image_size": 224, "patch_size": 16})",
                  .fixed = R"({"model_type": "siglip_vision_model", "hidden_act": "gelu_pytorch_tanh",
                      "layer_norm_eps": 1e-6})",
                  .implied = R"({"posemb_type_for_vit": "learn", "use_bidirectional_image_attention": true})",
                  .tokens = {{"<start_of_image>", "boi_token_index"},
                             {"<end_of_image>", "eoi_token_index"},
                             {"<image_soft_token>", "image_token_index"}},
                  .read = ReadFields,
                  .write = WriteFields,
                  .modules = {{"tower/convolution", "vision_tower.vision_model.embeddings.patch_embedding"},
                              {"tower/places", "vision_tower.vision_model.embeddings.position_embedding"},
                              {"tower/norm", "vision_tower.vision_model.post_layernorm"},
                              {"projector/norm", "multi_modal_projector.mm_soft_emb_norm"},
                              {"projector/linear/kernel", "multi_modal_projector.mm_input_projection_weight"}},
                  .layers = "vision_tower.vision_model.encoder.layers",
                  .layer_modules =
                      EncoderLayerModules({"layer_norm1", "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
                                           "self_attn.out_proj", "layer_norm2", "mlp.fc1", "mlp.fc2"}),
                  .text_root = "language_model.model.",
                  .root = "",
                  .before_head = "language_model."}};
}

}  // namespace weft

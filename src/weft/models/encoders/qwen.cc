// The tower of Qwen3-VL (arXiv:2511.21631), Qwen 3.5 and Qwen3-Omni: a Vision Transformer over each image, or each
// few frames, at its own resolution. Some of its layers also feed the text model's first ones (arXiv:2406.04334).

#include <cmath>

#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/models/encoders/blocks.h"

namespace weft {
namespace {

// One of the two lines of the grid that a patch lies between, and how near it is.
struct Neighbour {
  Tensor line, weight;
};

std::array<Neighbour, 2> Neighbours(const Tensor& index, const Tensor& count, double side) {
  const Tensor stretched = index * (side - 1);
  const Tensor gaps = Max(count - 1, 1);
  const Tensor before = stretched / gaps;
  const Tensor past = ExpandDims(Cast(stretched - before * gaps, kF32) / Cast(gaps, kF32), 2);
  return {{{before, 1 - past}, {Min(before + 1, side - 1), past}}};
}

// The learned grid, stretched over each image.
Tensor Places(const Scope& scope, const Config& c, const EncoderInput& input) {
  const double side = std::floor(std::sqrt(c.num_position_embeddings_for_vit));
  const Tensor grid = scope.Weight("embedding", {{"", c.num_position_embeddings_for_vit}, {"", c.hidden_size_for_vit}},
                                   ByInputs(c.hidden_size_for_vit));
  Tensor sum;
  for (const Neighbour& row : Neighbours(Field(input, place::kRow), Field(input, place::kRows), side)) {
    for (const Neighbour& column : Neighbours(Field(input, place::kColumn), Field(input, place::kColumns), side)) {
      const Tensor term = Cast(Take(grid, row.line * side + column.line), kF32) * (row.weight * column.weight);
      sum = sum ? sum + term : term;
    }
  }
  return Cast(sum, input.values.dtype());
}

Tensor Project(const Scope& scope, const Config& c, const Tensor& tokens) {
  const Tensor hidden = Activate("gelu_exact", Linear(scope / "wi", tokens, tokens.size(2), /*bias=*/true));
  return Linear(scope / "wo", hidden, c.emb_dim, /*bias=*/true);
}

Tensors Trace(const Scope& scope, const Config& c, const Pass& whole, const EncoderInput& input) {
  Require<UsageError>(c.out_hidden_size_for_vit == c.emb_dim, "out_hidden_size_for_vit must be the model's width, {}",
                      c.emb_dim);
  const Scope tower = scope / "tower";
  const EncoderLayer layer{c.num_attention_heads_for_vit, c.intermediate_size_for_vit, "gelu", 1e-6};
  const int64_t merge = c.spatial_merge_size_for_vit;
  const Shape patch{c.num_channels_for_vit, c.temporal_patch_size_for_vit, c.patch_size_for_vit, c.patch_size_for_vit};
  Pass pass = OverPatches(whole, input);
  pass.rotation = AxialRotation(c, Field(input, place::kRow), Field(input, place::kColumn));

  Tensor x = Convolution(tower / "convolution", input.values, patch, c.hidden_size_for_vit);
  x = x + Places(tower / "places", c, input);
  Tensors outputs(1);
  for (const EncoderStack& stack : StacksOf(c, Sense::kVision)) {
    x = layer.Apply(tower, stack, pass, x);
    if (outputs.size() > c.deepstack_visual_indexes_for_vit.size()) break;
    const Scope deep = tower / fmt::format("deep_{}", outputs.size() - 1);
    outputs.push_back(Project(deep, c, Norm(deep / "norm", Merged(x, merge), layer.norm())));
  }
  outputs[0] = Project(scope / "projector", c, Merged(Norm(scope / "projector/norm", x, layer.norm()), merge));
  return outputs;
}

// Text alone does not need these, so its reader passes over them.
void ReadSections(HubFields& fields, Config& c, std::string_view usual) {
  c.use_mrope = true;
  c.Choose("mrope_section", usual);
  for (const std::string_view rope : {"rope_parameters", "rope_scaling"}) {
    const std::string sections = fields.Get(fmt::format("text_config/{}/mrope_section", rope));
    if (sections != "null") c.Choose("mrope_section", sections);
  }
}

void WriteSections(const Config& c, HubFields& fields) {
  if (fields.Get("text_config/rope_scaling") == "null")
    fields.Set("text_config/rope_scaling/rope_type", R"("default")");
  const Strings& s = c.mrope_section;
  fields.Set("text_config/rope_scaling/mrope_section", fmt::format("[{}, {}, {}]", s[0], s[1], s[2]));
  fields.Set("text_config/rope_scaling/mrope_interleaved", "true");
}

Links TowerModules() {
  return {{"tower/convolution", "visual.patch_embed.proj"}, {"tower/places", "visual.pos_embed"}};
}

}  // namespace

MediaEncoder Qwen3VlTower() {
  return {.block = "qwen3_vl",
          .decoders = "qwen3|qwen3_moe",
          .keys =
              "rope_theta_for_vit|num_position_embeddings_for_vit|spatial_merge_size_for_vit|"
              "temporal_patch_size_for_vit|out_hidden_size_for_vit|deepstack_visual_indexes_for_vit|use_mrope",
          .trace = Trace,
          .hub = {.models = {{"qwen3_vl", "Qwen3VLForConditionalGeneration"},
                             {"qwen3_vl_moe", "Qwen3VLMoeForConditionalGeneration"}},
                  .fields = {{"hidden_size_for_vit", "hidden_size"},
                             {"intermediate_size_for_vit", "intermediate_size"},
                             {"num_hidden_layers_for_vit", "depth"},
                             {"num_attention_heads_for_vit", "num_heads"},
                             {"num_channels_for_vit", "in_channels"},
                             {"patch_size_for_vit", "patch_size"},
                             {"rope_theta_for_vit", "rope_theta"},
                             {"num_position_embeddings_for_vit", "num_position_embeddings"},
                             {"spatial_merge_size_for_vit", "spatial_merge_size"},
                             {"temporal_patch_size_for_vit", "temporal_patch_size"},
                             {"out_hidden_size_for_vit", "out_hidden_size"},
                             {"deepstack_visual_indexes_for_vit", "deepstack_visual_indexes"}},
                  .defaults = R"({"hidden_size": 1152, "intermediate_size": 4304, "depth": 27, "num_heads": 16,
                      "in_channels": 3, "patch_size": 16, "rope_theta": 1e4, "num_position_embeddings": 2304,
                      "spatial_merge_size": 2, "temporal_patch_size": 2, "out_hidden_size": 3584,
                      "deepstack_visual_indexes": [8, 16, 24]})",
                  .fixed = R"({"hidden_act": "gelu_pytorch_tanh"})",
                  .implied = R"({"use_mrope": true})",
                  .tokens = {{"<|vision_start|>", "vision_start_token_id"},
                             {"<|vision_end|>", "vision_end_token_id"},
                             {"<|image_pad|>", "image_token_id"},
                             {"<|video_pad|>", "video_token_id"}},
                  .read = [](HubFields& fields, Config& c) { ReadSections(fields, c, "[24, 20, 20]"); },
                  .write = WriteSections,
                  .modules = TowerModules() + Links{{"projector/norm", "visual.merger.norm"},
                                                    {"projector/wi", "visual.merger.linear_fc1"},
                                                    {"projector/wo", "visual.merger.linear_fc2"}},
                  .layers = "visual.blocks",
                  .layer_modules = EncoderLayerModules({"norm1", "attn.qkv", "attn.qkv", "attn.qkv", "attn.proj",
                                                        "norm2", "mlp.linear_fc1", "mlp.linear_fc2"}),
                  .deep_modules = "visual.deepstack_merger_list",
                  .in_deep_modules = {{"norm", "norm"}, {"wi", "linear_fc1"}, {"wo", "linear_fc2"}}}};
}

MediaEncoder Qwen35Tower() {
  MediaEncoder tower = Qwen3VlTower();
  tower.block = tower.decoders = "qwen3_5";
  tower.keys =
      "rope_theta_for_vit|num_position_embeddings_for_vit|spatial_merge_size_for_vit|temporal_patch_size_for_vit|"
      "out_hidden_size_for_vit|use_mrope";
  tower.hub.models = {{"qwen3_5", "Qwen3_5ForConditionalGeneration"},
                      {"qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration"}};
  tower.hub.fields.pop_back();  // Nothing is stacked deeper.
  tower.hub.read = [](HubFields& fields, Config& c) { ReadSections(fields, c, "[11, 11, 10]"); };
  return tower;
}

MediaEncoder OmniTower() {
  MediaEncoder tower = Qwen3VlTower();
  tower.block = "qwen3_omni";
  tower.decoders = "qwen3_moe";
  EncoderHub& hub = tower.hub;
  hub.models = {{"qwen3_omni_moe", "Qwen3OmniMoeForConditionalGeneration"},
                {"qwen3_omni_moe_thinker", "Qwen3OmniMoeThinkerForConditionalGeneration"}};
  hub.tokens = hub.tokens + Links{{"<|audio_start|>", "audio_start_token_id"},
                                  {"<|audio_end|>", "audio_end_token_id"},
                                  {"<|audio_pad|>", "audio_token_id"}};
  hub.read = [](HubFields& fields, Config& c) {
    ReadSections(fields, c, "[24, 20, 20]");
    const std::string rate = fields.Get("position_id_per_seconds");
    if (rate != "null") c.Choose("position_id_per_seconds", rate);
  };
  hub.write = [](const Config& c, HubFields& fields) {
    WriteSections(c, fields);
    fields.Set("position_id_per_seconds", std::to_string(std::llround(c.position_id_per_seconds)));
    Require(c.use_audio, "transformers' Qwen3-Omni has its audio encoder too. Set use_audio=true");
  };
  hub.modules = TowerModules() + Links{{"projector/norm", "visual.merger.ln_q"},
                                       {"projector/wi", "visual.merger.mlp.0"},
                                       {"projector/wo", "visual.merger.mlp.2"}};
  hub.deep_modules = "visual.merger_list";
  hub.in_deep_modules = {{"norm", "ln_q"}, {"wi", "mlp.0"}, {"wo", "mlp.2"}};
  hub.text_root = "thinker.model.";
  hub.root = hub.before_head = "thinker.";
  return tower;
}

}  // namespace weft

#pragma once

#include <span>

#include "weft/config/media_shapes.h"
#include "weft/models/hub_format.h"
#include "weft/nn/pass.h"

namespace weft {

// How transformers stores an encoder, in the model that holds it beside the text model.
struct EncoderHub {
  Links models;                                // The model_type of each such model, and its class.
  std::string_view section = "vision_config";  // Its part of config.json.
  Links fields;                                // Of that part, by the keys that they set.
  std::string_view defaults = "{}";            // These three are as in HubFormat.
  std::string_view fixed = "{}";
  std::string_view implied = "{}";
  Links tokens;  // The text of a token, and the field beside the section that has its id.

  // For what no link can describe. The fields are those of the object that holds the section.
  void (*read)(HubFields&, Config&) = nullptr;
  void (*write)(const Config&, HubFields&) = nullptr;

  // As in HubFormat, below the encoder's scope and below the root.
  Links modules;
  std::string_view layers;
  Links layer_modules;
  std::string_view deep_modules;  // A list with one for each of deepstack_visual_indexes_for_vit,
  Links in_deep_modules;          // and what each of those holds.

  // What a file has in place of the root: for the text model, and for this encoder. And what it has before the head.
  std::string_view text_root = "model.language_model.", root = "model.", before_head;
};

// A value of vision_encoder_block, or the audio encoder.
struct MediaEncoder {
  std::string_view block;
  std::string_view decoders;  // The values of decoder_block that it goes with, as "a|b".
  std::string_view keys;      // Of the keys that only some towers act on, its own.

  // [batch, slots, width]: the embeddings, and then what is stacked deeper. What can be frozen is below "tower".
  Tensors (*trace)(const Scope& scope, const Config&, const Pass&, const EncoderInput&);

  EncoderHub hub;
};

MediaEncoder Gemma3Tower();
MediaEncoder Gemma4Tower();
MediaEncoder Llama4Tower();
MediaEncoder Qwen3VlTower();
MediaEncoder Qwen35Tower();
MediaEncoder OmniTower();
MediaEncoder OmniAudio();

std::span<const MediaEncoder> Towers();
const MediaEncoder& EncoderOf(const Config& config, Sense sense);

std::string_view ScopeOf(Sense sense);

// Layers that are traced once and stacked. A stack ends where something reads a layer's output.
struct EncoderStack {
  std::string name;  // Below "tower".
  int64_t first = 0, count = 0;
};
std::vector<EncoderStack> StacksOf(const Config& config, Sense sense);

// deepstack_visual_indexes_for_vit
std::vector<int64_t> DeepLayers(const Config& config);

}  // namespace weft

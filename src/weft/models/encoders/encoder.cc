#include "weft/models/encoders/encoder.h"

#include <algorithm>

#include "weft/config/words.h"

namespace weft {

std::span<const MediaEncoder> Towers() {
  static const std::array towers{Gemma3Tower(),  Gemma4Tower(), Llama4Tower(),
                                 Qwen3VlTower(), Qwen35Tower(), OmniTower()};
  return towers;
}

const MediaEncoder& EncoderOf(const Config& c, Sense sense) {
  static const MediaEncoder audio = OmniAudio();
  if (sense == Sense::kAudio) return audio;
  const auto found = std::ranges::find(Towers(), c.vision_encoder_block, &MediaEncoder::block);
  Require<UsageError>(found != Towers().end(),
                      "use_multimodal=true needs a model with a vision tower, and vision_encoder_block is none");
  return *found;
}

std::string_view ScopeOf(Sense sense) { return sense == Sense::kVision ? "vision_encoder" : "audio_encoder"; }

std::vector<EncoderStack> StacksOf(const Config& c, Sense sense) {
  if (sense == Sense::kAudio) return {{"layers", 0, c.encoder_layers_for_audio}};
  std::vector<int64_t> lasts = DeepLayers(c);
  lasts.push_back(c.num_hidden_layers_for_vit - 1);
  std::vector<EncoderStack> stacks;
  int64_t first = 0;
  for (const int64_t last : lasts) {
    if (last < first) continue;
    stacks.push_back({first == 0 ? "layers" : fmt::format("layers_from_{}", first), first, last + 1 - first});
    first = last + 1;
  }
  return stacks;
}

std::vector<int64_t> DeepLayers(const Config& c) {
  std::vector<int64_t> layers = Numbers("deepstack_visual_indexes_for_vit", c.deepstack_visual_indexes_for_vit, 0,
                                        c.num_hidden_layers_for_vit - 1);
  Require<UsageError>(std::ranges::adjacent_find(layers, std::greater_equal()) == layers.end(),
                      "deepstack_visual_indexes_for_vit must rise");
  return layers;
}

}  // namespace weft

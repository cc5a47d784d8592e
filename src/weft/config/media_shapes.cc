#include "weft/config/media_shapes.h"

#include <cmath>

#include "weft/base/error.h"
#include "weft/config/keys.h"

namespace weft {
namespace {

PieceShape ChunkShape(const Config& c) {
  const int64_t frames = 2 * c.n_window_for_audio;
  const int64_t stride = int64_t{1} << c.num_conv_layers_for_audio;
  return {.features = frames * c.num_mel_bins_for_audio, .slots = (frames + stride - 1) / stride};
}

PieceShape PatchShape(const Config& c) {
  const int64_t features = c.num_channels_for_vit * c.patch_size_for_vit * c.patch_size_for_vit;
  if (c.vision_encoder_block == "gemma3") {
    const int64_t side = (ImageSide(c) - c.patch_size_for_vit) / c.conv_stride_for_vit + 1;
    const int64_t tokens = std::llround(std::sqrt(ImageTokens(c)));
    Require<UsageError>(ImageSide(c) >= c.patch_size_for_vit && tokens * tokens == ImageTokens(c) && side % tokens == 0,
                        "vision_output_length is {}, and must be the square of a divisor of the {} patches along "
                        "image_size_for_vit",
                        ImageTokens(c), side);
    return {features, side / tokens, side};
  }
  if (c.vision_encoder_block == "llama4") {
    const int64_t side = c.tile_size_for_vit / c.patch_size_for_vit;
    const int64_t merge = std::llround(1 / c.pixel_shuffle_ratio_for_vit);
    Require<UsageError>(std::abs(c.pixel_shuffle_ratio_for_vit * static_cast<double>(merge) - 1) < 1e-3 && side > 0 &&
                            side % merge == 0,
                        "pixel_shuffle_ratio_for_vit must be 1 over a divisor of the {} patches along "
                        "tile_size_for_vit",
                        side);
    return {features, merge, side};
  }
  if (c.vision_encoder_block == "gemma4") return {features, c.pooling_kernel_size_for_vit};
  return {features * c.temporal_patch_size_for_vit, c.spatial_merge_size_for_vit};
}

}  // namespace

std::vector<std::string_view> EncoderKeys() {
  std::vector<std::string_view> keys = KeysOfGroup("Model: Images");
  for (const auto& more : {ImageSizeKeys(), KeysOfGroup("Model: Audio")})
    keys.insert(keys.end(), more.begin(), more.end());
  return keys;
}

std::vector<std::string_view> ImageSizeKeys() { return KeysOfGroup("Model: How much of an image is seen"); }

Config TextOnly(Config c) {
  for (const std::string_view key : EncoderKeys()) FindKey(key)->Restore(c, FindKey(key)->Default());
  return c;
}

bool Has(const Config& c, Sense sense) { return sense == Sense::kVision ? c.use_multimodal : c.use_audio; }

bool HasEncoders(const Config& c) { return c.use_multimodal || c.use_audio; }

std::vector<Sense> SensesOf(const Config& c) {
  std::vector senses(kSenses.begin(), kSenses.end());
  std::erase_if(senses, [&](Sense sense) { return !Has(c, sense); });
  return senses;
}

PieceShape PieceShapeOf(const Config& c, Sense sense) {
  return sense == Sense::kVision ? PatchShape(c) : ChunkShape(c);
}

int64_t ImageTokens(const Config& c) {
  if (c.vision_output_length > 0) return c.vision_output_length;
  return c.vision_encoder_block == "gemma3" ? 256 : 280;
}

int64_t ImageSide(const Config& c) {
  const Strings& sides = c.image_size_for_vit;
  const int64_t side = sides.empty() || sides.front() != sides.back() ? 0 : Yaml::Scalar(sides[0]).AsInt().value_or(0);
  Require<UsageError>(side > 0 && side <= 8192, "gemma3 needs an image_size_for_vit that is one number, up to 8192");
  return side;
}

bool SeesAhead(const Config& c) {
  return c.use_multimodal && c.use_bidirectional_image_attention && c.vision_encoder_block.starts_with("gemma");
}

int64_t SlotDepth(const Config& c) {
  return 1 + (c.use_multimodal ? std::ssize(c.deepstack_visual_indexes_for_vit) : 0);
}

}  // namespace weft

#include "weft/media/family_tokens.h"

#include <fmt/format.h>

#include "weft/media/sizes.h"

namespace weft {
namespace {

std::string Repeated(std::string_view token, int64_t count) {
  std::string text;
  for (int64_t i = 0; i < count; ++i) text += token;
  return text;
}

std::string SpellTiles(const Medium& medium, const std::string& tile) {
  std::string text;
  for (int64_t i = 1; i < medium.groups; ++i) {
    text += tile + (i % medium.tiles_across == 0 ? "<|tile_y_separator|>" : "<|tile_x_separator|>");
  }
  return text + "<|image|>" + tile;
}

// A token of sound takes one position, and a group of frames comes before the first that is not earlier.
std::string SpellHeardVideo(const Config& c, const Medium& medium, const std::string& group) {
  const FamilyTokens audio = FamilyTokensOf(c, MediumKind::kAudio);
  std::string text(audio.open);
  int64_t heard = 0;
  for (const double seconds : medium.seconds) {
    for (; heard < medium.sound_tokens && static_cast<double>(heard) < seconds * c.position_id_per_seconds; ++heard) {
      text += audio.slot;
    }
    text += group;
  }
  return fmt::format("{}{}{}", text, Repeated(audio.slot, medium.sound_tokens - heard), audio.close);
}

}  // namespace

FamilyTokens FamilyTokensOf(const Config& c, MediumKind kind) {
  if (kind == MediumKind::kAudio) {
    return c.use_audio ? FamilyTokens{"<|audio_start|>", "<|audio_pad|>", "<|audio_end|>", "<|audio_pad|>"}
                       : FamilyTokens{};
  }
  const bool video = kind == MediumKind::kVideo;
  const std::string& family = c.vision_encoder_block;
  if (!c.use_multimodal || family == "none" || (video && !TakesVideo(c))) return {};
  if (family == "gemma3") return {"<start_of_image>", "<image_soft_token>", "<end_of_image>", "<start_of_image>"};
  if (family == "llama4") return {"<|image_start|>", "<|patch|>", "<|image_end|>", "<|image|>"};
  if (family == "gemma4") {
    const std::string_view slot = video ? "<|video|>" : "<|image|>";
    return {"<|image>", slot, "<image|>", slot};
  }
  const std::string_view slot = video ? "<|video_pad|>" : "<|image_pad|>";
  return {"<|vision_start|>", slot, "<|vision_end|>", slot};
}

std::string Spell(const Config& c, const Medium& medium) {
  const FamilyTokens tokens = FamilyTokensOf(c, medium.kind);
  const auto enclosed = [&](std::string_view text) { return fmt::format("{}{}{}", tokens.open, text, tokens.close); };
  if (medium.kind == MediumKind::kAudio) return enclosed(Repeated(tokens.slot, medium.sound_tokens));

  const std::string& family = c.vision_encoder_block;
  const std::string group = Repeated(tokens.slot, medium.rows * medium.columns);
  if (family == "gemma3") return "\n\n" + enclosed(group) + "\n\n";
  if (family == "llama4") return enclosed(SpellTiles(medium, group));
  if (medium.sound_tokens > 0) return enclosed(SpellHeardVideo(c, medium, group));
  if (medium.kind == MediumKind::kImage || family == "qwen3_omni") return enclosed(Repeated(group, medium.groups));

  std::string text;
  for (const double seconds : medium.seconds) {
    const auto whole = static_cast<int64_t>(seconds);
    text += family == "gemma4" ? fmt::format("{}{:02}:{:02} ", text.empty() ? "" : " ", whole / 60, whole % 60)
                               : fmt::format("<{:.1f} seconds>", seconds);
    text += enclosed(group);
  }
  return family == "gemma4" ? text : enclosed(text);
}

}  // namespace weft

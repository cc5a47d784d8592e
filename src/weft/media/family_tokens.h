#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "weft/media/medium.h"

// How each family spells a medium in its tokens.
namespace weft {

constexpr std::array kMediumKinds{MediumKind::kImage, MediumKind::kVideo, MediumKind::kAudio};

struct FamilyTokens {
  std::string_view open, slot, close;
  std::string_view written;  // What its chat template writes for a medium. Qwen's puts `open` and `close` around it.
};

// All empty for a kind that the model does not take.
FamilyTokens FamilyTokensOf(const Config& config, MediumKind kind);

// Hands out the media of each kind in turn, as a text refers to them.
class MediaByKind {
 public:
  explicit MediaByKind(std::span<const Medium> media) : media_(media) {}

  // Null once there are no more.
  const Medium* Next(MediumKind kind) {
    size_t& next = next_[static_cast<size_t>(kind)];
    while (next < media_.size() && media_[next].kind != kind) ++next;
    return next < media_.size() ? &media_[next++] : nullptr;
  }

 private:
  std::span<const Medium> media_;
  std::array<size_t, kMediumKinds.size()> next_{};
};

// The text that stands for the medium.
std::string Spell(const Config& config, const Medium& medium);

}  // namespace weft

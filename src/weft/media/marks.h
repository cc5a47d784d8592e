#pragma once

#include <array>
#include <span>

#include "weft/media/medium.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft {

// What a model needs besides the ids of a text that has media.
struct MarkedMedia {
  const MediaPieces& of(Sense sense) const { return pieces[static_cast<size_t>(sense)]; }

  Array marks;  // float32 [tokens, mark::kCount]. Slots count from 0, with those of audio's padding.
  std::array<MediaPieces, 2> pieces;  // By Sense, joined in the order of the text.
  float shift = 0;  // mark::kTime, kRow and kColumn of each token that follows, such as a generated one.
};

// Marks the tokens that stand for media. Immutable, cheap to copy and thread-safe.
class MediaMarker {
 public:
  // Throws a UsageError if the tokenizer lacks one of the family's tokens.
  MediaMarker(const Config& config, const Tokenizer& tokenizer);

  // `ids` are of all of what ExpandPlaceholders gave for these media: cut them afterwards. Throws an Error if they do
  // not fit the media, as when the text itself spelled out a token that stands for a slot.
  MarkedMedia Mark(std::span<const int32_t> ids, std::span<const Medium> media) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace weft

#pragma once

#include <array>
#include <cstdint>

#include "weft/config/config.h"

// How images, video and sound reach a model: what preprocessing and the encoders agree on.
//
// An encoder reads pieces: float32 values [pieces, features], with int32 places [pieces, place::kCount].
//   Vision: a piece is a patch. The patches of one token follow each other by rows, and so do the tokens of a group. A
//     group is an image, a tile or a patch's span of frames. Features are in the order of transformers' processor.
//   Audio: a piece is a chunk of the spectrogram, as [frames, bands], with zeros after the sound's end. A group is the
//     chunks that attend to each other.
// It gives slots, in the order of the pieces. A token of the text stands for one slot, as its marks say.
namespace weft {

enum class Sense : uint8_t { kVision, kAudio };
constexpr std::array kSenses{Sense::kVision, Sense::kAudio};

namespace place {
enum Field : uint8_t {
  kGroup,    // From 1, and rising. Padding, which is at the end, is 0 in every field.
  kRow,      // Of a patch in its group.
  kColumn,   // The same.
  kRows,     // Of the group's patches. Of a chunk, how many of its slots hold sound.
  kColumns,  // Of the group's patches. Of a chunk, its frames: a whole chunk's, unless the sound is shorter than one.
  kCount
};
}  // namespace place

// Marks are float32 [tokens, mark::kCount]. They are all 0 for text that follows no image.
namespace mark {
enum Field : uint8_t {
  kSense,  // 0 for text, and otherwise the Sense plus 1.
  kSlot,   // Among all of that sense in the sequence, or in the row.
  kAhead,  // How many later tokens of its image it may see. 0 in a model whose tokens see only earlier ones.
  kTime,   // This and the next two are added to the token's position, under use_mrope.
  kRow,
  kColumn,
  kCount
};
}  // namespace mark

struct PieceShape {
  int64_t features = 0;
  int64_t merge = 1;  // Vision: patches along the side of a token.
  int64_t side = 0;   // Vision: patches along the side of every group, if all are alike.
  int64_t slots = 1;  // Audio: those of a chunk.

  // An encoder reads a multiple of so many pieces.
  int64_t unit() const { return side > 0 ? side * side : merge * merge; }
  int64_t SlotsOf(int64_t pieces) const { return pieces * slots / (merge * merge); }
};

// The keys that describe encoders and what they read.
std::vector<std::string_view> EncoderKeys();

// Those of them that say how much of an image or a video is seen, which the weights do not depend on.
std::vector<std::string_view> ImageSizeKeys();

// The same model without its encoders, and with all their keys at their defaults.
Config TextOnly(Config config);

bool Has(const Config& config, Sense sense);
bool HasEncoders(const Config& config);
std::vector<Sense> SensesOf(const Config& config);  // Those that it has.

PieceShape PieceShapeOf(const Config& config, Sense sense);

// vision_output_length, with the family's own number for -1.
int64_t ImageTokens(const Config& config);

// In gemma3, image_size_for_vit.
int64_t ImageSide(const Config& config);

// Whether an image's tokens see later ones, so that they must be computed in one step.
bool SeesAhead(const Config& config);

// The vectors that a slot has: an embedding, and one for each of deepstack_visual_indexes_for_vit.
int64_t SlotDepth(const Config& config);

}  // namespace weft

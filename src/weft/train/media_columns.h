#pragma once

#include "weft/config/media_shapes.h"
#include "weft/data/row_batches.h"
#include "weft/nn/media.h"

// The extras of a batch that has images or sound: the marks, then values and places for each sense that it has room
// for.
namespace weft {

// Whether the run trains on that sense, if its data has any.
bool Takes(const Config& config, Sense sense);
inline bool TakesMedia(const Config& config) { return Takes(config, Sense::kVision) || Takes(config, Sense::kAudio); }

// image_patches_per_row or audio_chunks_per_row, as a multiple of what the encoder reads. 0 for text alone.
int64_t PiecesPerRow(const Config& config, Sense sense);

// Gives each of those keys that is unset the data's number, which may be -1 before it is known, and checks the others.
void MakeRoomFor(Config& config, const ByKind& pieces);

// The config with the room that evaluation's rows have.
Config WithRoomOfEvaluation(Config config);

// Each is the type of what one row has.
Types MediaColumnTypes(const Config& config);
Media MediaOf(const Config& config, const Tensors& extras);

// Decodes and preprocesses a row's attachments into those columns. Empty if there are none.
RowBatches::FillExtras MediaFiller(const Config& config);

// Whether the weight is of a frozen tower, or of an encoder that has nothing to read.
bool IsIdleEncoder(const Config& config, std::string_view weight);

}  // namespace weft

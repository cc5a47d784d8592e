#pragma once

#include "weft/config/media_shapes.h"
#include "weft/nn/pass.h"

namespace weft {

// Traces the encoder and its projector, declaring their weights in `variables`. Of the pass it takes only remat and
// dropout. Returns the slots: [batch, slots, SlotDepth, width] in the model's dtype.
Tensor TraceEncoder(const Config& config, Variables& variables, Sense sense, const EncoderInput& input,
                    const Pass& pass = {});

// The pass with its media's features, which are encoded unless it has paging, and their shifts of position. Without
// paging it declares the encoders' weights, even where the pass has only text.
Pass WithMedia(const Config& config, Variables& variables, Pass pass);

// int32 [batch, length]: whether a token stands for a slot. Empty if the pass has only text.
Tensor IsSlot(const Pass& pass);

// [batch, length, width]: one of the vectors of each token's slot.
Tensor SlotVector(const Pass& pass, int64_t depth);

// x, the output of a repeated layer, with what deep stacking adds to it.
Tensor DeepStacked(const Scope& layer, const Pass& pass, Tensor x);

// The pass, once narrowed, with an image's tokens seeing each other if the model has them do so.
Pass WithinImages(const Pass& pass, const Config& config);

// Whether the weight is of an encoder or its projector.
bool IsOfEncoder(std::string_view weight);

// Whether it is one that freeze_vision_encoder_params or freeze_audio_encoder_params holds still.
bool IsFrozenTower(const Config& config, std::string_view weight);

}  // namespace weft

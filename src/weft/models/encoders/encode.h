#pragma once

#include "weft/config/media_shapes.h"
#include "weft/nn/pass.h"

namespace weft {

// Traces the encoder and its projector, declaring their weights in `variables`. Of the pass it takes only remat and
// dropout. Returns the slots: [batch, slots, SlotDepth, width] in the model's dtype.
Tensor TraceEncoder(const Config& config, Variables& variables, Sense sense, const EncoderInput& input,
                    const Pass& pass = {});

// Whether the weight is of an encoder or its projector.
bool IsOfEncoder(std::string_view weight);

// Whether it is one that freeze_vision_encoder_params or freeze_audio_encoder_params holds still.
bool IsFrozenTower(const Config& config, std::string_view weight);

}  // namespace weft

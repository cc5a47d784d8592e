#pragma once

#include <array>

#include "weft/graph/tensor.h"

namespace weft {

// What an encoder reads, as config/media_shapes.h lays it out, with a batch axis in front.
struct EncoderInput {
  Tensor values, places;
};

// The images, video and sound among a pass's tokens. All is empty for text alone.
struct Media {
  Tensor marks;  // float32 [batch, length, mark::kCount]

  // By Sense. Without paging, the model encodes those that are given.
  std::array<EncoderInput, 2> inputs;

  // [batch, length, SlotDepth, width]: what each token's slot holds. With paging the caller gives it, and leaves it
  // empty in a step that has only text.
  Tensor features;
};

}  // namespace weft

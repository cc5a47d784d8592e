#pragma once

#include "weft/base/thread_pool.h"
#include "weft/graph/ops/tiles.h"

namespace weft {

// From the spelling of lora_weight_qtype.
TileCoding ParseTileCoding(std::string_view name);

// Fills the inputs of WidenTilesOp from finite float32 matrices, each number with the nearest level. A tile's largest
// magnitude is 1 in nf4, and otherwise half a step past the highest integer, as in Qwix.
void CodeTiles(TileCoding coding, const Array& matrices, const Array& words, const Array& scales, ThreadPool& pool);

}  // namespace weft

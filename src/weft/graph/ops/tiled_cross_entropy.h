#pragma once

#include "weft/graph/ops/collective.h"
#include "weft/graph/ops/cross_entropy.h"

namespace weft {

// The op's outputs but the total, for inputs [1, tile, 1] and hidden states [1, tile, width], and a table in their
// dtype. A token of weight 0 keeps its values.
Tensors CrossEntropyOfTile(const CrossEntropyOp& op, const Tensors& inputs, const Group& vocabulary);

// The op's outputs, from a scan that holds the logits of at most `tile_tokens` tokens at a time.
// The members of `vocabulary` each have their part of the table, and each gets its term of the hidden state's gradient.
Tensors CrossEntropyByTiles(const CrossEntropyOp& op, const Tensors& inputs, const Group& vocabulary,
                            int64_t tile_tokens);

}  // namespace weft

#pragma once

#include "weft/nn/pass.h"

namespace weft {

// The pass's keys, with the blocks that each head of q, rotated, takes in its mixture. Blocks count from the start of a
// document, so a choice depends on no other document.
KeyRange ChooseBlocks(const Pass& pass, const Tensor& q, const KeysAndValues& memory);

}  // namespace weft

#pragma once

#include "weft/pretrained/adapter.h"

namespace weft {

// Fills all of `into` but adapters from the stored model's base, rounded as the config's lora_weight_qtype says and
// with `merged` added. It converts one layer at a time, so a coded model is never held in floats.
void LoadBase(const Pretrained& stored, const Config& config, const Adapter& merged, const NamedPieces& into);

}  // namespace weft

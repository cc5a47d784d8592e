#pragma once

#include <optional>

#include "weft/inference/engine.h"
#include "weft/inference/placed_model.h"

namespace weft {

// An engine over weights that are already there, as the model's config describes it.
std::unique_ptr<Engine> MakeEngine(Tokenizer tokenizer, PlacedModel model, std::optional<PlacedModel> draft = {},
                                   std::vector<ServedAdapter> adapters = {});

}  // namespace weft

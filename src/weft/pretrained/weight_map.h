#pragma once

#include <map>
#include <optional>

#include "weft/models/hub_format.h"
#include "weft/nn/weights.h"
#include "weft/pretrained/hub_tensor.h"

namespace weft {

// By transformers' names.
using WeightMap = std::map<std::string, HubTensor>;

inline constexpr std::string_view kHubHead = "lm_head.weight";

// For one model, in our form and in theirs. Throws unless the family's links cover each of our weights exactly.
// Without a form for the experts, it is that of an export.
WeightMap MapWeights(const Config& ours, const Config& theirs, std::optional<HubExperts::Form> form = {});

// The same tensors under the names that a model with encoders has in its files. A map's are those of a text model's
// files, with the encoders below the same root.
WeightMap AsInFiles(const Config& config, const WeightMap& map);

}  // namespace weft

#pragma once

#include <string>
#include <string_view>

namespace weft {

// Where on the hub MaxText looks for the weights of a model_name, as hf://owner/name. Empty if it has no place.
std::string PublishedWeights(std::string_view model_name);

}  // namespace weft

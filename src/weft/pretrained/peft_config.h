#pragma once

#include "weft/config/config.h"

namespace weft {

// What an adapter_config.json says that its tensors do not.
struct PeftConfig {
  // What the product of a module's factors is multiplied by. The module has transformers' name.
  double Scale(const std::string& module) const;
  int64_t Rank(const std::string& module) const;

  std::string base;  // A folder, or owner/name[@revision].
  int64_t rank = 8;
  double alpha = 8;
  bool root_of_rank = false;                                  // rsLoRA divides alpha by it.
  std::vector<std::pair<std::string, double>> ranks, alphas;  // For the modules that a pattern ends.

  // Only written.
  Strings targets;
  bool inputs_first = false;
};

// Throws if it has a field that would change the result and is not implemented.
PeftConfig ReadPeftConfig(std::string_view text);
std::string WritePeftConfig(const PeftConfig& config);

}  // namespace weft

#pragma once

#include "weft/config/config.h"
#include "weft/nn/weights.h"

namespace weft {

// The endings that the weights which LoRA declares add to a kernel's name.
inline constexpr std::string_view kTrainedAdapter = "_lora_";  // Then a or b.
inline constexpr std::string_view kFrozenAdapter = "_frozen_";
inline constexpr std::string_view kWords = "_coded_words";
inline constexpr std::string_view kScales = "_coded_scales";

// A weight that a product reads as a matrix. Its dimensions are any layers and experts, its inputs, and its outputs.
struct Projection {
  std::string module() const;  // As in "decoder/layers/mlp/wo".
  int leading() const { return kernel.parameter.rank() - inputs - outputs; }
  bool is_router() const {
    return kernel.name.ends_with("gate/kernel") || kernel.name.find("/router/") != std::string::npos;
  }
  bool IsCoded(const Config& config) const { return !config.lora_weight_qtype.empty() && !is_router(); }

  // A [leading..., inputs..., rank], which starts at random, and B [leading..., rank, outputs...], which starts at
  // zero. They are float32 whatever the kernel is, since small steps would not move a bfloat16.
  Weights Factors(std::string_view kind, int64_t rank) const;

  // The words and the scales that stand for the kernel under lora_weight_qtype.
  Weights Coded(const Config& config) const;

  // These take the whole stacks, or some of their layers. The first gives the kernel that the two parts stand for.
  Tensor Widened(const Config& config, const Tensor& words, const Tensor& scales, DType dtype) const;
  Tensor Merged(const Tensor& plain, const Tensor& a, const Tensor& b, double scale) const;

  Weight kernel;
  int inputs = 0, outputs = 0;  // Dimensions.
  bool routed = false;
};
using Projections = std::vector<Projection>;

// All of the config's model but its head.
Projections ProjectionsOf(const Config& config);

// The modules that lora_module_path selects. Throws if there are none.
Strings TargetsOf(const Config& config, const Projections& projections);

// The last two parts of a module's path, which its like in other stacks of layers share.
std::string LastParts(const std::string& module);

// What the trained adapter's product is multiplied by.
double AdapterScale(const Config& config);

}  // namespace weft

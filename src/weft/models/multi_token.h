#pragma once

#include "weft/graph/ops/cross_entropy.h"
#include "weft/models/family.h"

// Multi-token prediction (arXiv:2412.19437, 2.2). The module of depth k joins a token's state from the depth before
// with the embedding of the token k places on, and predicts the one after that.
namespace weft {

// Of one part of the module of that depth, which counts from 1.
inline std::string FurtherPath(int64_t depth, std::string_view part) {
  return fmt::format("mtp_block/mtp_layer_{0}/mtp_{0}_{1}", depth, part);
}

// The parts beside its layer, as DeepSeek's files name them.
inline Links FurtherModules() {
  return {{"embedding_norm", "enorm"},
          {"hidden_state_norm", "hnorm"},
          {"projection", "eh_proj"},
          {"final_norm", "shared_head.norm"}};
}

// Declares the modules, and gives the step their loss if the pass has targets. `hidden` is the state of depth 0, and
// `head` is the model's, whose own hidden state is not used.
void PredictFurther(const Scope& root, const Config& config, const Parts& parts, const Pass& pass, Tensor hidden,
                    const std::function<Tensor(const Tensor& tokens)>& embed, Head head);

}  // namespace weft

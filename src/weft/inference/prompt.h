#pragma once

#include "weft/config/config.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft {

// The token, if any, that goes before the ids of a text to continue. An empty text follows the end of another.
inline std::optional<int32_t> StartOfPrompt(const Config& config, const Tokenizer& tokenizer,
                                            std::span<const int32_t> ids) {
  const std::optional<int32_t> bos = config.add_bos ? tokenizer.bos() : std::nullopt;
  if (ids.empty()) return bos ? bos : tokenizer.eos();
  return bos == ids[0] ? std::nullopt : bos;
}

}  // namespace weft

#pragma once

#include "weft/pretrained/pretrained.h"

namespace weft {

// For a format that has no place for encoders. Throws if the config has one in use.
Config RequireTextOnly(const Config& config, std::string_view format);

// Writes the model, as `config` describes it, into a new or empty folder that transformers loads. The weights are in
// weight_dtype if that is set, and otherwise in the smallest dtype that loses nothing.
void Export(Config config, const Pretrained& model, const Path& folder);

// For the exports to every format.
void RequireNewFolder(const Path& folder);
std::optional<Tokenizer> TokenizerToExport(const Config& config, const Pretrained& model);
NamedArrays LoadAsStored(Config config, const Pretrained& model);  // Pruned, and with adapters merged.

}  // namespace weft

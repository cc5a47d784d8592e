#pragma once

#include "weft/pretrained/pretrained.h"

namespace weft {

// Writes the model, its tokenizer and its chat template as a new file that llama.cpp loads. The matrices are in
// serve_weight_dtype and serve_embedding_dtype, or else in weight_dtype, by the rule of Export.
void ExportGguf(Config config, const Pretrained& model, const Path& file);

}  // namespace weft

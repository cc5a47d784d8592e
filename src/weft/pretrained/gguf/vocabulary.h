#pragma once

#include "weft/config/config.h"
#include "weft/pretrained/gguf/file.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft::gguf {

// Adds the tokenizer and its chat templates. llama.cpp has a fixed set of ways to split text, and any other is refused.
void AddVocabulary(const Config& config, const Tokenizer& tokenizer, Fields& fields);

}  // namespace weft::gguf

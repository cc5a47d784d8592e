#pragma once

#include "weft/tokenizer/tokenizer.h"

namespace weft {

// Numbers the tokens so that those agree which differ only in case, accents, compatible forms and spaces, as Engram's
// authors do. The first element is for padding: the tokenizer's pad_token, or else its EOS. Then comes one for each id.
std::vector<int32_t> TokenClasses(const Tokenizer& tokenizer);

}  // namespace weft

#pragma once

#include <cstdint>

#include "weft/data/corpus.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft {

inline constexpr int64_t kSampleBytes = 64 << 20;

// A byte-level BPE tokenizer of `vocab_size` tokens, or fewer if the text is too short for so many. Of a corpus larger
// than `sample_bytes`, it sees that much, spread evenly. The same text always gives the same tokenizer.
Tokenizer TrainTokenizer(const Corpus& corpus, int64_t vocab_size, int64_t sample_bytes = kSampleBytes);

}  // namespace weft

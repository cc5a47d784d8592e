#include "weft/data/train_tokenizer.h"

#include <algorithm>

#include "weft/base/text.h"
#include "weft/tokenizer/trainer.h"

namespace weft {
namespace {

constexpr size_t kSliceBytes = 4096;

// The start of `text`, up to a space if one is near.
std::string_view FirstSlice(std::string_view text) {
  if (text.size() <= 2 * kSliceBytes) return text;
  size_t end = text.substr(0, 2 * kSliceBytes).find(' ', kSliceBytes);
  if (end == std::string_view::npos) end = kSliceBytes;
  while (IsUtf8Continuation(text[end])) --end;
  return text.substr(0, end);
}

}  // namespace

Tokenizer TrainTokenizer(const Corpus& corpus, int64_t vocab_size, int64_t sample_bytes) {
  TokenizerTrainer trainer(vocab_size);
  const double share = std::min(1.0, static_cast<double>(sample_bytes) / static_cast<double>(corpus.bytes()));
  double credit = 0;
  corpus.Read("Counting words", [&](const Passage& passage) {
    for (std::string_view text = RequireText(passage); !text.empty();) {
      const std::string_view slice = FirstSlice(text);
      text.remove_prefix(slice.size());
      if (credit >= 0) {
        trainer.Add(slice);
        credit -= static_cast<double>(slice.size());
      }
      credit += share * static_cast<double>(slice.size());
    }
  });
  return trainer.Train();
}

}  // namespace weft

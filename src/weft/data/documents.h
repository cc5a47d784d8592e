#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "weft/data/cache_entry.h"
#include "weft/data/corpus.h"
#include "weft/data/encode_corpus.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft {

// What is put around a document that does not have it yet.
struct Marks {
  std::optional<int32_t> bos, eos;
};

struct TokenizeOptions {
  const Tokenizer* tokenizer = nullptr;  // Without one, text is an error.
  Marks text_marks, id_marks;
  int64_t vocab_size = 0;  // The model's. Unless it is 0, a token past it is an error.
  Path cache;
  int64_t commit_bytes = 32 << 20;  // For each core: the most text whose tokens a kill can lose.

  // For a corpus of whole records. The recipe spells out all that their ids follow from.
  EncodeRecord encode_record;
  std::string record_recipe;

  int threads = AvailableCores();
};

struct DocumentNotes {
  // How far the work has come: whole files, and documents of the next.
  int64_t files = 0, documents_of_file = 0;
  LeftOut left_out;  // Of those whole files.

  int64_t vocab_size = 0;    // The least that holds every token.
  uint64_t fingerprint = 0;  // Of the documents' tokens, in order. Paths, dates and line ends play no part.

  int64_t examples = 0;                 // 1 if the documents are marked ids, and 2 if they are pairs of those.
  int64_t malformed = 0, unscored = 0;  // Records that gave no example.
};

// The corpus as an entry whose records are its documents, as int32_t, and which has DocumentNotes. Every fault in the
// data is found here.
std::shared_ptr<CacheEntry> TokenizeDocuments(const Corpus& corpus, const TokenizeOptions& options);

// The corpus's first text, but for those that the caller passes over. Nothing if that is ids.
std::optional<std::string> FirstText(const Corpus& corpus,
                                     const std::function<bool(std::string_view)>& passes_over = nullptr);

}  // namespace weft

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "weft/data/document_parts.h"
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
  bool attaches = false;  // Those records may have attachments.

  int threads = AvailableCores();
};

// The corpus as an entry of documents, which has DocumentNotes. Every fault in the data is found here.
std::shared_ptr<CacheEntry> TokenizeDocuments(const Corpus& corpus, const TokenizeOptions& options);

// The corpus's first text, but for those that the caller passes over. Nothing if that is ids.
std::optional<std::string> FirstText(const Corpus& corpus,
                                     const std::function<bool(std::string_view)>& passes_over = nullptr);

// Whether one of the whole records that the corpus starts with passes the test. Only a UsageError gets out.
bool AnyOfFirstRecords(Corpus corpus, const std::function<bool(std::string_view)>& test);

}  // namespace weft

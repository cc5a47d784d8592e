#pragma once

#include <memory>
#include <optional>

#include "weft/chat/example.h"
#include "weft/data/documents.h"
#include "weft/data/row_batches.h"
#include "weft/train/data_sources.h"

namespace weft {

// Where tokens are kept.
Path DataCacheFolder(const Config& config);

// How much text a tokenizer is trained on.
int64_t SampleBytes(const Config& config);

// The data to train or evaluate on, on its way from files to batches. Only the first process finds and reads the files,
// so until Batches the others' is empty.
class Dataset {
 public:
  // It follows later changes to `config`, and must not outlive it.
  Dataset(const Config& config, DataUse use);

  // The length that the data fixes its rows at, or 0.
  int64_t FixedLength() const;

  // Whether it is conversations, prompts with completions or pairs, and not documents.
  bool HasExamples() const;

  // After Read: the row that holds the longest of those, and the token that ends a turn if they are conversations.
  int64_t LongestExample() const;
  std::optional<int32_t> end_of_turn() const { return end_of_turn_; }

  // After Read: how many images and sounds those have.
  ByKind CountAttachments() const;

  // Whether the data has text to tokenize, and not only ids.
  bool NeedsTokenizer() const;
  Tokenizer TrainTokenizer() const;

  // Reads all of it, unless its tokens were kept, and returns the least vocab_size that holds them. Unless `vocab_size`
  // is 0, a token past it is an error. `tokenizer` must outlive this.
  int64_t Read(const std::optional<Tokenizer>& tokenizer, int64_t vocab_size);

  // Every process calls it, after Read.
  std::shared_ptr<RowBatches> Batches(int64_t epochs);

 private:
  struct Part : DataSource {
    std::shared_ptr<CacheEntry> documents;
    Shards::Survey survey;
    std::optional<Example> first;  // If the corpus has examples, and its first record is sound.

    bool HasExamples() const { return corpus && corpus->options().whole; }
  };

  bool StartsWithMedia(const Part& part) const;
  void Recognize(Part& part) const;
  void PrepareExamples(const Tokenizer& tokenizer);
  void CheckExamplesFit(const Part& part, const RowFacts& facts) const;
  bool AllowsText() const;
  void CheckKeysSuit() const;
  std::shared_ptr<Rows> ShareDocuments(Part& part) const;
  std::shared_ptr<Rows> ShareShards(const Part& part) const;

  const Config& config_;
  DataUse use_;
  bool training_;
  std::optional<int32_t> end_of_turn_;
  TokenizeOptions options_;
  std::vector<Part> parts_;
};

}  // namespace weft

#pragma once

#include "weft/data/rows.h"
#include "weft/data/shards.h"

namespace weft {

struct ShardOptions {
  int64_t length = 0;
  int64_t document_start = -1;  // Each such token starts a segment; with -1 a row is one segment.

  // As OLMo cuts them: a row lies within one file, whose remainder is dropped, and its last token predicts nothing.
  bool instances = false;
  bool mask_repeats = false;  // Nothing is scored in a row that IsRepetitive.
};

// A stream of tokens cut into rows, wherever its documents end. Every token but the first is a target once an epoch.
class ShardRows final : public Rows {
 public:
  ShardRows(Shards shards, const Shards::Survey& survey, ShardOptions options);

  void Read(int64_t number, Row row) const override;
  bool remote() const override;

 private:
  Shards shards_;
  ShardOptions options_;
  std::vector<int64_t> instances_;  // Up to the end of each file.
};

// OLMo's test for junk: some run of 1 to 13 tokens comes 32 times on end.
bool IsRepetitive(std::span<const int32_t> ids);

}  // namespace weft

#pragma once

#include "weft/graph/ops/attention.h"
#include "weft/graph/ops/page_coding.h"

namespace weft {

// Attention of a row of tokens, each over the keys of its own sequence, which lie in pages. Its outputs are those of
// AttentionOp. It has no gradient.
struct PagedAttentionOp final : Op {
  enum Input : uint8_t {
    kQueries,      // [1, tokens, heads, size]
    kFirst,        // int32 [1, tokens]: a KeyRange, of positions in the sequence.
    kEnd,          // The same.
    kSequences,    // int32 [1, tokens]: each token's row of the table.
    kTable,        // int32 [sequences, columns]: a sequence's pages in order. Those that no token sees may be anything.
    kLayer,        // An int32 scalar.
    kKeys,         // [pages, layers, kv heads, size or words, tokens in a page], so that a vector holds many keys.
    kValues,       // [pages, layers, kv heads, tokens in a page, size or words]
    kKeyScales,    // With a coding: [pages, layers, kv heads, 1, tokens in a page]
    kValueScales,  // The same.
  };

  PagedAttentionOp(AttentionOptions options, PageCoding coding, bool keys_are_values = false)
      : options(options), coding(coding), keys_are_values(keys_are_values) {}
  std::string_view Name() const override { return "paged_attention"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Define(const Tensors& inputs) const override;

  // The inputs and options of a float32 AttentionOp in which each token is a row of the batch, and meets the keys of
  // `count` of its pages, from column `start` [tokens, 1] of the table on.
  Tensors Gather(const Tensors& inputs, const Tensor& start, int64_t count) const;
  AttentionOptions GatheredOptions() const;

  AttentionOptions options;
  PageCoding coding;
  bool keys_are_values;  // Then the inputs for values are those for keys again.
};

// From the same inputs, whose values it ignores, each query's product with the key at each position of its sequence:
// float32 [1, tokens, heads, columns * tokens in a page], with zeros outside its range.
struct PagedScoresOp final : Op {
  explicit PagedScoresOp(PageCoding coding) : coding(coding) {}
  std::string_view Name() const override { return "paged_scores"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Define(const Tensors& inputs) const override;

  // Those of `count` pages from column `start` on, an int32 scalar. `multiply` does what AllScores does.
  Tensor Part(const Tensors& inputs, const Tensor& start, int64_t count, decltype(&AllScores) multiply) const;

  PageCoding coding;
};

}  // namespace weft

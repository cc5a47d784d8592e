#pragma once

#include "weft/graph/ops/attention.h"
#include "weft/nn/rotary.h"
#include "weft/nn/scope.h"

namespace weft {

class Paging;

// All that differs between training and decoding, so that a model is written once for both.
struct Pass {
  // Rows that hold documents side by side. A token sees the earlier ones of its own run of equal `segments`.
  static Pass OverPackedRows(const Tensor& positions, const Tensor& segments, Remat remat = {});

  // One row of tokens from any number of sequences, whose earlier keys and values lie in pages.
  static Pass OverPages(Paging& paging);

  // The pass as one kind of layer sees it. Call these outside Repeat, so that all layers share what they compute.
  Pass Sliding(int64_t window) const;        // The token itself is one of the window.
  Pass Sliding(const Tensor& window) const;  // The same with an int32 scalar.
  Pass Cut(const Tensor& length) const;      // As if the rows were cut into rows of this length, another such scalar.
  Pass Chunked(int64_t size) const;          // Chunks count from the start of a document.
  Pass Rotating(const RotaryOptions& options) const;

  // Attention over the keys that each token sees, with q and k rotated. With a cache, k and v join it first.
  Tensor Attend(const Scope& scope, Tensor q, Tensor k, const Tensor& v, AttentionOptions options) const;

  // For each token the one before it, or -1 at the start of a document.
  Tensor PreviousTokens(const Scope& scope) const;

  // Drops features of x [batch, length, features], with one mask along a row. A scope has one mask.
  Tensor Dropout(const Scope& scope, const Tensor& x) const;

  Tensor positions;  // int32 [batch, length]
  Tensor tokens;     // The same. The model sets them for its layers.
  KeyRange keys;
  bool causal = false;  // With `window`, what AttentionOptions may promise about the keys.
  int64_t window = 0;
  int64_t chunk = 0;  // The size that Chunked was given.
  Remat remat;
  Paging* paging = nullptr;
  int64_t longest = 0;  // With paging, the most tokens in a sequence.
  Rotation rotation;
  double dropout_rate = 0;
  Tensor dropout_key;  // int32 [batch, 1, 1], which differs from row to row and from step to step.
};

}  // namespace weft

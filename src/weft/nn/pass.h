#pragma once

#include "weft/graph/ops/attention.h"
#include "weft/nn/media.h"
#include "weft/nn/rotary.h"
#include "weft/nn/scope.h"

namespace weft {

class Paging;

// A layer's keys and values as attention finds them: the two themselves, or with a cache what tells of their pages.
struct KeysAndValues {
  Tensors parts;
};

// Mixture of block attention (arXiv:2502.13189): a head sees its own block, and the others whose mean key it likes
// best.
struct BlockMixture {
  int64_t size = 0;   // Of a block; 0 for no mixture.
  int64_t count = 0;  // Of those that it sees, with its own.
};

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
  Pass Ahead(const Tensor& more) const;      // Each token also sees so many later ones. Narrow the pass first.
  Pass Rotating(const RotaryOptions& options) const;
  Pass Mixing(BlockMixture blocks) const;

  // For one layer, whose queries see only the blocks that they have chosen, as in KeyRange.
  Pass Choosing(const Tensor& chosen, int64_t block) const;

  // Rotates k, and with a cache adds both to it. v may be empty, for keys that are only scored.
  KeysAndValues Remember(const Scope& scope, const Tensor& k, const Tensor& v) const;

  // Attention of q, rotated, over the keys that each token sees. `sinks`, if any, are [heads].
  Tensor Attend(const Tensor& q, const KeysAndValues& memory, AttentionOptions options, const Tensor& sinks = {}) const;
  Tensor Attend(const Scope& scope, const Tensor& q, const Tensor& k, const Tensor& v, AttentionOptions options) const {
    return Attend(q, Remember(scope, k, v), options);
  }

  // The products of q, rotated, with the keys as `keys` numbers them: float32 [batch, length, heads, keys]. Those
  // outside a token's range mean nothing.
  Tensor Scores(const Tensor& q, const KeysAndValues& memory) const;

  Tensor Rotated(const Tensor& x) const { return rotation.cos ? Rope(x, rotation) : x; }

  // For each token the one before it, or -1 at the start of a document.
  Tensor PreviousTokens(const Scope& scope) const;

  // Drops features of x [batch, length, features], with one mask along a row. A scope has one mask.
  Tensor Dropout(const Scope& scope, const Tensor& x) const;

  Tensor positions;        // int32 [batch, length]
  Tensor tokens;           // The same. The model sets them for its layers.
  Tensor targets, scored;  // The same, in training and evaluation: the next tokens, and whether they carry loss.
  Tensor real;             // The same: 0 for padding. Empty with paging.
  bool evaluates = false;  // It has targets and no gradient.
  KeyRange keys;
  bool causal = false;  // With `window`, what AttentionOptions may promise about the keys.
  int64_t window = 0;
  int64_t chunk = 0;  // The size that Chunked was given.
  BlockMixture mixture;
  Remat remat;
  Paging* paging = nullptr;
  int64_t longest = 0;  // With paging, the most tokens in a sequence.
  Media media;
  Tensor shifts;  // If any, float32 [batch, length, axes]: what each axis of the rotation adds to the positions.
  Rotation rotation;
  double dropout_rate = 0;
  Tensor dropout_key;  // int32 [batch, 1, 1], which differs from row to row and from step to step.
};

}  // namespace weft

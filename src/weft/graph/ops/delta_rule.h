#pragma once

#include "weft/graph/op.h"

// The gated delta rule (arXiv:2412.06464). Each value head has a state S [key size, value size], and each token does
//
//   S *= exp(decay);  u = rate * (v - k S);  S += k' u;  output = q S
//
// q and k are [batch, length, key heads, key size], and v is [batch, length, value heads, value size], where neighbours
// share a key head. decay and rate are [batch, length, value heads]. The output is like v.
namespace weft {

// A decay after which nothing of the state is left.
inline constexpr double kForget = -1e4;

// Inputs: q, k, v, decay, rate. Each row starts from zeros. It works on chunks of tokens, as products of matrices.
struct DeltaRuleOp final : Op {
  static constexpr int kInputs = 5;
  static constexpr int kDifferentiable = 5;
  static constexpr int64_t kChunk = 64;
  std::string_view Name() const override { return "delta_rule"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Define(const Tensors& inputs) const override;
  Tensors Vjp(const Backward& b) const override;
};

// What a page has for one head: the k, u and decay of each of its tokens and, once it is full, the state after them.
// A token's state follows from the page before and its own page's earlier tokens. Nothing is updated, so tokens can be
// taken back, and sequences that start alike can share pages.
struct DeltaPage {
  int64_t tokens, key_size, value_size;

  int64_t keys() const { return key_size * value_size; }  // Where each part starts. The state is first.
  int64_t updates() const { return keys() + tokens * key_size; }
  int64_t decays() const { return updates() + tokens * value_size; }
  int64_t size() const { return decays() + tokens; }
};

// The same for one row of float32 tokens from any sequences, a token at a time and in order. Two more inputs:
//   places  int32 [tokens, 4]: the page before the token's or -1, its own page or -1 to skip it, the layer, its offset
//   pool    [pages, layers, value heads, DeltaPage::size()]
// The second output is the next pool.
struct PagedDeltaRuleOp final : Op {
  explicit PagedDeltaRuleOp(DeltaPage page) : page(page) {}
  std::string_view Name() const override { return "paged_delta_rule"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Define(const Tensors& inputs) const override;
  DeltaPage page;
};

}  // namespace weft

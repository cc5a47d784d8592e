#pragma once

#include "weft/nn/pass.h"

// What a token takes from the earlier ones of its document other than by attention. In decoding, those lie in pages.
// Each of these needs a pass that has not been narrowed.
namespace weft {

// x [batch, length, features] as it was 1, 2, ... `count` times `stride` tokens earlier, and zeros before the start.
Tensors Earlier(const Scope& scope, const Pass& pass, const Tensor& x, int64_t count, int64_t stride = 1);

// In decoding, x as it was 0, 1, ... `count` - 1 tokens earlier: [1, tokens, count, features]. Before the start, it may
// be anything.
Tensor Recent(const Scope& scope, Paging& paging, const Tensor& x, int64_t count);

// Each feature by itself, under a kernel [taps, 1, features] whose last tap is on the token itself.
Tensor CausalConvolution(const Scope& scope, const Pass& pass, const Tensor& x, const Tensor& kernel,
                         int64_t stride = 1);

// The gated delta rule on float32 inputs, as graph/ops/delta_rule.h lists them. Each document starts from zeros.
Tensor DeltaRule(const Scope& scope, const Pass& pass, Tensors inputs);

}  // namespace weft

// The output projection and the loss, a block of tokens at a time. Each block's logits become their own gradient in
// place, and are spent on the gradients of the hidden states and the table before the next block is made. Only
// tokens that have a weight are gathered into blocks.

#include "weft/graph/ops/cross_entropy.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "weft/runtime/cpu/kernels/kernels.h"
#include "weft/runtime/cpu/kernels/matmul.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/runtime/cpu/kernels/cross_entropy.cc"
#include <hwy/foreach_target.h>

#include "weft/runtime/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// Every block reads the whole table twice and updates its gradient, so blocks must not be too short.
int64_t MostRows(int64_t vocabulary) {
  constexpr int64_t kMostLogits = 32 << 20;
  return std::clamp<int64_t>(kMostLogits / vocabulary, 128, 512);
}

struct TokenLoss {
  float cross_entropy, z;
};

// `products` is one token's row. `logits` and `exps` are scratch of that length in whole vectors.
TokenLoss ScoreToken(const CrossEntropyOp& op, Elements products, int64_t count, int64_t target, float weight,
                     float* logits, float* exps) {
  const float cap = op.options.soft_cap;
  const float scale = op.options.scale;
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  V largest = Splat(kLowest);
  ForVectors(count, [&](int64_t i, int64_t n) HWY_ATTR {
    V logit = Read(products + i, n) * Splat(scale);
    if (cap != 0) logit = Splat(cap) * HyperbolicTangent(logit * Splat(1 / cap));
    Write(logit, logits + i);
    largest = hn::Max(largest, FirstLanes(logit, n, kLowest));
  });
  const float top = hn::ReduceMax(kFloat, largest);
  V sums = hn::Zero(kFloat);
  ForVectors(count, [&](int64_t i, int64_t n) HWY_ATTR {
    const V exp = FirstLanes(BoundedExp(Read(logits + i) - Splat(top)), n);
    Write(exp, exps + i);
    sums += exp;
  });
  const float sum = SumLanes(sums);
  const float log_sum = top + std::log(sum);
  const bool known = target >= 0 && target < count;
  const TokenLoss loss{log_sum - (known ? logits[target] : 0), op.z_loss * log_sum * log_sum};
  if (!op.with_gradients) return loss;

  const float share = (1 + 2 * op.z_loss * log_sum) / sum;
  if (known) exps[target] -= 1 / share;
  ForVectors(count, [&](int64_t i, int64_t n) HWY_ATTR {
    V gradient = Read(exps + i) * Splat(share * weight * scale);
    if (cap != 0) {
      const V tanh = Read(logits + i) * Splat(1 / cap);
      gradient *= hn::NegMulAdd(tanh, tanh, Splat(1));
    }
    Write(gradient, products + i, n);
  });
  return loss;
}

}  // namespace

Kernel CrossEntropyKernel(const Node& node, int threads) {
  const CrossEntropyOp& op = *node.As<CrossEntropyOp>();
  const bool tied = op.options.tied;
  const DType dtype = node.inputs[0].dtype();
  const DType table_dtype = node.inputs[1].dtype();
  const int64_t tokens = node.inputs[2].count();
  const int64_t width = node.inputs[0].size(2);
  const int64_t vocabulary = node.inputs[1].size(tied ? 0 : 1);
  const int64_t most = std::min(tokens, MostRows(vocabulary));
  const int64_t stride = (CeilDiv(vocabulary, 32) | 1) * 32;  // Odd, so that a column does not fall in one cache set.
  const int64_t row_bytes = width * SizeOf(dtype);
  const int64_t scratch_at = MatmulWorkspace(threads);
  const int64_t logits_at = scratch_at + 2 * threads * stride * 4;
  const int64_t places_at = logits_at + most * stride * SizeOf(dtype);
  const int64_t block_at = places_at + CeilDiv(tokens, 16) * 64;

  const auto run = [=, &op](const Launch& l) HWY_ATTR {
    const Matrix table{{l.in[1], table_dtype}, tied ? width : vocabulary, tied};
    const Matrix logits{{l.workspace + logits_at, dtype}, stride};
    const Matrix block{{l.workspace + block_at, dtype}, width};  // Hidden states, and then their gradients.
    const auto transposed = [](Matrix m) { return Matrix{m.elements, m.stride, !m.transposed}; };
    float* cross_entropy = Floats(l.out[1]);
    float* z = Floats(l.out[2]);
    const float* weights = Floats(l.in[3]);
    const bool with_table = op.with_gradients && !op.frozen_table;

    int32_t* places = Ints(l.workspace + places_at);
    int64_t count = 0;
    for (int32_t token = 0; token < tokens; ++token) {
      cross_entropy[token] = z[token] = 0;
      if (weights[token] != 0) {
        places[count++] = token;
      } else if (op.with_gradients) {
        std::memset(l.out[3] + token * row_bytes, 0, row_bytes);
      }
    }
    if (with_table && count == 0) std::fill_n(Floats(l.out[4]), width * vocabulary, 0);

    for (int64_t first = 0, rows = 0; first < count; first += rows) {
      rows = CeilDiv(count - first, CeilDiv(count - first, most));
      const auto row = [&](int64_t i) { return l.workspace + block_at + i * row_bytes; };
      for (int64_t i = 0; i < rows; ++i) std::memcpy(row(i), l.in[0] + places[first + i] * row_bytes, row_bytes);
      Multiply({rows, vocabulary, width, block, table, logits, {}, dtype, dtype}, l.workspace, l.pool);
      l.pool.ForRanges(rows, RowsPerTask(vocabulary), [&](int64_t begin, int64_t end, int thread) HWY_ATTR {
        float* const scratch = Floats(l.workspace + scratch_at) + 2 * thread * stride;
        for (int64_t i = begin; i < end; ++i) {
          const int32_t token = places[first + i];
          const TokenLoss loss = ScoreToken(op, logits.elements + i * stride, vocabulary, Ints(l.in[2])[token],
                                            weights[token], scratch, scratch + stride);
          cross_entropy[token] = loss.cross_entropy;
          z[token] = loss.z;
        }
      });
      if (with_table) {
        const Matrix d_table{{l.out[4], kF32}, table.stride};
        const Matrix so_far = first == 0 ? Matrix() : d_table;
        Multiply(tied ? Product{vocabulary, width, rows, transposed(logits), block, d_table, so_far, dtype}
                      : Product{width, vocabulary, rows, transposed(block), logits, d_table, so_far, dtype},
                 l.workspace, l.pool);
      }
      if (!op.with_gradients) continue;
      Multiply({rows, width, vocabulary, logits, transposed(table), block, {}, dtype, dtype}, l.workspace, l.pool);
      for (int64_t i = 0; i < rows; ++i) std::memcpy(l.out[3] + places[first + i] * row_bytes, row(i), row_bytes);
    }
    double total = 0;
    for (int64_t token = 0; token < tokens; ++token) total += weights[token] * (cross_entropy[token] + z[token]);
    *Floats(l.out[0]) = static_cast<float>(total);
  };
  return {run, block_at + most * row_bytes, {}, op.FlopsPerEntry() * static_cast<double>(tokens * width * vocabulary)};
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
WEFT_DISPATCH_KERNEL(CrossEntropyKernel)
}  // namespace weft::cpu
#endif

// A token reads its sequence's state once and does not write it, so its bits do not depend on the rest of the step.

#include <algorithm>
#include <cmath>

#include "weft/graph/ops/delta_rule.h"
#include "weft/runtime/cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/runtime/cpu/kernels/paged_delta_rule.cc"
#include <hwy/foreach_target.h>

#include "weft/runtime/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

float Dot(float* a, float* b, int64_t count) {
  V sum = hn::Zero(kFloat);
  ForVectors(count, [&](int64_t i, int64_t n) HWY_ATTR { sum = hn::MulAdd(Read(a + i, n), Read(b + i, n), sum); });
  return SumLanes(sum);
}

// `to` = gain * `from` + weights * matrix, for a matrix [rows, width].
void AddRows(float* to, float gain, float* from, const float* weights, float* matrix, int64_t rows, int64_t width) {
  constexpr int64_t kVectors = 8;
  int64_t column = 0;
  for (; column + kVectors * kLanes <= width; column += kVectors * kLanes) {
    V sums[kVectors];
    for (int64_t i = 0; i < kVectors; ++i) sums[i] = Splat(gain) * Read(from + column + i * kLanes);
    for (int64_t row = 0; row < rows; ++row) {
      HWY_UNROLL(8)
      for (int64_t i = 0; i < kVectors; ++i) {
        sums[i] = hn::MulAdd(Splat(weights[row]), Read(matrix + row * width + column + i * kLanes), sums[i]);
      }
    }
    for (int64_t i = 0; i < kVectors; ++i) Write(sums[i], to + column + i * kLanes);
  }
  ForVectors(width - column, [&](int64_t i, int64_t n) HWY_ATTR {
    V sum = Splat(gain) * Read(from + column + i, n);
    for (int64_t row = 0; row < rows; ++row) {
      sum = hn::MulAdd(Splat(weights[row]), Read(matrix + row * width + column + i, n), sum);
    }
    Write(sum, to + column + i, n);
  });
}

// One head of one token.
struct Token {
  float *q, *k, *v;
  float decay, rate;
  float* state;  // Null for zeros.
  float* page;
  int64_t offset;
  float* output;
};

void Step(const DeltaPage& p, const Token& t, float* scratch) {
  float* const remains = scratch;
  float* const weights = remains + p.tokens;
  float* const keys = t.page + p.keys();
  float* const updates = t.page + p.updates();
  float* const decays = t.page + p.decays();
  float* const u = updates + t.offset * p.value_size;

  std::copy_n(t.k, p.key_size, keys + t.offset * p.key_size);
  decays[t.offset] = t.decay;
  float span = 0;
  for (int64_t j = t.offset; j >= 0; span += decays[j--]) remains[j] = std::exp(span);
  const float of_state = std::exp(span);

  // x times the state, with the updates of the page's first `count` tokens.
  const auto recall = [&](float* x, int64_t count, float* to) HWY_ATTR {
    std::fill_n(to, p.value_size, 0);
    if (t.state != nullptr) AddRows(to, 0, to, x, t.state, p.key_size, p.value_size);
    for (int64_t j = 0; j < count; ++j) weights[j] = remains[j] * Dot(x, keys + j * p.key_size, p.key_size);
    AddRows(to, of_state, to, weights, updates, count, p.value_size);
  };
  recall(t.k, t.offset, u);
  for (int64_t i = 0; i < p.value_size; ++i) u[i] = t.rate * (t.v[i] - u[i]);
  recall(t.q, t.offset + 1, t.output);

  if (t.offset + 1 < p.tokens) return;
  if (t.state == nullptr) std::fill_n(t.page, p.keys(), 0);
  for (int64_t row = 0; row < p.key_size; ++row) {
    for (int64_t j = 0; j < p.tokens; ++j) weights[j] = remains[j] * keys[j * p.key_size + row];
    float* const before = (t.state != nullptr ? t.state : t.page) + row * p.value_size;
    AddRows(t.page + row * p.value_size, of_state, before, weights, updates, p.tokens, p.value_size);
  }
}

}  // namespace

// A task is a head, as a token may need a page that an earlier one of another sequence fills.
Kernel PagedDeltaRuleKernel(const Node& node, int threads) {
  const DeltaPage p = node.As<PagedDeltaRuleOp>()->page;
  const Type& pool = node.types[1];
  const int64_t tokens = node.inputs[0].size(1);
  const int64_t heads = pool.shape[2];
  const int64_t group = heads / node.inputs[0].size(2);
  const int64_t scratch = RoundUp(2 * p.tokens, 16);
  const auto run = [=, &pool](const Launch& l) HWY_ATTR {
    Copy(l.out[1], l.in[6], pool.bytes(), l.pool);
    l.pool.For(heads, [&](int64_t head, int thread) HWY_ATTR {
      for (int64_t token = 0; token < tokens; ++token) {
        const int32_t* place = Ints(l.in[5]) + 4 * token;
        const int64_t at = token * heads + head;
        const auto page = [&](int64_t number) {
          return number < 0 ? nullptr
                            : Floats(l.out[1]) + ((number * pool.shape[1] + place[2]) * heads + head) * p.size();
        };
        float* const output = Floats(l.out[0]) + at * p.value_size;
        if (place[1] < 0) {
          std::fill_n(output, p.value_size, 0);
          continue;
        }
        Step(p,
             {Floats(l.in[0]) + at / group * p.key_size, Floats(l.in[1]) + at / group * p.key_size,
              Floats(l.in[2]) + at * p.value_size, Floats(l.in[3])[at], Floats(l.in[4])[at], page(place[0]),
              page(place[1]), place[3], output},
             Floats(l.workspace) + thread * scratch);
      }
    });
  };
  return {run, threads * scratch * 4, {{1, 6}}};
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
WEFT_DISPATCH_KERNEL(PagedDeltaRuleKernel)
}  // namespace weft::cpu
#endif

#include "weft/inference/kernels/logits.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/inference/kernels/logits.cc"
#include <hwy/foreach_target.h>

#include "weft/runtime/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlock = 1024;

HWY_INLINE V Load(const float* from, int64_t count) {
  return count >= kLanes ? hn::LoadU(kFloat, from) : hn::LoadN(kFloat, from, count);
}

}  // namespace

int64_t FindLargest(std::span<const float> logits) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  float largest = kLowest;
  int64_t best_block = 0;
  auto finite = hn::FirstN(kFloat, kLanes);
  for (int64_t block = 0; block < std::ssize(logits); block += kBlock) {
    V top = Splat(kLowest);
    ForVectors(std::min(kBlock, std::ssize(logits) - block), [&](int64_t i, int64_t n) HWY_ATTR {
      const V x = FirstLanes(Load(logits.data() + block + i, n), n, kLowest);
      top = hn::Max(top, x);
      finite = hn::And(finite, hn::IsFinite(x));
    });
    if (const float own = hn::ReduceMax(kFloat, top); own > largest) {
      largest = own;
      best_block = block;
    }
  }
  if (!hn::AllTrue(kFloat, finite)) return -1;
  return std::find(logits.begin() + best_block, logits.end(), largest) - logits.begin();
}

double SumExponentials(std::span<const float> logits, float top, float factor, float* terms) {
  double total = 0;
  for (int64_t block = 0; block < std::ssize(logits); block += kBlock) {
    V sum = hn::Zero(kFloat);
    ForVectors(std::min(kBlock, std::ssize(logits) - block), [&](int64_t i, int64_t n) HWY_ATTR {
      const V term = FirstLanes(BoundedExp((Load(logits.data() + block + i, n) - Splat(top)) * Splat(factor)), n);
      if (terms != nullptr) Write(term, terms + block + i, n);
      sum += term;
    });
    total += SumLanes(sum);
  }
  return total;
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
HWY_EXPORT(FindLargest);
HWY_EXPORT(SumExponentials);

int64_t FindLargest(std::span<const float> logits) { return HWY_DYNAMIC_DISPATCH(FindLargest)(logits); }

double SumExponentials(std::span<const float> logits, float top, float factor, float* terms) {
  return HWY_DYNAMIC_DISPATCH(SumExponentials)(logits, top, factor, terms);
}
}  // namespace weft::cpu
#endif

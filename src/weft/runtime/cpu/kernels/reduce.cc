// Sums are in double precision, in an order that depends on the shape and the instruction set alone.

#include "weft/graph/ops/reduce.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "weft/runtime/cpu/fused_ops.h"
#include "weft/runtime/cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/runtime/cpu/kernels/reduce.cc"
#include <hwy/foreach_target.h>

#include "weft/runtime/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kColumns = 1024;  // Reduced side by side, at most. Narrow strips would wait for memory.
constexpr hn::Repartition<double, FloatTag> kDouble;

// Each of these reduces a vector's lanes apart, and then, if asked, together.
struct Total {
  static constexpr float kNothing = 0;
  HWY_INLINE Total() : lower(hn::Zero(kDouble)), upper(lower) {}
  HWY_INLINE void Add(V x) {
    lower += hn::PromoteLowerTo(kDouble, x);
    upper += hn::PromoteUpperTo(kDouble, x);
  }
  HWY_INLINE V Lanes() const {
    constexpr hn::Half<FloatTag> kHalfWidth;
    return hn::Combine(kFloat, hn::DemoteTo(kHalfWidth, upper), hn::DemoteTo(kHalfWidth, lower));
  }
  HWY_INLINE float All() const { return static_cast<float>(hn::ReduceSum(kDouble, lower + upper)); }
  hn::Vec<decltype(kDouble)> lower, upper;
};

struct Largest {
  static constexpr float kNothing = -std::numeric_limits<float>::infinity();
  HWY_INLINE Largest() : top(Splat(kNothing)), nans(hn::Zero(kFloat)) {}
  HWY_INLINE void Add(V x) {
    top = hn::Max(top, x);
    nans = hn::Or(nans, hn::VecFromMask(kFloat, hn::IsNaN(x)));
  }
  HWY_INLINE V Lanes() const { return hn::IfThenElse(hn::IsNaN(nans), hn::NaN(kFloat), top); }
  HWY_INLINE float All() const {
    return hn::AllFalse(kFloat, hn::IsNaN(nans)) ? hn::ReduceMax(kFloat, top) : std::numeric_limits<float>::quiet_NaN();
  }
  V top, nans;
};

// As integers the bits of magnitudes keep their order, with NaN above all.
struct LargestMagnitude {
  static constexpr float kNothing = 0;
  HWY_INLINE LargestMagnitude() : top(hn::Zero(kInt)) {}
  HWY_INLINE void Add(V x) { top = hn::Max(top, hn::BitCast(kInt, hn::Abs(x))); }
  HWY_INLINE V Lanes() const { return hn::BitCast(kFloat, top); }
  HWY_INLINE float All() const { return std::bit_cast<float>(hn::ReduceMax(kInt, top)); }
  hn::Vec<decltype(kInt)> top;
};

// `width` columns of `length` rows, which are `stride` apart.
struct Strip {
  Elements from, to;
  int64_t length, stride, width;
};

template <class Result>
HWY_INLINE void ReduceAs(DType dtype, Strip s) {
  s.from.dtype = dtype;
  if (s.stride == 1) {
    Result result;
    ForVectors(s.length, [&](int64_t i, int64_t n)
                             HWY_ATTR { result.Add(FirstLanes(Read(s.from + i, n), n, Result::kNothing)); });
    return s.to.Set(0, result.All());
  }
  Result results[kColumns / kLanes];
  for (int64_t i = 0; i < s.length; ++i) {
    ForVectors(s.width,
               [&](int64_t j, int64_t n) HWY_ATTR { results[j / kLanes].Add(Read(s.from + (i * s.stride + j), n)); });
  }
  ForVectors(s.width, [&](int64_t j, int64_t n) HWY_ATTR { Write(results[j / kLanes].Lanes(), s.to + j, n); });
}

// With the dtype a constant, the loops have no branches.
template <class Result>
HWY_FLATTEN void ReduceFloats(const Strip& s) {
  if (s.from.dtype == kF32) return ReduceAs<Result>(kF32, s);
  if (s.from.dtype == kBF16) return ReduceAs<Result>(kBF16, s);
  ReduceAs<Result>(kF16, s);
}

void SumRunning(bool backwards, const Strip& s) {
  double sums[kColumns];
  std::fill_n(sums, s.width, 0);
  for (int64_t i = 0; i < s.length; ++i) {
    const int64_t row = (backwards ? s.length - 1 - i : i) * s.stride;
    for (int64_t j = 0; j < s.width; ++j) s.to.Set(row + j, static_cast<float>(sums[j] += s.from.Get(row + j)));
  }
}

void ReduceIntegers(Reduction reduction, const Strip& s) {
  const bool sums = reduction == Reduction::kSum || reduction == Reduction::kRunningSum;
  for (int64_t j = 0; j < s.width; ++j) {
    int64_t result = sums ? 0 : INT32_MIN;
    for (int64_t i = 0; i < s.length; ++i) {
      const int64_t x = Ints(s.from.data)[i * s.stride + j];
      result = sums ? result + x : std::max(result, x);
      Ints(s.to.data)[(IsRunning(reduction) ? i * s.stride : 0) + j] = static_cast<int32_t>(result);
    }
  }
}

}  // namespace

Kernel ReduceKernel(const Node& node, int threads) {
  const auto* largest = node.As<LargestOp>();
  const ReduceOp& op = largest != nullptr ? largest->max : *node.As<ReduceOp>();
  const auto max = largest != nullptr ? ReduceFloats<LargestMagnitude> : ReduceFloats<Largest>;
  const Type& type = node.inputs[0].type();
  const int64_t outer = Count(std::span(type.shape).first(op.axis));
  const int64_t length = type.shape[op.axis];
  const int64_t kept = node.types[0].shape[op.axis];
  const int64_t inner = type.count() / outer / length;
  const int64_t parts = std::max(CeilDiv(inner, kColumns), CeilDiv(threads, outer));
  const int64_t width = RoundUp(CeilDiv(inner, parts), kLanes);
  const int64_t strips = CeilDiv(inner, width);
  return {[=, &op, &type](const Launch& l) HWY_ATTR {
    const int64_t grain = RowsPerTask(length * std::min(inner, width));
    l.pool.ForRanges(outer * strips, grain, [&](int64_t begin, int64_t end, int) HWY_ATTR {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % strips * width;
        const Strip strip{Elements(l.in[0], type.dtype) + (task / strips * length * inner + column),
                          Elements(l.out[0], type.dtype) + (task / strips * kept * inner + column), length, inner,
                          std::min(width, inner - column)};
        if (type.dtype == kI32) {
          ReduceIntegers(op.reduction, strip);
        } else if (IsRunning(op.reduction)) {
          SumRunning(op.reduction == Reduction::kRemainingSum, strip);
        } else {
          (op.reduction == Reduction::kSum ? ReduceFloats<Total> : max)(strip);
        }
      }
    });
  }};
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
WEFT_DISPATCH_KERNEL(ReduceKernel)
}  // namespace weft::cpu
#endif

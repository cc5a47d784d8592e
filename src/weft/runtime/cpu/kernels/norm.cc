#include "weft/graph/ops/norm.h"

#include <algorithm>
#include <cmath>

#include "weft/graph/autodiff.h"
#include "weft/runtime/cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/runtime/cpu/kernels/norm.cc"
#include <hwy/foreach_target.h>

#include "weft/runtime/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// One row, which reads as (x - mean) / deviation.
class NormalRow {
 public:
  NormalRow(const NormOp& op, Elements x, int64_t width) : x_(x), mean_(Splat(0)), inverse_(Splat(1)) {
    V sum = hn::Zero(kFloat);
    if (op.centered) {
      ForVectors(width, [&](int64_t i, int64_t n) HWY_ATTR { sum += Read(x + i, n); });
      mean_ = Splat(SumLanes(std::exchange(sum, Splat(0))) / static_cast<float>(width));
    }
    ForVectors(width, [&](int64_t i, int64_t n) HWY_ATTR { sum = hn::MulAdd(At(i, n), At(i, n), sum); });
    inverse_ = Splat(1 / std::sqrt(SumLanes(sum) / static_cast<float>(width) + op.epsilon));
  }

  HWY_INLINE V At(int64_t i, int64_t n) const { return FirstLanes((Read(x_ + i, n) - mean_) * inverse_, n); }
  V inverse_deviation() const { return inverse_; }

 private:
  Elements x_;
  V mean_, inverse_;
};

}  // namespace

Kernel NormKernel(const Node& node, int /*threads*/) {
  const DType dtype = node.types[0].dtype;
  const int64_t width = node.inputs[0].size(-1);
  const int64_t rows = node.inputs[0].count() / width;
  const auto run = [=, &op = *node.As<NormOp>()](const Launch& l) HWY_ATTR {
    l.pool.ForRanges(rows, RowsPerTask(width), [&](int64_t begin, int64_t end, int) HWY_ATTR {
      const Elements scale(l.in[1], dtype);
      for (int64_t row = begin; row < end; ++row) {
        const NormalRow x(op, Elements(l.in[0], dtype) + row * width, width);
        const Elements y = Elements(l.out[0], dtype) + row * width;
        ForVectors(width, [&](int64_t i, int64_t n)
                              HWY_ATTR { Write(RoundTo(dtype, x.At(i, n)) * Read(scale + i, n), y + i, n); });
      }
    });
  };
  return {run, 0, {{0, 0}}};
}

// With u the normal row and g = dy * scale: dx = (g - u * mean(g * u) - mean(g), if centered) / deviation.
Kernel NormGradientKernel(const Node& node, int /*threads*/) {
  const DType dtype = node.types[0].dtype;
  const int64_t width = node.inputs[0].size(-1);
  const int64_t rows = node.inputs[0].count() / width;
  const int64_t grain = std::max(RowsPerTask(width), CeilDiv(rows, 256));
  const int64_t tasks = CeilDiv(rows, grain);
  const int64_t padded = RoundUp(width, kLanes);
  const auto run = [=, &op = node.As<GradientOp<NormOp>>()->forward](const Launch& l) HWY_ATTR {
    l.pool.ForRanges(rows, grain, [&](int64_t begin, int64_t end, int) HWY_ATTR {
      const Elements scale(l.in[1], dtype);
      float* d_scale = Floats(l.workspace) + begin / grain * padded;
      std::fill_n(d_scale, padded, 0.0F);
      for (int64_t row = begin; row < end; ++row) {
        const NormalRow x(op, Elements(l.in[0], dtype) + row * width, width);
        const Elements dy = Elements(l.in[2], dtype) + row * width;
        const Elements dx = Elements(l.out[0], dtype) + row * width;
        V along = hn::Zero(kFloat);
        V offset = hn::Zero(kFloat);
        ForVectors(width, [&](int64_t i, int64_t n) HWY_ATTR {
          const V g = Read(dy + i, n) * Read(scale + i, n);
          along = hn::MulAdd(g, x.At(i, n), along);
          offset += g;
          Write(hn::MulAdd(Read(dy + i, n), x.At(i, n), Read(d_scale + i)), d_scale + i);
        });
        along = Splat(SumLanes(along) / static_cast<float>(width));
        offset = Splat(op.centered ? SumLanes(offset) / static_cast<float>(width) : 0);
        ForVectors(width, [&](int64_t i, int64_t n) HWY_ATTR {
          const V g = hn::MulSub(Read(dy + i, n), Read(scale + i, n), offset);
          Write(hn::NegMulAdd(x.At(i, n), along, g) * x.inverse_deviation(), dx + i, n);
        });
      }
    });
    l.pool.ForRanges(width, RoundUp(RowsPerTask(tasks), kLanes), [&](int64_t begin, int64_t end, int) HWY_ATTR {
      ForVectors(end - begin, [&](int64_t i, int64_t n) HWY_ATTR {
        V sum = hn::Zero(kFloat);
        for (int64_t task = 0; task < tasks; ++task) sum += Read(Floats(l.workspace) + task * padded + begin + i);
        Write(sum, Elements(l.out[1], dtype) + (begin + i), n);
      });
    });
  };
  return {run, tasks * padded * 4, {{0, 2}}};
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
WEFT_DISPATCH_KERNEL(NormKernel)
WEFT_DISPATCH_KERNEL(NormGradientKernel)
}  // namespace weft::cpu
#endif

#include "weft/graph/ops/ranking.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "weft/runtime/cpu/kernels/elements.h"
#include "weft/runtime/cpu/kernels/kernels.h"

namespace weft::cpu {
namespace {

// An integer that is in the order of the numbers, with both zeros alike and NaN above all.
int32_t Ordinal(float x) {
  if (std::isnan(x)) return INT32_MAX;
  const auto bits = std::bit_cast<int32_t>(x);
  return bits >= 0 ? bits : -(bits & INT32_MAX);
}

template <class Body>
void ForRows(const Tensor& x, int64_t width, ThreadPool& pool, const Body& body) {
  pool.ForRanges(x.count() / x.size(-1), RowsPerTask(4 * width), [&](int64_t begin, int64_t end, int thread) {
    for (int64_t row = begin; row < end; ++row) body(row, thread);
  });
}

}  // namespace

// Each element becomes one integer that rises as the element falls, and then as its index rises.
Kernel TopIndicesKernel(const Node& node, int threads) {
  const Tensor& x = node.inputs[0];
  const int64_t width = x.size(-1);
  const auto run = [&x, width, count = node.types[0].shape.back()](const Launch& l) {
    ForRows(x, width, l.pool, [&](int64_t row, int thread) {
      const Elements from = Elements(l.in[0], x.dtype()) + row * width;
      int64_t* const keys = reinterpret_cast<int64_t*>(l.workspace) + thread * width;
      for (int64_t i = 0; i < width; ++i) {
        const int64_t falling = ~(from.dtype == kI32 ? Ints(from.data)[i] : Ordinal(from.Get(i)));
        keys[i] = falling << 32 | i;
      }
      std::partial_sort(keys, keys + count, keys + width);
      for (int64_t i = 0; i < count; ++i) Ints(l.out[0])[row * count + i] = static_cast<int32_t>(keys[i]);
    });
  };
  return {run, threads * width * 8};
}

Kernel TakeAlongKernel(const Node& node, int /*threads*/) {
  return {[&x = node.inputs[0], count = node.inputs[1].size(-1)](const Launch& l) {
    const int64_t width = x.size(-1);
    const int64_t size = SizeOf(x.dtype());
    ForRows(x, count, l.pool, [&](int64_t row, int) {
      for (int64_t i = row * count; i < (row + 1) * count; ++i) {
        const int64_t column = std::clamp<int64_t>(Ints(l.in[1])[i], 0, width - 1);
        std::memcpy(l.out[0] + i * size, l.in[0] + (row * width + column) * size, size);
      }
    });
  }};
}

Kernel ScatterAlongKernel(const Node& node, int threads) {
  const int64_t width = node.types[0].shape.back();
  const auto run = [&values = node.inputs[0], width](const Launch& l) {
    const int64_t count = values.size(-1);
    const Elements from(l.in[0], values.dtype());
    const Elements to(l.out[0], values.dtype());
    ForRows(values, width, l.pool, [&](int64_t row, int thread) {
      float* const sums = Floats(l.workspace) + thread * width;
      std::fill_n(sums, width, 0);
      for (int64_t i = row * count; i < (row + 1) * count; ++i) {
        sums[std::clamp<int64_t>(Ints(l.in[1])[i], 0, width - 1)] += from.Get(i);
      }
      for (int64_t j = 0; j < width; ++j) to.Set(row * width + j, sums[j]);
    });
  };
  return {run, threads * width * 4};
}

}  // namespace weft::cpu

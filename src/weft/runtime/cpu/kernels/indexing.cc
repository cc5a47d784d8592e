// Kernels that move rows about, which memory limits and not arithmetic.

#include "weft/graph/ops/indexing.h"

#include <algorithm>
#include <cstring>

#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"
#include "weft/runtime/cpu/fused_ops.h"
#include "weft/runtime/cpu/kernels/elements.h"
#include "weft/runtime/cpu/kernels/kernels.h"

namespace weft::cpu {
namespace {

int64_t Clamped(int32_t index, int64_t last) { return std::clamp<int64_t>(index, 0, last); }

// Calls copy(offset in the whole, offset in the part, bytes) for each unbroken run of a box. `start(axis)` is its
// corner.
template <class Start, class CopyRun>
void ForEachRun(const Type& whole, const Type& part, const Start& start, ThreadPool& pool, const CopyRun& copy) {
  int inner = whole.rank() - 1;  // The box spans all axes after this one.
  while (inner > 0 && part.shape[inner] == whole.shape[inner]) --inner;
  const int64_t runs = Count(std::span(part.shape).first(inner));
  const int64_t width = part.bytes() / runs;
  const int64_t unit = width / part.shape[inner];
  pool.ForRanges(part.bytes(), 16 * kGrain, [&](int64_t begin, int64_t end, int) {
    while (begin < end) {
      int64_t offset = start(inner) * unit + begin % width;
      int64_t stride = unit * whole.shape[inner];
      int64_t run = begin / width;
      for (int axis = inner - 1; axis >= 0; run /= part.shape[axis], stride *= whole.shape[axis], --axis) {
        offset += (start(axis) + run % part.shape[axis]) * stride;
      }
      const int64_t bytes = std::min(end - begin, width - begin % width);
      copy(offset, begin, bytes);
      begin += bytes;
    }
  });
}

template <class Start>
void Insert(const Type& whole, std::byte* to, const Type& part, const std::byte* from, const Start& start,
            ThreadPool& pool) {
  ForEachRun(whole, part, start, pool, [&](int64_t in_whole, int64_t in_part, int64_t bytes) {
    std::memcpy(to + in_whole, from + in_part, bytes);
  });
}

auto Corner(const Type& whole, const Type& part, std::span<std::byte* const> starts) {
  return
      [&whole, &part, starts](int axis) { return Clamped(*Ints(starts[axis]), whole.shape[axis] - part.shape[axis]); };
}

template <class T>
void Spread(std::byte* to, const std::byte* from, std::span<const int64_t> offsets) {
  const auto* next = reinterpret_cast<const T*>(from);
  for (const int64_t offset : offsets) reinterpret_cast<T*>(to)[offset] = *next++;
}

}  // namespace

Kernel LiteralKernel(const Node& node, int /*threads*/) {
  return {
      [&array = node.As<LiteralOp>()->array](const Launch& l) { Copy(l.out[0], array.data(), array.bytes(), l.pool); }};
}

Kernel ConcatKernel(const Node& node, int /*threads*/) {
  return {[&node, axis = node.As<ConcatOp>()->axis](const Launch& l) {
    int64_t start = 0;
    for (size_t i = 0; i < l.in.size(); ++i) {
      const auto corner = [&](int along) { return along == axis ? start : 0; };
      Insert(node.types[0], l.out[0], node.inputs[i].type(), l.in[i], corner, l.pool);
      start += node.inputs[i].size(axis);
    }
  }};
}

Kernel DynamicSliceKernel(const Node& node, int /*threads*/) {
  return {[&whole = node.inputs[0].type(), &part = node.types[0]](const Launch& l) {
    ForEachRun(whole, part, Corner(whole, part, l.in.subspan(1)), l.pool,
               [&](int64_t in_whole, int64_t in_part, int64_t bytes) {
                 std::memcpy(l.out[0] + in_part, l.in[0] + in_whole, bytes);
               });
  }};
}

Kernel UpdateSliceKernel(const Node& node, int /*threads*/) {
  const auto run = [&node](const Launch& l) {
    const Type& whole = node.types[0];
    const Type& part = node.inputs[1].type();
    Copy(l.out[0], l.in[0], whole.bytes(), l.pool);
    Insert(whole, l.out[0], part, l.in[1], Corner(whole, part, l.in.subspan(2)), l.pool);
  };
  return {run, 0, {{0, 0}}};
}

Kernel TakeKernel(const Node& node, int /*threads*/) {
  return {[&table = node.inputs[0], count = node.inputs[1].count()](const Launch& l) {
    const int64_t bytes = table.size(1) * SizeOf(table.dtype());
    l.pool.ForRanges(count, RowsPerTask(table.size(1)), [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        std::memcpy(l.out[0] + i * bytes, l.in[0] + Clamped(Ints(l.in[1])[i], table.size(0) - 1) * bytes, bytes);
      }
    });
  }};
}

Kernel PutKernel(const Node& node, int /*threads*/) {
  const Type& whole = node.types[0];
  const Shape& axes = node.As<PutOp>()->axes;
  const Shape strides = RowMajorStrides(whole.shape);
  Shape offsets{0};  // Of a part's elements, from its place.
  for (int d = 0; d < whole.rank(); ++d) {
    if (std::ranges::count(axes, d) > 0) continue;
    for (const int64_t outer : std::exchange(offsets, {})) {
      for (int64_t i = 0; i < whole.shape[d]; ++i) offsets.push_back(outer + i * strides[d]);
    }
  }
  const auto run = [&whole, &axes, strides, offsets, count = node.inputs[1].size(0)](const Launch& l) {
    Copy(l.out[0], l.in[0], whole.bytes(), l.pool);
    const int64_t size = SizeOf(whole.dtype);
    const auto spread = size == 2 ? Spread<uint16_t> : Spread<uint32_t>;
    // Neighbours may share cache lines, so a task takes many of them.
    l.pool.ForRanges(count, std::max<int64_t>(RowsPerTask(std::ssize(offsets)), 64), [&](int64_t i, int64_t end, int) {
      for (; i < end; ++i) {
        const int32_t* index = Ints(l.in[1]) + i * std::ssize(axes);
        int64_t place = 0;
        bool inside = true;
        for (const int64_t axis : axes) {
          inside = inside && *index >= 0 && *index < whole.shape[axis];
          place += *index++ * strides[axis];
        }
        if (inside) spread(l.out[0] + place * size, l.in[2] + i * std::ssize(offsets) * size, offsets);
      }
    });
  };
  return {run, 0, {{0, 0}}};
}

// Each task owns the rows whose id it is dealt. It sums a row's terms in float32 and in order, and rounds once.
Kernel ScatterAddKernel(const Node& node, int threads) {
  const Type& table = node.types[0];
  const int64_t count = node.inputs[1].count();
  const int64_t width = table.shape[1];
  const auto run = [&table, count, width, threads](const Launch& l) {
    Copy(l.out[0], l.in[0], table.bytes(), l.pool);
    const auto id = [&](int32_t i) { return Clamped(Ints(l.in[1])[i], table.shape[0] - 1); };
    l.pool.For(threads, [&](int64_t task, int) {
      float* sum = Floats(l.workspace) + task * (width + count);
      int32_t* const mine = Ints(l.workspace) + task * (width + count) + width;
      int32_t* end = mine;
      for (int32_t i = 0; i < count; ++i) {
        if (id(i) % threads == task) *end++ = i;
      }
      std::sort(mine, end, [&](int32_t a, int32_t b) { return std::pair(id(a), a) < std::pair(id(b), b); });
      for (const int32_t* next = mine; next != end;) {
        const int64_t row = id(*next);
        const Elements to = Elements(l.out[0], table.dtype) + row * width;
        for (int64_t j = 0; j < width; ++j) sum[j] = to.Get(j);
        for (; next != end && id(*next) == row; ++next) {
          const Elements from = Elements(l.in[2], table.dtype) + *next * width;
          for (int64_t j = 0; j < width; ++j) sum[j] += from.Get(j);
        }
        for (int64_t j = 0; j < width; ++j) to.Set(j, sum[j]);
      }
    });
  };
  return {run, threads * (width + count) * 4, {{0, 0}}};
}

}  // namespace weft::cpu

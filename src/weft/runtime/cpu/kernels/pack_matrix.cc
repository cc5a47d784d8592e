// A lane holds a column, so a vector rounds several blocks at once. No multiply-add is fused, as not every CPU could.

#include "weft/runtime/cpu/pack_matrix.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <vector>

#include "weft/runtime/cpu/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/runtime/cpu/kernels/pack_matrix.cc"
#include <hwy/foreach_target.h>

#include "weft/runtime/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using enum Packing;
using Block = V[kBlockDepth];

constexpr int64_t kTaskPanels = 8;
constexpr float kLeastGain = 1.0F / 64;

void ReadBlock(const PlainMatrix& from, int64_t first, int64_t column, Block& block) {
  const auto read = [&](int64_t row, int64_t rows, int64_t at, int64_t width) HWY_ATTR {
    return row < rows && at < width ? Read(from.elements + (row * width + at), width - at) : Splat(0);
  };
  for (int64_t k = 0; k < kBlockDepth; k += kLanes) {
    V square[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) {
      square[i] = from.transposed ? read(column + i, from.columns, first + k, from.depth)
                                  : read(first + k + i, from.depth, column, from.columns);
    }
    if (from.transposed) TransposeBlock(square);
    for (int64_t i = 0; i < kLanes; ++i) block[k + i] = square[i];
  }
}

HWY_INLINE V Inverse(V scale) { return hn::IfThenZeroElse(scale == Splat(0), Splat(1) / scale); }
HWY_INLINE V Nearest(V x, float half_range) {
  return hn::Round(hn::Clamp(x, Splat(-half_range), Splat(half_range - 1)));
}

// Tries ranges around the one that puts the largest magnitude at -8, fits a scale to each by least squares, and keeps
// the one that leaves the least error. Errors count by the square of their weight, since large weights matter most.
V SearchScale(const Block& block, V extreme) {
  V best = extreme * Splat(-1.0F / 8);
  V best_gain = Splat(0);
  for (int trial = -4; trial <= 4; ++trial) {
    const V inverse = Inverse(extreme) * Splat(-8 + 0.25F * static_cast<float>(trial));
    V dot = Splat(0);
    V norm = Splat(0);
    for (const V& x : block) {
      const V q = Nearest(x * inverse, 8);
      const V weighted = x * x * q;
      dot += weighted * x;
      norm += weighted * q;
    }
    const V scale = dot * Inverse(norm);
    const auto better = scale * dot > best_gain;
    best = hn::IfThenElse(better, scale, best);
    best_gain = hn::IfThenElse(better, scale * dot, best_gain);
  }
  return best;
}

// Returns the scale.
V WriteIntegers(const Block& block, Packing packing, int32_t* words) {
  V extreme = Splat(0);
  for (const V& x : block) extreme = hn::IfThenElse(hn::Abs(x) > hn::Abs(extreme), x, extreme);
  const V scale = RoundTo(kF16, packing == kInt4 ? SearchScale(block, extreme) : extreme * Splat(1.0F / 127));
  const V inverse = Inverse(scale);
  const auto half_range = static_cast<float>(1 << (BitsOf(packing) - 1));
  const int64_t numbers = NumbersInWord(packing);
  for (int64_t k = 0; k < kBlockDepth; k += numbers, words += kPanelColumns) {
    auto word = hn::Zero(kInt);
    for (int i = 0; i < numbers; ++i) {
      const auto number = hn::ConvertTo(kInt, Nearest(block[k + i] * inverse, half_range) + Splat(half_range));
      word |= hn::ShiftLeftSame(number, i % 4 * 8 + i / 4 * 4);
    }
    hn::StoreU(word, kInt, words);
  }
  return scale;
}

// Packs a vector's worth of columns of block number `index`, and returns whether all is finite.
bool PackBlock(Block& block, Packing packing, std::span<const Array> into, int64_t index, int64_t column) {
  const Elements values = Elements(into[0].data(), into[0].dtype()) + index * into[0].shape().back();
  V poison = Splat(0);
  for (V& x : block) {
    poison += x - x;
    x = RoundTo(values.dtype, x);
  }
  if (HasScales(packing)) {
    const V scale = WriteIntegers(block, packing, Ints(values.data) + column);
    Write(scale, Elements(into[1].data(), kF16) + (index * kPanelColumns + column));
    poison += hn::IfThenElseZero(hn::Abs(scale) >= Splat(65504), Splat(1));  // Some CPUs saturate.
  } else if (packing == kBFloat16) {
    for (int64_t k = 0; k < kBlockDepth; k += 2) {
      const auto low = hn::ShiftRight<16>(hn::BitCast(hn::RebindToUnsigned<FloatTag>(), block[k]));
      Write(hn::Or(hn::BitCast(kFloat, low), block[k + 1]), values.floats() + k / 2 * kPanelColumns + column);
    }
  } else {
    for (int64_t k = 0; k < kBlockDepth; ++k) Write(block[k], values + (k * kPanelColumns + column));
  }
  return SumLanes(poison) == 0;
}

// Calls body(block, its number, its first column) for all of the matrix. A column's blocks come in order.
template <class Body>
void ForBlocks(const PlainMatrix& from, ThreadPool& pool, const Body& body) {
  pool.ForRanges(CeilDiv(from.columns, kPanelColumns), kTaskPanels, [&](int64_t begin, int64_t end, int) HWY_ATTR {
    for (int64_t b = 0; b < CeilDiv(from.depth, kBlockDepth); ++b) {
      for (int64_t column = begin * kPanelColumns; column < end * kPanelColumns; column += kLanes) {
        Block block;
        ReadBlock(from, b * kBlockDepth, column, block);
        body(block, b, column);
      }
    }
  });
}

// Each depth's root mean square, once every column's is 1.
void FitGains(const PlainMatrix& from, Elements gains, ThreadPool& pool) {
  std::vector<float> norms(RoundUp(from.columns, kPanelColumns));
  ForBlocks(from, pool, [&](Block& block, int64_t, int64_t column) HWY_ATTR {
    V sum = Read(&norms[column]);
    for (const V& x : block) sum += x * x;
    Write(sum, &norms[column]);
  });
  const float to_mean = static_cast<float>(from.depth) / static_cast<float>(from.columns);
  pool.ForRanges(from.depth, kBlockDepth, [&](int64_t begin, int64_t end, int) HWY_ATTR {
    float sums[kBlockDepth][kPanelColumns]{};  // As wide on every CPU, so that the order of sums is the same.
    for (int64_t column = 0; column < from.columns; column += kLanes) {
      Block block;
      ReadBlock(from, begin, column, block);
      const V inverse = Inverse(Read(&norms[column]));
      for (int64_t k = 0; k < kBlockDepth; ++k) {
        float* sum = &sums[k][column % kPanelColumns];
        Write(Read(sum) + block[k] * block[k] * inverse, sum);
      }
    }
    for (int64_t k = 0; k < end - begin; ++k) {
      gains.Set(begin + k,
                std::max(std::sqrt(to_mean * std::accumulate(sums[k], std::end(sums[k]), 0.0F)), kLeastGain));
    }
  });
}

}  // namespace

bool PackMatrix(const PlainMatrix& from, Packing packing, std::span<const Array> into, ThreadPool& pool) {
  const int64_t blocks = CeilDiv(from.depth, kBlockDepth);
  std::vector<float> factors(blocks * kBlockDepth, 1);
  if (into.size() == 3) {
    const Elements gains(into[2].data(), into[2].dtype());
    FitGains(from, gains, pool);
    for (int64_t k = 0; k < from.depth; ++k) factors[k] = 1 / gains.Get(k);
  }
  std::atomic<bool> finite = true;
  ForBlocks(from, pool, [&](Block& block, int64_t b, int64_t column) HWY_ATTR {
    for (int64_t k = 0; k < kBlockDepth; ++k) block[k] *= Splat(factors[b * kBlockDepth + k]);
    if (!PackBlock(block, packing, into, column / kPanelColumns * blocks + b, column % kPanelColumns)) finite = false;
  });
  return finite;
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
HWY_EXPORT(PackMatrix);
bool PackMatrix(const PlainMatrix& from, Packing packing, std::span<const Array> into, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(PackMatrix)(from, packing, into, pool);
}
}  // namespace weft::cpu
#endif

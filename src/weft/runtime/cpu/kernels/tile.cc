#include <algorithm>
#include <array>
#include <utility>

#include "weft/runtime/cpu/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/runtime/cpu/kernels/tile.cc"
#include <hwy/foreach_target.h>

#include "weft/runtime/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE auto As(V words) {
  return hn::BitCast(hn::Repartition<T, FloatTag>(), words);
}

template <Word kWord, class Sum>
HWY_INLINE Sum MultiplyAdd(V a, V b, Sum sum) {
  if constexpr (kWord == Word::kFloat) {
    return hn::MulAdd(a, b, sum);
  } else if constexpr (kWord == Word::kShortPair) {
    return sum + hn::WidenMulPairwiseAdd(kInt, As<int16_t>(a), As<int16_t>(b));
  } else if constexpr (kWord == Word::kByteQuad) {
    return hn::SumOfMulQuadAccumulate(kInt, As<uint8_t>(a), As<int8_t>(b), sum);
  } else {
    V odd = hn::Zero(kFloat);  // Only the emulation splits the sum in two.
    const V even = hn::ReorderWidenMulAccumulate(kFloat, As<hwy::bfloat16_t>(a), As<hwy::bfloat16_t>(b), sum, odd);
    return HWY_NATIVE_DOT_BF16 ? even : hn::RearrangeToOddPlusEven(even, odd);
  }
}

template <Word kWord, int kRows, int kVectors>
void FixedTile(const Tile& t) {
  using Sum = std::conditional_t<IsInteger(kWord), int32_t, float>;
  constexpr hn::Rebind<Sum, FloatTag> kSum;
  const auto* start = reinterpret_cast<const Sum*>(t.start);
  hn::Vec<decltype(kSum)> sums[kRows][kVectors];
  const float* a[kRows];
  HWY_UNROLL(8)
  for (int i = 0; i < kRows; ++i) {
    a[i] = t.a + i * t.a_row_stride;
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) {
      sums[i][j] = start ? hn::LoadU(kSum, start + i * t.start_stride + j * kLanes) : hn::Zero(kSum);
    }
  }
  const int64_t a_step = t.a_depth_stride;
  const int64_t b_step = t.b_stride;
  const float* b = t.b;
  for (int64_t at = 0, end = t.depth * a_step; at != end; at += a_step, b += b_step) {
    V row[kVectors];
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) row[j] = hn::LoadU(kFloat, b + j * kLanes);
    HWY_UNROLL(8)
    for (int i = 0; i < kRows; ++i) {
      const V factor = Splat(a[i][at]);
      HWY_UNROLL(4)
      for (int j = 0; j < kVectors; ++j) sums[i][j] = MultiplyAdd<kWord>(factor, row[j], sums[i][j]);
    }
  }
  auto* const c = reinterpret_cast<Sum*>(t.c);
  const int64_t c_stride = t.c_stride;
  HWY_UNROLL(8)
  for (int i = 0; i < kRows; ++i) {
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) hn::StoreU(sums[i][j], kSum, c + i * c_stride + j * kLanes);
  }
}

template <Word kWord, size_t... kIndex>
constexpr auto AllSizes(std::index_sequence<kIndex...> /*sizes*/) {
  return std::array{FixedTile<kWord, kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
}

}  // namespace

void MultiplyTile(const Tile& tile) {
  constexpr std::make_index_sequence<kTileRows * kTileVectors> kSizes;
  static constexpr std::array kKernels{AllSizes<Word::kFloat>(kSizes), AllSizes<kBrainWord>(kSizes),
                                       AllSizes<kIntegerWord>(kSizes)};
  const int word = IsInteger(tile.word) ? 2 : static_cast<int>(tile.word);
  kKernels[word][(tile.rows - 1) * kTileVectors + (tile.columns - 1) / kLanes](tile);
}

void MultiplyTiles(const Tile& whole) {
  Tile tile = whole;
  for (int64_t j = 0; j < whole.columns; j += kTileColumns) {
    tile.columns = std::min(kTileColumns, whole.columns - j);
    tile.b = whole.b + j;
    for (int64_t i = 0; i < whole.rows; i += kTileRows) {
      tile.rows = std::min(kTileRows, whole.rows - i);
      tile.a = whole.a + i * whole.a_row_stride;
      tile.start = whole.start != nullptr ? whole.start + i * whole.start_stride + j : nullptr;
      tile.c = whole.c + i * whole.c_stride + j;
      MultiplyTile(tile);
    }
  }
}

std::string_view InstructionSet() { return hwy::TargetName(HWY_TARGET); }

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
HWY_EXPORT(InstructionSet);
std::string_view InstructionSet() { return HWY_DYNAMIC_DISPATCH(InstructionSet)(); }
}  // namespace weft::cpu
#endif

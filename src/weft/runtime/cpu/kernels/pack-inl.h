// Turns the operands of a product into the words and panels that the micro-kernel reads.
#if defined(WEFT_PACK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_PACK_INL_H_
#undef WEFT_PACK_INL_H_
#else
#define WEFT_PACK_INL_H_
#endif

#include <algorithm>
#include <utility>

#include "weft/runtime/cpu/kernel.h"
#include "weft/runtime/cpu/kernels/matmul.h"
#include "weft/runtime/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

// Four zeros as unsigned bytes, which stand for themselves less 128.
inline constexpr uint32_t kUnsignedZeros = 0x80808080;

// Reads elements of kStored as words, after rounding them to kRound. With all three constant, no loop has a branch.
template <Word kWord, DType kStored, DType kRound>
struct Packer {
  static constexpr int64_t kNumbers = NumbersIn(kWord);
  static constexpr hn::RebindToUnsigned<FloatTag> kBits{};

  std::byte* data;
  int64_t stride;
  uint32_t flip;          // Of each word's bits: none, or kUnsignedZeros.
  const int32_t* places;  // Of the rows, or null if they follow each other.

  HWY_INLINE int64_t Row(int64_t i) const { return (places != nullptr ? places[i] : i) * stride; }

  // `count` may be negative.
  HWY_INLINE V Numbers(int64_t at, int64_t count) const {
    if (count <= 0) return hn::Zero(kFloat);
    const V stored = Read(Elements(data, kStored) + at, count);
    return kStored == kRound ? stored : RoundTo(kRound, stored);
  }

  HWY_INLINE auto Integers(int64_t at, int64_t count) const { return hn::ConvertInRangeTo(kInt, Numbers(at, count)); }

  HWY_INLINE auto Shorts(int64_t at, int64_t count) const {
    return hn::OrderedDemote2To(hn::Repartition<int16_t, FloatTag>(), Integers(at, count),
                                Integers(at + kLanes, count - kLanes));
  }

  template <class Bits>
  HWY_INLINE V Flipped(Bits bits) const {
    const auto words = hn::BitCast(kBits, bits);
    return hn::BitCast(kFloat, kWord == Word::kByteQuad ? words ^ hn::Set(kBits, flip) : words);
  }

  // From `count` elements that are consecutive in depth.
  HWY_INLINE V AlongDepth(int64_t at, int64_t count) const {
    constexpr hn::Repartition<hwy::bfloat16_t, FloatTag> kPair;
    if constexpr (kWord == Word::kFloat) {
      return Numbers(at, count);
    } else if constexpr (kWord == Word::kShortPair) {
      return hn::BitCast(kFloat, Shorts(at, count));
    } else if constexpr (kWord == Word::kByteQuad) {
      return Flipped(hn::OrderedDemote2To(hn::Repartition<int8_t, FloatTag>(), Shorts(at, count),
                                          Shorts(at + 2 * kLanes, count - 2 * kLanes)));
    } else if constexpr (kStored == kBF16) {
      const auto* halves = reinterpret_cast<const hwy::bfloat16_t*>(data) + at;
      return hn::BitCast(kFloat, count >= 2 * kLanes ? hn::LoadU(kPair, halves) : hn::LoadN(kPair, halves, count));
    } else {
      return hn::BitCast(kFloat, hn::OrderedDemote2To(kPair, Numbers(at, count), Numbers(at + kLanes, count - kLanes)));
    }
  }

  // From `count` elements, `at` into the row of each of a word's depths, as far as `depth_left` reaches.
  HWY_INLINE V AcrossDepth(const int64_t (&rows)[kNumbers], int64_t at, int64_t count, int64_t depth_left) const {
    if constexpr (kWord == Word::kFloat) {
      return Numbers(rows[0] + at, count);
    } else {
      constexpr int kWidth = 32 / kNumbers;
      auto word = hn::Zero(kBits);
      HWY_UNROLL(4)
      for (int64_t i = 0; i < kNumbers; ++i) {  // Each number enters at the top.
        const int64_t present = i < depth_left ? count : 0;
        word = hn::ShiftRight<kWidth>(word) |
               (IsInteger(kWord) ? hn::ShiftLeft<32 - kWidth>(hn::BitCast(kBits, Integers(rows[i] + at, present)))
                                 : hn::BitCast(kBits, Numbers(rows[i] + at, present)));
      }
      return Flipped(word);
    }
  }

  HWY_INLINE void Prefetch(int64_t at) const { __builtin_prefetch(data + at * SizeOf(kStored), 0, 2); }

  // Packs `depth` rows of `width` elements as panels [words][panel].
  template <int64_t kPanel>
  void Rows(int64_t depth, int64_t width, float* to) const {
    constexpr int64_t kAhead = 8;  // Each row is in another page, which the hardware does not prefetch across.
    const int64_t words = CeilDiv(depth, kNumbers);
    for (int64_t word = 0; word < words; ++word) {
      const int64_t k = word * kNumbers;
      int64_t rows[kNumbers];
      int64_t ahead[kNumbers];
      for (int64_t i = 0; i < kNumbers; ++i) {
        rows[i] = Row(std::min(k + i, depth - 1));
        ahead[i] = Row(places != nullptr ? std::min(k + kAhead + i, depth - 1) : k + kAhead + i);
      }
      ForVectors(width, [&](int64_t j, int64_t n) HWY_ATTR {
        for (int64_t i = 0; i < kNumbers; ++i) Prefetch(ahead[i] + j);
        const auto column = static_cast<uint64_t>(j);
        Write(AcrossDepth(rows, j, n, depth - k), to + (column / kPanel * words + word) * kPanel + column % kPanel);
      });
    }
  }

  // Such panels of kTileColumns, from `width` rows of `depth` elements.
  void Columns(int64_t depth, int64_t width, float* to) const {
    const int64_t words = CeilDiv(depth, kNumbers);
    for (int64_t j = 0; j < width; j += kLanes) {
      float* panel = to + j / kTileColumns * words * kTileColumns + j % kTileColumns;
      for (int64_t word = 0; word < words; word += kLanes) {
        const int64_t k = word * kNumbers;
        V block[kLanes];
        HWY_UNROLL(16)
        for (int64_t i = 0; i < kLanes; ++i) {
          const int64_t at = std::min(j + i, width - 1) * stride + k;
          Prefetch(at + kLanes * stride);
          block[i] = AlongDepth(at, depth - k);
        }
        TransposeBlock(block);
        for (int64_t i = 0; i < std::min(kLanes, words - word); ++i) Write(block[i], panel + (word + i) * kTileColumns);
      }
    }
  }

  // Keeps the layout of `rows` rows of `depth` elements, and pads each to whole vectors.
  void Lines(int64_t depth, int64_t rows, float* to) const {
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t row = Row(i);
      int64_t k = 0;
      constexpr int64_t kStep = kLanes * kNumbers;
      for (; k + kStep <= depth; k += kStep, to += kLanes) Write(AlongDepth(row + k, kStep), to);
      if (k < depth) Write(AlongDepth(row + k, depth - k), std::exchange(to, to + kLanes));
    }
  }
};

// Calls use(packer). Integers are stored as bfloat16.
template <class Use>
HWY_INLINE void WithPacker(Word word, DType round, const Matrix& matrix, uint32_t flip, const Use& use) {
  const Elements from = matrix.elements;
  const auto stored_as = [&]<Word kWord, DType kRound>() HWY_ATTR {
    if (from.dtype == kBF16) return use(Packer<kWord, kBF16, kRound>{from.data, matrix.stride, flip, matrix.rows});
    if (from.dtype == kF16) return use(Packer<kWord, kF16, kRound>{from.data, matrix.stride, flip, matrix.rows});
    use(Packer<kWord, kF32, kRound>{from.data, matrix.stride, flip, matrix.rows});
  };
  if (IsInteger(word)) return use(Packer<kIntegerWord, kBF16, kBF16>{from.data, matrix.stride, flip, matrix.rows});
  if (round == kBF16) return stored_as.template operator()<kBrainWord, kBF16>();
  if (round == kF16) return stored_as.template operator()<Word::kFloat, kF16>();
  stored_as.template operator()<Word::kFloat, kF32>();
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

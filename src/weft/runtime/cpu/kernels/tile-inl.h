// The one micro-kernel under every product: plain matrices, attention and the loss.
#if defined(WEFT_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_TILE_INL_H_
#undef WEFT_TILE_INL_H_
#else
#define WEFT_TILE_INL_H_
#endif

#include "weft/runtime/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

// A tile's sums stay in registers: 24 of 32, or 12 of 16.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kTileVectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;
inline constexpr int64_t kTileColumns = kTileVectors * kLanes;

// What 32 bits of an operand hold: one number, or several that are consecutive in depth.
enum class Word : uint8_t { kFloat, kBrainPair, kShortPair, kByteQuad };

constexpr int64_t NumbersIn(Word word) { return word == Word::kFloat ? 1 : (word == Word::kByteQuad ? 4 : 2); }
constexpr bool IsInteger(Word word) { return word >= Word::kShortPair; }

// The fastest words for bfloat16, and for integers of 8 bits. The baseline, which no CPU of today falls back to,
// emulates those of BF16 and VNNI, so that every x86 machine tests their packing and their sums.
inline constexpr bool kIsBaseline = HWY_TARGET == HWY_SSE2;
inline constexpr Word kBrainWord = HWY_NATIVE_DOT_BF16 || kIsBaseline ? Word::kBrainPair : Word::kFloat;
inline constexpr Word kIntegerWord = HWY_TARGET <= HWY_AVX3_DL || kIsBaseline ? Word::kByteQuad : Word::kShortPair;

// c = start + a * b. Rows of b, start and c are read and written in whole vectors. Sums of integers are int32, and the
// bytes of a are unsigned.
struct Tile {
  int64_t rows, columns, depth;
  const float* a;
  int64_t a_row_stride, a_depth_stride;
  const float* b;
  int64_t b_stride;
  const float* start;  // Null for zeros.
  int64_t start_stride;
  float* c;
  int64_t c_stride;
  Word word = Word::kFloat;
};

// For at most kTileRows by kTileColumns.
void MultiplyTile(const Tile& tile);

// For any size whose operands are in cache.
void MultiplyTiles(const Tile& whole);

// Transposes kLanes by kLanes words in registers.
HWY_INLINE void TransposeBlock(V (&block)[kLanes]) {
  HWY_UNROLL(4)
  for (int64_t round = 1; round < kLanes; round *= 2) {
    V shuffled[kLanes];
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveWholeLower(kFloat, block[i], block[i + kLanes / 2]);
      shuffled[2 * i + 1] = hn::InterleaveWholeUpper(kFloat, block[i], block[i + kLanes / 2]);
    }
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kLanes; ++i) block[i] = shuffled[i];
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

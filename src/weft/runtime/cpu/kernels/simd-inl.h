// What all vector kernels share. Highway includes this once for each instruction set, hence the toggling guard.
#if defined(WEFT_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_SIMD_INL_H_
#undef WEFT_SIMD_INL_H_
#else
#define WEFT_SIMD_INL_H_
#endif

#include <hwy/highway.h>

#include "weft/runtime/cpu/kernels/elements.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::ScalableTag<float>;
using V = hn::Vec<FloatTag>;
inline constexpr FloatTag kFloat;
inline constexpr hn::RebindToSigned<FloatTag> kInt;
inline constexpr hn::Rebind<hwy::bfloat16_t, FloatTag> kBrain;
inline constexpr hn::Rebind<hwy::float16_t, FloatTag> kHalf;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloat);  // The build leaves out targets whose width is not fixed.

HWY_INLINE V Splat(float value) { return hn::Set(kFloat, value); }

template <class T>
HWY_INLINE V ReadAs(const std::byte* from, int64_t count) {
  constexpr hn::Rebind<T, FloatTag> kTag;
  const auto* elements = reinterpret_cast<const T*>(from);
  const auto stored = count >= kLanes ? hn::LoadU(kTag, elements) : hn::LoadN(kTag, elements, count);
  if constexpr (sizeof(T) == 2) {
    return hn::PromoteTo(kFloat, stored);
  } else {
    return stored;
  }
}

template <class Tag>
HWY_INLINE void WriteAs(Tag tag, hn::Vec<Tag> value, std::byte* to, int64_t count) {
  auto* elements = reinterpret_cast<hn::TFromD<Tag>*>(to);
  count >= kLanes ? hn::StoreU(value, tag, elements) : hn::StoreN(value, tag, elements, count);
}

// Loads the first `count` elements, or a vector's worth if there are more. Missing lanes are zero.
HWY_INLINE V Read(Elements from, int64_t count = kLanes) {
  if (SizeOf(from.dtype) == 4) return ReadAs<float>(from.data, count);
  return from.dtype == kBF16 ? ReadAs<hwy::bfloat16_t>(from.data, count) : ReadAs<hwy::float16_t>(from.data, count);
}

// To the nearest bfloat16, ties to even, without leaving the lanes: packing them is slow before AVX-512.
HWY_INLINE V RoundToBrain(V value) {
  const auto bits = hn::BitCast(kInt, value);
  const auto nudged = bits + hn::Set(kInt, 0x7fff) + (hn::ShiftRight<16>(bits) & hn::Set(kInt, 1));
  return hn::Or(hn::BitCast(kFloat, nudged & hn::Set(kInt, ~0xffff)),
                hn::IfThenElseZero(hn::IsNaN(value), hn::BitCast(kFloat, hn::Set(kInt, 0x7fc00000))));
}

HWY_INLINE void Write(V value, Elements to, int64_t count = kLanes) {
  if (SizeOf(to.dtype) == 4) return WriteAs(kFloat, value, to.data, count);
  if (to.dtype == kBF16 && HWY_NATIVE_DOT_BF16) return WriteAs(kBrain, hn::DemoteTo(kBrain, value), to.data, count);
  if (to.dtype == kBF16) {
    constexpr hn::Rebind<int16_t, FloatTag> kShort;
    const auto upper = hn::ShiftRight<16>(hn::BitCast(kInt, RoundToBrain(value)));  // Signed, so it fits.
    return WriteAs(kBrain, hn::BitCast(kBrain, hn::DemoteTo(kShort, upper)), to.data, count);
  }
  WriteAs(kHalf, hn::DemoteTo(kHalf, value), to.data, count);
}

// Two vectors as bfloat16, which takes fewer shuffles than each alone.
HWY_INLINE void WriteBrains(V first, V second, uint16_t* to) {
  if constexpr (HWY_NATIVE_DOT_BF16) {
    constexpr hn::Repartition<hwy::bfloat16_t, FloatTag> kPair;
    hn::StoreU(hn::OrderedDemote2To(kPair, first, second), kPair, reinterpret_cast<hwy::bfloat16_t*>(to));
  } else {
    constexpr hn::Repartition<int16_t, FloatTag> kPair;
    const auto upper = [](V value) HWY_ATTR { return hn::ShiftRight<16>(hn::BitCast(kInt, RoundToBrain(value))); };
    hn::StoreU(hn::OrderedDemote2To(kPair, upper(first), upper(second)), kPair, reinterpret_cast<int16_t*>(to));
  }
}

// What `value` would be after being stored as `dtype`.
HWY_INLINE V RoundTo(DType dtype, V value) {
  if (SizeOf(dtype) == 4) return value;
  if (dtype == kBF16)
    return HWY_NATIVE_DOT_BF16 ? hn::PromoteTo(kFloat, hn::DemoteTo(kBrain, value)) : RoundToBrain(value);
  return hn::PromoteTo(kFloat, hn::DemoteTo(kHalf, value));
}

// Calls body(i, n) for each vector's worth of [0, count): n is kLanes but for the last.
template <class Body>
HWY_INLINE void ForVectors(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, kLanes);
  if (i < count) body(i, count - i);
}

// The usual pairs of dtypes have loops of their own, without branches.
HWY_INLINE void CopyElements(Elements to, Elements from, int64_t count) {
  int64_t i = 0;
  if (to.dtype == kBF16 && from.dtype == kF32) {
    for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
      WriteBrains(Read(from.floats() + i), Read(from.floats() + i + kLanes), to.halves() + i);
    }
  } else if (to.dtype == kF32 && from.dtype == kBF16) {
    for (; i + kLanes <= count; i += kLanes) Write(Read(Elements(from.data, kBF16) + i), to.floats() + i);
  } else if (SizeOf(to.dtype) == 4 && SizeOf(from.dtype) == 4) {
    for (; i + kLanes <= count; i += kLanes) Write(Read(from.floats() + i), to.floats() + i);
  }
  for (; i < count; i += kLanes) Write(Read(from + i, count - i), to + i, count - i);
}

HWY_INLINE V FirstLanes(V value, int64_t count, float rest = 0) {
  return count >= kLanes ? value : hn::IfThenElse(hn::FirstN(kFloat, count), value, Splat(rest));
}

HWY_INLINE float SumLanes(V value) { return hn::ReduceSum(kFloat, value); }

// e^x for x <= 88, within 2 ulp; zero below -87, and NaN for NaN. It is a third shorter than a full-range one.
HWY_INLINE V BoundedExp(V x) {
  const V magic =
      Splat(0x1.8p23F + 127);  // Adding it rounds to an integer, and leaves the biased exponent in the low bits.
  const V shifted = hn::MulAdd(x, Splat(1.44269504F), magic);
  const V n = shifted - magic;
  const V r = hn::NegMulAdd(n, Splat(-2.12194440e-4F), hn::NegMulAdd(n, Splat(0.693359375F), x));  // x - n ln 2
  V series = Splat(1.0F / 720);
  for (const float c : {8.3751e-3F, 1.0F / 24, 0.1666642F, 0.5F, 1.0F, 1.0F}) series = hn::MulAdd(series, r, Splat(c));
  const V power = hn::BitCast(kFloat, hn::ShiftLeft<23>(hn::BitCast(kInt, shifted)));
  return hn::IfThenZeroElse(x < Splat(-87), series * power);
}

HWY_INLINE V Logistic(V x) {
  const V limit = Splat(87);
  return Splat(1) / (Splat(1) + BoundedExp(hn::IfThenElse(x < hn::Neg(limit), limit, hn::Neg(x))));
}

// Near zero 2 * sigmoid(2x) - 1 would cancel, so the series takes over.
HWY_INLINE V HyperbolicTangent(V x) {
  const V square = x * x;
  V series = Splat(62.0F / 2835);
  for (const float c : {-17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F}) series = hn::MulAdd(series, square, Splat(c));
  return hn::IfThenElse(square < Splat(0.1F), x * series, hn::MulSub(Splat(2), Logistic(x + x), Splat(1)));
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// The interpreter of MapOp. A register is a tile of words: int32, or float32 for any floating-point dtype.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "weft/runtime/cpu/fused_ops.h"
#include "weft/runtime/cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/runtime/cpu/kernels/map.cc"
#include <hwy/foreach_target.h>

#include "weft/runtime/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using Instruction = MapOp::Instruction;
using Kind = Instruction::Kind;
using enum Math;
using I = hn::Vec<decltype(kInt)>;

constexpr int64_t kTile = 512;

// A strided walk with the dimensions that continue one another merged, innermost first.
struct Walk {
  Walk(const Shape& shape, const Instruction& instruction) : offset(instruction.offset) {
    for (size_t i = instruction.strides.size(); i-- > 0;) {
      if (shape[i] == 1) continue;
      if (!sizes.empty() && instruction.strides[i] == strides.back() * sizes.back()) {
        sizes.back() *= shape[i];
      } else {
        sizes.push_back(shape[i]);
        strides.push_back(instruction.strides[i]);
      }
    }
    if (sizes.empty()) sizes = strides = {1};
  }

  bool IsIdentity() const { return offset == 0 && strides.size() == 1 && strides[0] == 1; }
  bool IsConstant() const { return strides.size() == 1 && strides[0] == 0; }
  bool IsUnbroken(int64_t index, int64_t count) const {
    return strides[0] == 1 && index % sizes[0] + count <= sizes[0];
  }

  int64_t Position(int64_t index) const {
    int64_t position = offset;
    for (size_t i = 0; i < sizes.size(); index /= sizes[i++]) position += index % sizes[i] * strides[i];
    return position;
  }

  int64_t offset;
  Shape sizes, strides;
};

// Loads move int32 as if they were float32, which keeps their bits.
void Fetch(const Instruction& instruction, const Walk& walk, const Launch& l, int64_t begin, int64_t count, float* to) {
  const int64_t stride = walk.strides[0];
  for (int64_t done = 0, run = 0; done < count; done += run) {
    run = std::min(count - done, walk.sizes[0] - (begin + done) % walk.sizes[0]);
    const int64_t position = walk.Position(begin + done);
    if (instruction.kind == Kind::kIndex) {
      const I steps = hn::Iota(kInt, 0) * hn::Set(kInt, static_cast<int32_t>(stride));
      ForVectors(run, [&](int64_t i, int64_t n) HWY_ATTR {
        Write(hn::BitCast(kFloat, steps + hn::Set(kInt, static_cast<int32_t>(position + i * stride))), to + done + i,
              n);
      });
      continue;
    }
    const Elements from = Elements(l.in[instruction.input], instruction.dtype) + position;
    if (stride == 1) {
      CopyElements(to + done, from, run);
    } else if (stride == 0) {
      std::fill_n(to + done, run, from.Get(0));
    } else {
      for (int64_t i = 0; i < run; ++i) to[done + i] = from.Get(i * stride);
    }
  }
}

// One instruction's registers. It is passed by value, or each store would have its fields read again.
struct Operands {
  float *a, *b, *c, *result;
  int64_t count;

  template <class F>
  HWY_INLINE void EachVector(const F& f) const {
    HWY_UNROLL(4)
    for (int64_t i = 0; i < count; i += kLanes) Write(hn::BitCast(kFloat, f(Read(a + i), Read(b + i))), result + i);
  }

  template <class F>
  HWY_INLINE void EachInteger(const F& f) const {
    EachVector([&](V x, V y) HWY_ATTR { return f(hn::BitCast(kInt, x), hn::BitCast(kInt, y)); });
  }

  // For what is too rare to vectorize.
  template <class F>
  void EachScalar(const F& f) const {
    for (int64_t i = 0; i < count; ++i) result[i] = f(a[i], b[i]);
  }
};

template <class Mask>
HWY_INLINE I OneIf(Mask mask) {
  return hn::IfThenElseZero(hn::RebindMask(kInt, mask), hn::Set(kInt, 1));
}

// An offset, then the finalizer of MurmurHash3: a bijection in which each bit flips half of the others.
HWY_INLINE I Scramble(I bits) {
  constexpr hn::RebindToUnsigned<FloatTag> kWord;
  auto x = hn::BitCast(kWord, bits) + hn::Set(kWord, 0x9e3779b9U);
  x = (x ^ hn::ShiftRight<16>(x)) * hn::Set(kWord, 0x85ebca6bU);
  x = (x ^ hn::ShiftRight<13>(x)) * hn::Set(kWord, 0xc2b2ae35U);
  return hn::BitCast(kInt, x ^ hn::ShiftRight<16>(x));
}

void ComputeIntegers(Math math, DType to, const Operands r) {
  switch (math) {
    case kCast:
      return r.EachInteger([to](I x, I)
                               HWY_ATTR { return to == kI32 ? hn::BitCast(kFloat, x) : hn::ConvertTo(kFloat, x); });
    case kAdd:
      return r.EachInteger([](I x, I y) HWY_ATTR { return x + y; });
    case kSub:
      return r.EachInteger([](I x, I y) HWY_ATTR { return x - y; });
    case kMul:
      return r.EachInteger([](I x, I y) HWY_ATTR { return x * y; });
    case kMax:
      return r.EachInteger([](I x, I y) HWY_ATTR { return hn::Max(x, y); });
    case kLess:
      return r.EachInteger([](I x, I y) HWY_ATTR { return OneIf(x < y); });
    case kEqual:
      return r.EachInteger([](I x, I y) HWY_ATTR { return OneIf(x == y); });
    case kHash:
      return r.EachInteger([](I key, I counter) HWY_ATTR { return Scramble(Scramble(key) ^ counter); });
    default:  // Division: the graph allows integers nothing else.
      return r.EachScalar([](float x, float y) {
        const int64_t divisor = std::bit_cast<int32_t>(y);
        return std::bit_cast<float>(static_cast<int32_t>(divisor == 0 ? 0 : std::bit_cast<int32_t>(x) / divisor));
      });
  }
}

void ComputeFloats(Math math, DType to, const Operands r) {
  switch (math) {
    case kCast:
      return r.EachVector([to](V x, V)
                              HWY_ATTR { return to == kI32 ? hn::BitCast(kFloat, hn::ConvertTo(kInt, x)) : x; });
    case kExp:
      return r.EachVector([](V x, V)
                              HWY_ATTR { return hn::IfThenElse(x > Splat(88), hn::Inf(kFloat), BoundedExp(x)); });
    case kLog:
      return r.EachScalar([](float x, float) { return std::log(x); });
    case kSqrt:
      return r.EachVector([](V x, V) HWY_ATTR { return hn::Sqrt(x); });
    case kTanh:
      return r.EachVector([](V x, V) HWY_ATTR { return HyperbolicTangent(x); });
    case kSigmoid:
      return r.EachVector([](V x, V) HWY_ATTR { return Logistic(x); });
    case kErf:
      return r.EachScalar([](float x, float) { return std::erf(x); });
    case kAbs:
      return r.EachVector([](V x, V) HWY_ATTR { return hn::Abs(x); });
    case kRound:
      return r.EachVector([](V x, V) HWY_ATTR { return hn::Round(x); });
    case kBinade:  // Infinity's bits are those of the exponent.
      return r.EachVector([](V x, V) HWY_ATTR { return hn::And(x, hn::Inf(kFloat)); });
    case kSin:
      return r.EachScalar([](float x, float) { return std::sin(x); });
    case kCos:
      return r.EachScalar([](float x, float) { return std::cos(x); });
    case kAdd:
      return r.EachVector([](V x, V y) HWY_ATTR { return x + y; });
    case kSub:
      return r.EachVector([](V x, V y) HWY_ATTR { return x - y; });
    case kMul:
      return r.EachVector([](V x, V y) HWY_ATTR { return x * y; });
    case kDiv:
      return r.EachVector([](V x, V y) HWY_ATTR { return x / y; });
    case kPow:
      return r.EachScalar([](float x, float y) { return std::pow(x, y); });
    case kMax:  // A NaN must not hide behind a ReLU.
      return r.EachVector([](V x, V y) HWY_ATTR { return hn::IfThenElse(hn::Or(x > y, hn::IsNaN(x)), x, y); });
    case kClamp:
      return r.EachVector([](V x, V y) HWY_ATTR { return hn::IfThenElse(hn::Abs(x) > y, hn::CopySignToAbs(y, x), x); });
    case kLess:
      return r.EachVector([](V x, V y) HWY_ATTR { return OneIf(x < y); });
    case kEqual:
      return r.EachVector([](V x, V y) HWY_ATTR { return OneIf(x == y); });
    case kHash:  // Of integers only.
      return;
    case kSelect:
      for (int64_t i = 0; i < r.count; i += kLanes) {
        const auto is_false = hn::RebindMask(kFloat, hn::BitCast(kInt, Read(r.a + i)) == hn::Zero(kInt));
        Write(hn::IfThenElse(is_false, Read(r.c + i), Read(r.b + i)), r.result + i);
      }
  }
}

float WordOf(const Instruction& number) {
  if (number.dtype == kI32) return std::bit_cast<float>(static_cast<int32_t>(number.number));
  const auto value = static_cast<float>(number.number);
  return number.dtype == kF32 ? value : Widen(number.dtype, Narrow(number.dtype, value));
}

void RoundTile(DType dtype, float* tile, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) Write(RoundTo(dtype, Read(tile + i)), tile + i);
}

// Whether the result may need more bits than its dtype has.
bool NeedsRounding(const Instruction& instruction) {
  constexpr std::array kExact{kAbs, kBinade, kClamp, kMax, kRound, kSelect};
  return SizeOf(instruction.dtype) == 2 && std::ranges::count(kExact, instruction.math) == 0;
}

// A cast between floats that widens, or that the store will round.
bool KeepsWords(const MapOp& op, size_t i) {
  const Instruction& cast = op.code[i];
  return cast.math == kCast && IsFloat(op.code[cast.operands[0]].dtype) && IsFloat(cast.dtype) &&
         (cast.dtype == kF32 || i + 1 == op.code.size());
}

void RunRange(const MapOp& op, const std::vector<Walk>& walks, const Launch& l, int64_t begin, int64_t end) {
  HWY_ALIGN float tiles[MapOp::kMostInstructions][kTile];
  float* registers[MapOp::kMostInstructions] = {};  // A tile, or words of an input or the output where they are.
  const size_t size = op.code.size();
  const int64_t longest = std::min(kTile, end - begin);
  for (size_t i = 0; i < size; ++i) {
    const float word = op.code[i].kind == Kind::kNumber ? WordOf(op.code[i]) : 0;
    std::fill_n(registers[i] = tiles[i], RoundUp(longest, kLanes), word);
    if (walks[i].IsConstant()) Fetch(op.code[i], walks[i], l, begin, longest, tiles[i]);
  }
  for (int64_t at = begin; at < end; at += kTile) {
    const int64_t count = std::min(kTile, end - at);
    const Elements out = Elements(l.out[0], op.code.back().dtype) + at;
    for (size_t i = 0; i < size; ++i) {
      const Instruction& instruction = op.code[i];
      const Walk& walk = walks[i];
      if (instruction.kind == Kind::kNumber || walk.IsConstant()) continue;
      const bool whole_words = SizeOf(instruction.dtype) == 4 && count % kLanes == 0;
      registers[i] = tiles[i];
      if (instruction.kind == Kind::kLoad && whole_words && walk.IsUnbroken(at, count)) {
        registers[i] = Floats(l.in[instruction.input]) + walk.Position(at);
      } else if (instruction.kind != Kind::kMath) {
        Fetch(instruction, walk, l, at, count, tiles[i]);
      } else if (KeepsWords(op, i)) {
        registers[i] = registers[instruction.operands[0]];
      } else {
        if (i + 1 == size && whole_words) registers[i] = out.floats();
        const auto [a, b, c] = instruction.operands;
        const Operands r{registers[a], registers[b], registers[c], registers[i], count};
        const bool integers = op.code[a].dtype == kI32 && instruction.math != kSelect;
        (integers ? ComputeIntegers : ComputeFloats)(instruction.math, instruction.dtype, r);
        if (i + 1 < size && NeedsRounding(instruction))
          RoundTile(instruction.dtype, r.result, count);  // Or storing does.
      }
    }
    if (registers[size - 1] != out.floats()) CopyElements(out, registers[size - 1], count);
  }
}

}  // namespace

Kernel MapKernel(const Node& node, int /*threads*/) {
  const MapOp& op = *node.As<MapOp>();
  std::vector<Walk> walks;
  std::vector<std::pair<int, int>> in_place;
  for (int i = 0; i < std::ssize(node.inputs); ++i) in_place.emplace_back(0, i);
  for (const Instruction& instruction : op.code) {
    const bool in_step = walks.emplace_back(op.shape, instruction).IsIdentity() &&
                         SizeOf(instruction.dtype) == SizeOf(node.types[0].dtype);
    if (instruction.kind == Kind::kLoad && !in_step) std::erase(in_place, std::pair(0, instruction.input));
  }
  const auto run = [&op, walks, count = Count(op.shape)](const Launch& l) HWY_ATTR {
    l.pool.ForRanges(count, kGrain,
                     [&](int64_t begin, int64_t end, int) HWY_ATTR { RunRange(op, walks, l, begin, end); });
  };
  return {run, 0, in_place};
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
WEFT_DISPATCH_KERNEL(MapKernel)
}  // namespace weft::cpu
#endif

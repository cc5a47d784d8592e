#include "weft/nn/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"

namespace weft {
namespace {

double Frequency(const RotaryOptions& o, double pair) {
  const double share = 2 * pair / static_cast<double>(o.size);
  return 1 / (o.stretch * o.min_timescale * std::pow(o.max_timescale / o.min_timescale, share));
}

// From 0, for a pair that is left alone, to 1. Llama's ramp is linear in turns, and YaRN's in the pair's number.
double Slowing(const RotaryOptions& o, const RotaryScaling& s, double pair) {
  const auto turns = [&](double i) {
    return Frequency(o, i) * static_cast<double>(s.original_length) / (2 * std::numbers::pi);
  };
  if (s.kind == RotaryScaling::Kind::kLlama3) {
    return std::clamp((s.fast_turns - turns(pair)) / (s.fast_turns - s.slow_turns), 0.0, 1.0);
  }
  const auto pair_that_turns = [&](double times) { return std::log(turns(0) / times) / std::log(turns(0) / turns(1)); };
  double first = std::max(pair_that_turns(s.fast_turns), 0.0);
  double last = std::min(pair_that_turns(s.slow_turns), static_cast<double>(o.size - 1));
  if (s.whole_pairs) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  return std::clamp((pair - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
}

// int32 [pairs]
Tensor AxisOfEachPair(const RotaryOptions& o) {
  const Array axes(kI32, {o.size / 2});
  const int64_t count = std::ssize(o.sections);
  for (int64_t i = 0; i < axes.count(); ++i) {
    axes.ints()[i] = static_cast<int32_t>(i / count < o.sections[i % count] ? i % count : 0);
  }
  return Literal(axes);
}

}  // namespace

Rotation Rotary(const Tensor& positions, const RotaryOptions& o, const Tensor& shifts) {
  const Array frequencies(kF32, {o.size / 2});
  for (int64_t i = 0; i < frequencies.count(); ++i) {
    const auto pair = static_cast<double>(i);
    const double kept = o.scaling ? std::lerp(1.0, 1 / o.scaling->factor, Slowing(o, *o.scaling, pair)) : 1;
    frequencies.Set(i, pair + 1 <= o.turning * static_cast<double>(o.size) / 2 ? kept * Frequency(o, pair) : 0);
  }
  Tensor places = ExpandDims(Cast(positions, kF32), -1);
  if (shifts && !o.sections.empty()) {
    const Tensor axes = AxisOfEachPair(o);
    for (int64_t i = 0; i < std::ssize(o.sections); ++i) {
      places = places + Slice(shifts, 2, i, i + 1) * Cast(Equal(axes, static_cast<double>(i)), kF32);
    }
  }
  const Tensor angles = places * Literal(frequencies);
  const double gain = o.scaling ? o.scaling->gain : 1;
  return {gain * Cos(angles), gain * Sin(angles), o.interleaved};
}

}  // namespace weft

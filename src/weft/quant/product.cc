#include "weft/quant/product.h"

#include <cmath>
#include <span>
#include <utility>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/quant/delayed_scale.h"

namespace weft {
namespace {

using Span = Rounding::Span;

constexpr double kLeastScale = 1e-30;  // So that zeros stay zeros.

// An operand with a letter for each dimension. It stands for its values times its scale, if it has one.
struct Term {
  Tensor values;
  std::string letters;
  Tensor scale;         // The same all along a sum, so that it can wait for the result.
  NumberFormat format;  // Of the values, if they are narrow.
  Tensor bound;         // The magnitude at which they were clipped.
};

// The largest magnitude over the dimensions whose letters are not kept.
Tensor Largest(const Term& x, std::string_view kept) {
  Tensor largest = Abs(x.values);
  for (int d = largest.rank() - 1; d >= 0; --d) {
    if (kept.find(x.letters[d]) == kept.npos) largest = MaxOver(largest, d);
  }
  return Emit<ReshapeOp>({Cast(largest, kF32)}, largest.shape());  // Sheds logical axes, of which some are now blank.
}

// For each element, the largest magnitude in its block. Blocks run along the summed dimensions, which lie together.
Tensor LargestInBlock(const Term& x, std::string_view kept, const Rounding& rounding) {
  const Shape& shape = x.values.shape();
  const size_t end = x.letters.find_last_not_of(kept) + 1;
  const auto count_from = [&](size_t begin) { return Count(std::span(shape).subspan(begin, end - begin)); };
  const int64_t summed = count_from(x.letters.find_first_not_of(kept));
  const bool parts = rounding.span == Span::kParts;
  Require<UsageError>(summed % rounding.size == 0,
                      "quantization cuts a sum of {} terms in {} into {} {}, which does not divide it. Change the "
                      "sizes or the quantization",
                      summed, x.values.node().layer,
                      parts ? "parts, and quantization_local_shard_count is" : "blocks of", rounding.size);
  const int64_t block = parts ? summed / rounding.size : rounding.size;
  size_t begin = end - 1;  // As few dimensions as can be are merged, which keeps their sharding.
  while (count_from(begin) % block != 0) --begin;
  Shape blocks(shape.begin(), shape.begin() + static_cast<int>(begin));
  blocks.insert(blocks.end(), {count_from(begin) / block, block});
  blocks.insert(blocks.end(), shape.begin() + static_cast<int>(end), shape.end());
  const Tensor largest = MaxOver(Abs(Reshape(x.values, blocks)), static_cast<int>(begin) + 1);
  return Reshape(Broadcast(Cast(largest, kF32), blocks), shape);
}

// The scale at which the format reaches `bound`. An integer stands for the half step beyond it too.
Tensor ScaleFor(const Tensor& bound, const Rounding& rounding) {
  const double largest = rounding.format.largest;
  if (!rounding.power_of_two) return Max(bound / (rounding.format.is_integer() ? largest + 0.5 : largest), kLeastScale);
  const Tensor lower = Binade(Max(bound, kLeastScale)) / std::exp2(std::floor(std::log2(largest)));
  return Select(Less(lower * largest, bound), 2 * lower, lower);
}

// Uniform in (-0.5, 0.5): a function of the key and of each element's index, made only where that element is.
Tensor Noise(const Tensor& key, const Type& type) {
  Tensor bits = key;
  Shape shape(type.rank(), 1);
  for (int d = 0; d < type.rank(); ++d) {
    shape[d] = type.shape[d];
    bits = Hash(bits, Iota(shape, d).WithAxes(d + 1 == type.rank() ? type.axes : Axes()));
  }
  return Cast(bits, kF32) * 0x1p-32;
}

// For a product whose result has the letters `kept`. `given` is the delayed scale, or the key of stochastic rounding.
Term Quantize(const Term& x, std::string_view kept, const Rounding& rounding, const Tensor& given = {}) {
  if (!rounding.format) return x;
  const Shape ones(x.values.rank(), 1);
  const bool blocks = rounding.span == Span::kBlock || rounding.span == Span::kParts;
  Tensor bound;
  if (rounding.span == Span::kFixed) {
    bound = Full({kF32, ones}, rounding.range);
  } else if (blocks) {
    bound = LargestInBlock(x, kept, rounding) * rounding.range;
  } else if (rounding.span != Span::kDelayed) {
    bound = Largest(x, rounding.span == Span::kTensor ? "" : kept) * rounding.range;
  }
  const Tensor scale = bound ? ScaleFor(bound, rounding) : Reshape(given, ones);
  Tensor scaled = Cast(x.values, kF32) / scale;
  if (rounding.stochastic && given) scaled = scaled + Noise(given, x.values.type());
  const Tensor values = Nearest(rounding.format, scaled);
  if (blocks) return {values * scale, x.letters};
  return {Cast(values, kBF16), x.letters, scale, rounding.format, bound};
}

// Multiplies y by the term's scale.
Tensor Rescale(const Tensor& y, std::string_view letters, const Term& term) {
  if (!term.scale) return y;
  Shape shape;
  size_t next = 0;
  for (const char letter : letters) {
    const size_t d = term.letters.find(letter);
    shape.push_back(d == std::string::npos ? 1 : term.scale.shape()[d]);
    if (d == std::string::npos) continue;
    Require(std::exchange(next, d) <= d, "the projection in {} reorders dimensions, and cannot be quantized",
            y.node().layer);
  }
  return Cast(y, kF32) * Reshape(term.scale, shape);
}

Tensor Multiply(const Term& a, const Term& b, const std::string& out, const Type& type) {
  const EinsumOp einsum(a.letters, b.letters, out, type.axes);
  const DType common = a.values.dtype() == b.values.dtype() ? a.values.dtype() : kF32;
  const Tensor product = a.format && b.format
                             ? Emit<NarrowProductOp>({a.values, b.values}, einsum, a.format, b.format)
                             : Emit<EinsumOp>({Cast(a.values, common), Cast(b.values, common)}, einsum);
  return Cast(Rescale(Rescale(product, out, a), out, b), type.dtype);
}

// An operand of the forward product.
struct Factor {
  Term plain;
  Rounding rounding;
  Term rounded;
};

// The gradient of `own`, from that of the output.
Tensor GradientOf(const Factor& own, const Factor& other, Term gradient, const Rounding& rounding, const Scheme& scheme,
                  const Tensor& given) {
  const std::string& kept = own.plain.letters;
  Term partner = other.rounded;
  if (scheme.rounds_afresh) {
    Rounding again = rounding;
    again.stochastic = false;
    if (again.format) again.format = other.rounding.format;
    partner = Quantize(other.plain, kept, again);
  } else if (!scheme.delayed()) {  // The partner's scale varies along this sum, so the gradient takes it on.
    gradient.values = Rescale(gradient.values, gradient.letters, partner);
    partner.scale = {};
  }
  Tensor result = Multiply(Quantize(gradient, kept, rounding, given), partner, kept, own.plain.values.type());
  if (!scheme.clips_gradients || (own.rounding.span != Span::kFixed && own.rounding.range >= 1)) return result;
  return Select(Less(own.rounded.bound, Cast(Abs(own.plain.values), kF32)), 0, result);
}

}  // namespace

Linearized QuantizedEinsumOp::Linearize(const Tensors& inputs, const std::vector<bool>& /*active*/) const {
  const auto delayed = [&](int i, const Rounding& rounding) {
    return scheme.delayed() ? DelayedScale{inputs[2 + 2 * i], inputs[3 + 2 * i], rounding.format}.Current() : Tensor();
  };
  const auto factor = [&](int i, const std::string& letters, const Rounding& rounding) {
    const Term plain{inputs[i], letters};
    return Factor{plain, rounding, Quantize(plain, einsum.out, rounding, delayed(i, rounding))};
  };
  const auto seen = [](const Term& term) { return Reshape(Largest(term, ""), {1}); };
  const Factor x = factor(0, einsum.left, scheme.input);
  const Factor w = factor(1, einsum.right, scheme.kernel);
  const Tensor seen_in_x = scheme.delayed() ? seen(x.plain) : Tensor();  // Now, or x would be kept for it.
  const Tensor gradient_scale = delayed(2, scheme.gradient_to_input);
  const Tensor key = scheme.stochastic() && inputs.size() > 2 ? inputs[2] : Tensor();

  const Pullback pullback = [=, scheme = scheme, out = einsum.out](const Tensors& cotangents) {
    const Term dy{cotangents[0], out};
    const auto given = [&](double use) { return key ? Hash(key, use) : gradient_scale; };
    Tensors gradients{GradientOf(x, w, dy, scheme.gradient_to_input, scheme, given(0)),
                      GradientOf(w, x, dy, scheme.gradient_to_kernel, scheme, given(1))};
    if (scheme.delayed()) gradients.insert(gradients.end(), {{}, seen_in_x, {}, seen(w.plain), {}, seen(dy)});
    return gradients;
  };
  return {{Multiply(x.rounded, w.rounded, einsum.out, Infer(inputs)[0])}, pullback};
}

}  // namespace weft

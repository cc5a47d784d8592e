#include "weft/graph/ops/packed.h"

#include <algorithm>

#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/routed.h"
#include "weft/graph/ops/source.h"

namespace weft {
namespace {

using enum Packing;

constexpr std::array<std::string_view, 5> kNames{"float32", "float16", "bfloat16", "int8", "int4"};

double Real(int64_t n) { return static_cast<double>(n); }

Shape WithLast(Shape shape, const Shape& last) {
  shape.pop_back();
  shape.insert(shape.end(), last.begin(), last.end());
  return shape;
}

// The integers that the words hold, as float32. Their last dimension stands for the first `depths` of a column.
Tensor Integers(Packing packing, const Tensor& words, int64_t depths) {
  const Array places(kI32, {depths});
  for (int64_t k = 0; k < depths; ++k) places.ints()[k] = 1 << (k % 4 * 8 + (packing == kInt4 ? k / 4 % 2 * 4 : 0));
  const Tensor place = Literal(places);
  const double range = 1 << BitsOf(packing);
  const Tensor shifted = words / place - Less(Remainder(words, place), 0);  // Rounded down, as a shift would.
  const Tensor low = Remainder(shifted, range);
  return Cast(low + Less(low, 0) * range, kF32) - range / 2;
}

Tensors MatrixOf(const PackedProductOp& op, const Tensors& inputs) {
  return {inputs.begin() + 1, inputs.end() - (op.routed ? 1 : 0)};
}

// float32 [any experts, panels, blocks, words, 16, numbers in a word]
Tensor Unpack(const Tensors& matrix) {
  const Tensor& values = matrix[0];
  const Packing packing = *PackingOf(values.type());
  const int64_t numbers = NumbersInWord(packing);
  const Shape words = WithLast(values.shape(), {kBlockDepth / numbers, kPanelColumns, 1});
  if (!HasScales(packing)) return Reshape(Cast(values, kF32), WithLast(words, {numbers}));
  return Integers(packing, Reshape(values, words), numbers) *
         Reshape(Cast(matrix[1], kF32), WithLast(values.shape(), {1, kPanelColumns, 1}));
}

// The elements at these flat indices.
Tensor Pick(const Tensor& x, const Tensor& indices) {
  Require(x.count() <= INT32_MAX, "{} is too large to be a packed embedding", x);
  return Reshape(Take(Reshape(x, {x.count(), 1}), indices), indices.shape());
}

}  // namespace

std::string_view Name(Packing packing) { return kNames[static_cast<int>(packing)]; }

Packing ParsePacking(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  Require(found != kNames.end(), "weights cannot be packed as {}", name);
  return static_cast<Packing>(found - kNames.begin());
}

Types PackedTypes(Packing packing, int64_t depth, int64_t columns) {
  const int64_t panels = (columns + kPanelColumns - 1) / kPanelColumns;
  const int64_t blocks = (depth + kBlockDepth - 1) / kBlockDepth;
  constexpr int64_t kNumbers = kPanelColumns * kBlockDepth;
  if (!HasScales(packing)) return {{ParseDType(Name(packing)), {panels, blocks, kNumbers}}};
  return {{kI32, {panels, blocks, kNumbers / NumbersInWord(packing)}}, {kF16, {panels, blocks, kPanelColumns}}};
}

std::optional<Packing> PackingOf(const Type& values) {
  for (const Packing packing : {kFloat32, kFloat16, kBFloat16, kInt8, kInt4}) {
    const Type block = PackedTypes(packing, 1, 1)[0];
    if (values.rank() >= 3 && values.dtype == block.dtype && values.shape.back() == block.shape.back()) return packing;
  }
  return std::nullopt;
}

Types PackedProductOp::Infer(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  const std::optional<Packing> packing = PackingOf(inputs[1].type());
  Require(packing && IsFloat(x.dtype()) && x.size(-1) % kBlockDepth == 0, "{} cannot project {}", inputs[1], x);
  const int64_t columns = inputs[1].size(-3) * kPanelColumns;
  Types types = PackedTypes(*packing, x.size(-1), columns);
  if (routed) {
    for (Type& type : types) type.shape.insert(type.shape.begin(), inputs[1].size(0));
  }
  Require(std::ranges::equal(types, MatrixOf(*this, inputs), &Type::Matches, {}, &Tensor::type),
          "{} is not a packed matrix that can project {}", inputs[1], x);
  if (!routed) return {{x.dtype(), WithLast(x.shape(), {columns})}};
  return RoutedProductOp().Infer({x, Parameter({x.dtype(), {inputs[1].size(0), x.size(-1), columns}}), inputs.back()});
}

Tensors PackedProductOp::Define(const Tensors& inputs) const {
  const Tensors packed = MatrixOf(*this, inputs);
  const Tensor matrix = Unpack(packed);
  const Type type = Infer(inputs)[0];
  const int64_t depth = inputs[0].size(-1);
  Tensor x = Reshape(Cast(inputs[0], kF32), {inputs[0].count() / depth, depth / kBlockDepth, kBlockDepth});
  if (packed.size() == 2) {
    const Tensor step = Max(MaxOver(Abs(x), 2) * kStep, kSmallestStep);
    x = Round(x / step) * step;
  }
  if (routed) {
    const Tensor plain = Reshape(Transpose(matrix, {0, 2, 3, 5, 1, 4}), {matrix.size(0), depth, type.shape.back()});
    return {Cast(RoutedProduct(Reshape(x, inputs[0].shape()), plain, inputs.back()), type.dtype)};
  }
  const Tensor y = Einsum("mbwn,pbwcn->mpc", Reshape(x, WithLast(x.shape(), {matrix.size(2), matrix.size(4)})), matrix);
  return {Cast(Reshape(y, type.shape), type.dtype)};
}

Tensor PackedProduct(const Tensor& x, const Tensors& matrix, int64_t columns, const Tensor& experts) {
  const int last = x.rank() - 1;
  const int64_t padding = matrix[0].size(-2) * kBlockDepth - x.size(last);
  Tensors inputs{padding == 0 ? x : Concat({x, Full({x.dtype(), WithLast(x.shape(), {padding})}, 0)}, last)};
  inputs.insert(inputs.end(), matrix.begin(), matrix.end());
  if (experts) inputs.push_back(experts);
  const Tensor y = Emit<PackedProductOp>(inputs, static_cast<bool>(experts));
  return y.size(last) == columns ? y : Slice(y, last, 0, columns);
}

Tensor TakeColumns(const Tensors& matrix, const Tensor& ids, int64_t depth) {
  const Packing packing = *PackingOf(matrix[0].type());
  const Tensor id = ExpandDims(ids, -1);
  // Where each number is, in a tensor whose rows have `width` elements a column and hold `numbers` of its numbers.
  const auto pick = [&](const Tensor& from, int64_t numbers, int64_t width) {
    const Array offsets(kI32, {depth});
    for (int64_t k = 0; k < depth; ++k) offsets.Set(k, Real(k / numbers * kPanelColumns * width + k % width));
    const Tensor panel = id / kPanelColumns * Real(from.count() / from.size(0));
    return Pick(from, panel + Remainder(id, kPanelColumns) * Real(width) + Literal(offsets));
  };
  const int64_t numbers = NumbersInWord(packing);
  if (!HasScales(packing)) return Cast(pick(matrix[0], numbers, numbers), kF32);
  return Integers(packing, pick(matrix[0], numbers, 1), depth) * Cast(pick(matrix[1], kBlockDepth, 1), kF32);
}

}  // namespace weft

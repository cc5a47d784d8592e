#include "weft/nn/weights.h"

#include <cmath>
#include <numbers>

#include "weft/base/random.h"
#include "weft/base/thread_pool.h"

namespace weft {
namespace {

double Draw(const Initializer& initializer, const Random& random, int64_t index) {
  constexpr double kTruncatedDeviation = 0.87962566103423978;  // Of a unit normal cut at -2 and 2.
  switch (initializer.kind) {
    case Initializer::Kind::kNormal:
      return initializer.value * random.Normal(index);
    case Initializer::Kind::kTruncatedNormal:
      return initializer.value / kTruncatedDeviation * random.TruncatedNormal(index);
    case Initializer::Kind::kUniform:
      return initializer.value * std::numbers::sqrt3 * (2 * random.Uniform(index) - 1);
    case Initializer::Kind::kLogOfUniform:
      return std::log(initializer.value * random.Uniform(index));
    case Initializer::Kind::kConstant:
    case Initializer::Kind::kTable:
      break;
  }
  return initializer.value;
}

int64_t IndexInWhole(const Piece& piece, const Shape& whole, int64_t index) {
  const Shape& shape = piece.array.shape();
  int64_t result = 0;
  int64_t stride = 1;
  for (size_t axis = whole.size(); axis-- > 0; index /= shape[axis], stride *= whole[axis]) {
    result += (piece.offset[axis] + index % shape[axis]) * stride;
  }
  return result;
}

}  // namespace

Tensors ParametersOf(const Weights& weights) {
  Tensors parameters;
  for (const Weight& weight : weights) parameters.push_back(weight.parameter);
  return parameters;
}

int64_t CountParameters(const Weights& weights) {
  int64_t count = 0;
  for (const Weight& weight : weights) count += weight.learned ? weight.parameter.count() : 0;
  return count;
}

NamedArrays AllocateWeights(const Weights& weights) {
  NamedArrays arrays;
  for (const Weight& weight : weights) arrays[weight.name] = Array(weight.parameter.dtype(), weight.parameter.shape());
  return arrays;
}

void InitializeWeights(const Weights& weights, uint64_t seed, const NamedPieces& into,
                       std::span<const int32_t> token_classes) {
  ThreadPool pool;
  for (const Weight& weight : weights) {
    const Pieces& pieces = into.at(weight.name);
    const Random random = Random(seed).Fork(weight.name);
    const Initializer& initializer = weight.initializer;
    const Array table = initializer.table ? initializer.table(token_classes) : Array();
    const auto value = [&](int64_t index) {
      return initializer.table ? table.At(index % table.count()) : Draw(initializer, random, index);
    };
    for (const Piece& piece : pieces.local) {
      const int64_t width = piece.array.shape().back();
      pool.ForRanges(piece.array.count() / width, (1 << 16) / width + 1, [&](int64_t begin, int64_t end, int) {
        for (int64_t i = begin * width; i < end * width; i += width) {
          const int64_t first = IndexInWhole(piece, pieces.shape, i);
          for (int64_t j = 0; j < width; ++j) piece.array.Set(i + j, value(first + j));
        }
      });
    }
  }
}

}  // namespace weft

#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "weft/base/pieces.h"
#include "weft/graph/tensor.h"

namespace weft {

struct Initializer {
  enum class Kind : uint8_t { kConstant, kNormal, kTruncatedNormal, kUniform, kLogOfUniform, kTable };
  Kind kind;
  double value;  // The constant, or the standard deviation.
  std::function<Array(std::span<const int32_t> token_classes)> table = nullptr;

  static Initializer Constant(double value) { return {Kind::kConstant, value}; }
  static Initializer Normal(double deviation) { return {Kind::kNormal, deviation}; }
  static Initializer Truncated(double deviation) { return {Kind::kTruncatedNormal, deviation}; }
  static Initializer Uniform(double deviation) { return {Kind::kUniform, deviation}; }
  static Initializer LogOfUniform(double bound) { return {Kind::kLogOfUniform, bound}; }  // Between 0 and the bound.
  static Initializer Table(decltype(table) make) { return {Kind::kTable, 0, std::move(make)}; }
};

inline double InverseRoot(int64_t size) { return 1 / std::sqrt(static_cast<double>(size)); }
inline Initializer ByInputs(int64_t inputs) { return Initializer::Normal(InverseRoot(inputs)); }

struct Weight {
  std::string name;  // MaxText's path, as in "decoder/layers/mlp/wo/kernel".
  Tensor parameter;  // Layers are stacked on axis 0.
  Initializer initializer;
  bool learned = true;  // Else it is float32 and no parameter: no optimizer touches it, though a step's effects may.
};
using Weights = std::vector<Weight>;

Tensors ParametersOf(const Weights& weights);
int64_t CountParameters(const Weights& weights);

// An array of zeros for each.
NamedArrays AllocateWeights(const Weights& weights);

// Each element is a function of the seed, its weight's name and its index, and of nothing else. A table instead
// follows from which tokens read alike, if that is known.
void InitializeWeights(const Weights& weights, uint64_t seed, const NamedPieces& into,
                       std::span<const int32_t> token_classes = {});

}  // namespace weft

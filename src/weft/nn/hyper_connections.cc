#include "weft/nn/hyper_connections.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/axes.h"
#include "weft/nn/layers.h"

namespace weft {
namespace {

constexpr double kEpsilon = 1e-6;

// All streams side by side after a norm, in float32: what the coefficients are computed from.
Tensor Joined(const Scope& scope, const Tensor& x, const NormOptions& norm) {
  return Norm(scope, Reshape(Cast(x, kF32), {x.size(0), x.size(1), x.size(2) * x.size(3)}), norm);
}

struct Names {
  std::string_view matrix, scale, bias;
};

// [batch, length, shape...]: a bias, plus a share of a projection that starts small.
Tensor Coefficients(const Scope& scope, const Names& names, const Tensor& joined, const Shape& shape) {
  const auto weight = [&](std::string_view name, const std::vector<Dim>& dims, const Initializer& initializer) {
    return Cast(scope.Weight(name, dims, initializer), kF32);
  };
  const int64_t width = joined.size(2);
  const Tensor matrix = weight(names.matrix, {{axes::kEmbed, width}, {"", Count(shape)}}, ByInputs(width));
  const Tensor scale = weight(names.scale, {{"", 1}}, Initializer::Constant(0.01));
  Axes axes = axes::Residual();
  axes.back() = "";
  Shape whole{joined.size(0), joined.size(1)};
  std::vector<Dim> dims;
  for (const int64_t size : shape) {
    whole.push_back(size);
    dims.push_back({"", size});
  }
  const Tensor projected = Reshape(Einsum("bti,io->bto", joined, matrix, axes), whole);
  return scale * projected + weight(names.bias, dims, Initializer::Constant(0));
}

Tensor Blend(const Tensor& x, const Tensor& logits) {
  return Einsum("bts,btse->bte", Cast(Sigmoid(logits) + kEpsilon, x.dtype()), x, axes::Residual());
}

Tensor Softmax(const Tensor& x, int axis) {
  const Tensor powers = Exp(x - StopGradient(MaxOver(x, axis)));
  return powers / Sum(powers, axis);
}

// Scales rows and columns in turn. Meanwhile tokens are the last axis, so that the many small sums are of vectors.
Tensor Sinkhorn(const Tensor& logits, int64_t iterations) {
  Tensor matrix = Softmax(Transpose(logits, {2, 3, 0, 1}), 1) + kEpsilon;
  for (int64_t i = 0; i < 2 * iterations - 1; ++i) matrix = matrix / (Sum(matrix, i % 2 == 0 ? 0 : 1) + kEpsilon);
  return Transpose(matrix, {2, 3, 0, 1});
}

// [size!, size, size], in lexicographic order.
Array Permutations(int64_t size) {
  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::vector<float> matrices;
  for (bool more = true; more; more = std::ranges::next_permutation(order).found) {
    for (const int64_t one : order) {
      for (int64_t column = 0; column < size; ++column) matrices.push_back(column == one ? 1 : 0);
    }
  }
  return Array::Floats({std::ssize(matrices) / size / size, size, size}, matrices);
}

// [batch, length, from, to]
Tensor Mixing(const Scope& scope, const Tensor& joined, const HyperConnectionOptions& o) {
  const Names names{"res_alpha", "res_alpha_scale", "res_beta"};
  if (!o.lite) return Sinkhorn(Coefficients(scope, names, joined, {o.streams, o.streams}), o.sinkhorn_iterations);
  const Tensor all = Literal(Permutations(o.streams));
  return Einsum("btp,pij->btij", Softmax(Coefficients(scope, names, joined, {all.size(0)}), 2), all);
}

}  // namespace

Tensor ExpandStreams(const Tensor& x, int64_t streams) {
  if (streams == 1) return x;
  return Broadcast(ExpandDims(x, 2), {x.size(0), x.size(1), streams, x.size(2)}).WithAxes(axes::Streams());
}

Tensor SumStreams(const Tensor& x) { return x.rank() == 3 ? x : Squeeze(Sum(x, 2), 2).WithAxes(axes::Residual()); }

Tensor BlendStreams(const Scope& scope, const Tensor& x, double norm_epsilon) {
  if (x.rank() == 3) return x;
  const Tensor joined = Joined(scope, x, {.epsilon = norm_epsilon, .learned = false});
  return Blend(x, Coefficients(scope, {"hc_fn", "hc_scale", "hc_base"}, joined, {x.size(2)}));
}

Tensor HyperConnect(const Scope& scope, const Tensor& x, const HyperConnectionOptions& o,
                    const std::function<Tensor(const Tensor&)>& branch) {
  if (o.streams == 1) return x + branch(x);
  const Tensor joined = Joined(scope / "mhc_norm", x, {.epsilon = o.norm_epsilon, .learned = o.learned_norm});
  const Tensor read = Coefficients(scope, {"pre_alpha", "pre_alpha_scale", "pre_beta"}, joined, {o.streams});
  const Tensor write = Coefficients(scope, {"post_alpha", "post_alpha_scale", "post_beta"}, joined, {o.streams});
  const Tensor mixing = Cast(Mixing(scope, joined, o), x.dtype());
  const Tensor output = ExpandDims(branch(Blend(x, read)), 2);
  return Einsum("btij,btie->btje", mixing, x, axes::Streams()) +
         ExpandDims(Cast(2 * Sigmoid(write), x.dtype()), 3) * output;
}

double HyperConnectionFlops(const HyperConnectionOptions& o, int64_t width) {
  const auto n = static_cast<double>(o.streams);
  return o.streams == 1 ? 0 : static_cast<double>(width) * n * (2 * n * n + 6 * n + 3);
}

}  // namespace weft

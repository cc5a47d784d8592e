#include "weft/nn/engram.h"

#include <cmath>
#include <numeric>

#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/nn/axes.h"
#include "weft/nn/history.h"
#include "weft/nn/layers.h"
#include "weft/nn/ngram_hashes.h"

namespace weft {
namespace {

// [batch, length, tables * head size]
Tensor LookUp(const Scope& scope, const Pass& pass, int64_t layer, const EngramOptions& o) {
  const std::vector<int64_t> rows = EngramRows(o, layer);
  const Dim all{axes::kVocab, std::reduce(rows.begin(), rows.end())};
  const Tensor table = (scope / "multi_head_embedding" / "embedding")
                           .Weight("embedding", {all, {axes::kEmbedVocab, o.head_size}}, Initializer::Normal(1));
  const Tensor found = Take(table, EngramAddresses(scope, pass, layer, o));
  return Reshape(found, {found.size(0), found.size(1), found.size(2) * o.head_size});
}

// Each stream has a scale of its own.
Tensor NormStreams(const Scope& scope, const Tensor& x, double epsilon) {
  const Tensor scale = scope.Weight("scale", {{"", x.size(2)}, {axes::kNorm, x.size(3)}}, Initializer::Constant(1));
  return Norm(scope, x, {.epsilon = epsilon, .learned = false}) * Cast(scale, x.dtype());
}

}  // namespace

Tensor Engram(const Scope& scope, const Pass& pass, const Tensor& x, int64_t layer, const EngramOptions& o) {
  const Tensor streams = x.rank() == 3 ? ExpandDims(x, 2) : x;
  const int64_t count = streams.size(2);
  const Dim width{axes::kEmbed, x.size(-1)};
  const Tensor memory = Cast(LookUp(scope, pass, layer, o), x.dtype()).WithAxes(axes::Hidden());
  const auto project = [&](std::string_view name, const std::vector<Dim>& outputs, Axes axes) {
    return Dense(scope / name, memory, {{axes::kMlp, memory.size(2)}}, outputs, ByInputs(memory.size(2)), /*bias=*/true,
                 std::move(axes));
  };

  // Each stream takes as much of the memory as it agrees with it. The root keeps the gate from saturating.
  const Tensor key =
      NormStreams(scope / "k_norm", project("key_proj", {{"", count}, width}, axes::Streams()), o.norm_epsilon);
  const Tensor query = NormStreams(scope / "q_norm", streams, o.norm_epsilon);
  const Tensor score = Sum(Cast(query, kF32) * Cast(key, kF32), 3) / std::sqrt(static_cast<double>(width.size));
  const Tensor root = Sqrt(Max(Abs(score), 1e-6));
  const Tensor gate = Cast(Sigmoid(Select(Less(score, 0), -root, root)), x.dtype());
  const Tensor gated = ExpandDims(project("value_proj", {width}, axes::Residual()), 2) * gate;

  const Scope smoothing = scope / "short_conv";
  const Tensor normed = NormStreams(smoothing / "norm", gated, o.norm_epsilon);
  const Tensor kernel =
      (smoothing / "conv")
          .Weight("kernel", {{"", o.taps}, {"", 1}, {"", count * width.size}}, Initializer::Constant(0));
  const Tensor smoothed = CausalConvolution(smoothing, pass, Reshape(normed, {x.size(0), x.size(1), kernel.size(2)}),
                                            kernel, /*stride=*/std::ssize(o.least_rows) + 1);
  return Reshape(gated, x.shape()) + Reshape(Activate("silu", smoothed), x.shape());
}

}  // namespace weft

#include "weft/nn/experts.h"

#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/routed.h"
#include "weft/nn/axes.h"

namespace weft {
namespace {

Initializer ByFanIn(int64_t inputs, const ExpertsOptions& o) {
  return Initializer::Truncated(o.router.initial_gain * InverseRoot(inputs));
}

// Of y [batch, length, active, width].
Tensor SumOfChoices(const Tensor& y, bool float32) {
  if (float32) return Sum(y, 2);
  Tensor sum = Slice(y, 2, 0, 1);
  for (int64_t i = 1; i < y.size(2); ++i) sum = sum + Slice(y, 2, i, i + 1);
  return sum;
}

}  // namespace

Tensor Experts(const Scope& scope, const Tensor& x, const Routing& routing, const ExpertsOptions& o) {
  const Tensor& ids = routing.experts;
  const Dim experts{axes::kExperts, o.router.experts};
  const Dim embed{axes::kEmbedExperts, x.size(-1)};
  const Dim mlp{axes::kMlpExperts, o.width};
  const auto product = [&](const std::string& name, const Tensor& rows, const Dim& from, const Dim& to) {
    return RoutedProduct(rows, Cast(scope.Weight(name, {experts, from, to}, ByFanIn(from.size, o)), x.dtype()), ids);
  };
  const auto bias = [&](const std::string& name, int64_t size) {
    return Cast(scope.Weight(name + "_bias", {experts, {"", size}}, Initializer::Constant(0)), x.dtype());
  };

  Tensor weights = ExpandDims(routing.weights, 3);
  if (o.expert_scales) {
    const Tensor scales = scope.Weight("per_expert_scale", {experts}, Initializer::Constant(1));
    weights = weights * RoutedRows(ExpandDims(Cast(scales, kF32), 1), ids);
  }
  weights = Cast(weights, x.dtype());

  Tensor rows = ForEachChoice(x, o.router.active);
  if (o.weighs_inputs) rows = rows * weights;
  const Tensor both = o.fused ? product("wi", rows, embed, {axes::kMlpExperts, 2 * o.width}) : Tensor();
  const auto branch = [&](int64_t i) {
    const std::string name = fmt::format("wi_{}", i);
    Tensor y = both ? Slice(both, 3, i * o.width, (i + 1) * o.width) : product(name, rows, embed, mlp);
    y = (o.bias ? y + RoutedRows(bias(name, o.width), ids) : y).Named("mlp" + name);
    return o.float32 ? Cast(y, kF32) : y;
  };
  const Tensor gate = branch(0);
  const Tensor up = branch(1);
  const Tensor hidden =
      Cast(o.hidden ? o.hidden(gate, up) : Gate(o.activations[0], gate, Activate(o.activations[1], up)), x.dtype());

  // Weighing the hidden value is the same as weighing the output, and spares the backward pass that output.
  Tensor y = product("wo", o.weighs_inputs ? hidden : hidden * weights, mlp, embed);
  if (o.bias) {
    const Tensor offsets = bias("wo", embed.size);
    y = y + (o.weighs_inputs ? RoutedRows(offsets, ids) : RoutedProduct(weights, ExpandDims(offsets, 1), ids));
  }
  return Squeeze(SumOfChoices(y, o.float32_sum), 2).WithAxes(axes::Residual()).Named("mlpwo");
}

Tensor Experts(const Scope& scope, const Pass& pass, const Tensor& x, const ExpertsOptions& o) {
  return Experts(scope, x, Route(scope, pass, x, o.router), o);
}

Tensor RoutedAndShared(const Scope& scope, const Pass& pass, const Tensor& x, const ExpertsOptions& routed,
                       const MlpOptions& shared) {
  const Tensor y = Experts(scope / "MoeBlock_0", pass, x, routed);
  return shared.width > 0 ? y + Mlp(scope / "shared_experts", pass, x, shared) : y;
}

Tensor RoutedAndGatedShared(const Scope& scope, const Pass& pass, const Tensor& x, const ExpertsOptions& routed,
                            const MlpOptions& shared) {
  Tensor y = Experts(scope / "routed_experts", pass, x, routed);
  if (shared.width <= 0) return y;
  const Tensor gate = Dense(scope / "shared_expert_gate", x, {{axes::kEmbed, x.size(-1)}}, {{"", 1}},
                            ByFanIn(x.size(-1), routed), /*bias=*/false, {axes::Tokens()[0], axes::Tokens()[1], ""});
  return y + Sigmoid(gate) * Mlp(scope / "shared_expert", pass, x, shared);
}

}  // namespace weft

#include "weft/nn/router.h"

#include <cmath>

#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/ranking.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/axes.h"
#include "weft/nn/layers.h"

namespace weft {
namespace {

using Bias = RouterOptions::Bias;
using Score = RouterOptions::Score;

double Real(int64_t n) { return static_cast<double>(n); }

Tensor Softmax(const Tensor& x) {
  const Tensor powers = Exp(x - StopGradient(MaxOver(x, -1)));
  return powers / Sum(powers, -1);
}

Tensor Normalized(const Tensor& x) { return x / (Sum(x, -1) + 1e-20); }

Tensor Scores(const Tensor& logits, Score score) {
  if (score == Score::kSoftmax) return Softmax(logits);
  return score == Score::kSigmoid ? Sigmoid(logits) : Sqrt(Softplus(logits));
}

// [batch, length, size]: ones at the indices.
Tensor Marked(const Tensor& indices, int64_t size) {
  return ScatterAlong(Full(indices.type().As(kF32), 1), indices, size);
}

Tensor Choose(Tensor merits, const RouterOptions& o) {
  merits = StopGradient(merits);
  if (o.groups > 1) {
    const Tensor grouped = Reshape(merits, {merits.size(0), merits.size(1), o.groups, o.experts / o.groups});
    const Tensor group_merits = Squeeze(Sum(TopK(grouped, o.group_best).values, 3), 3);
    const Tensor open = Less(0, Marked(TopK(group_merits, o.active_groups).indices, o.groups));
    merits = Reshape(Select(ExpandDims(open, 3), grouped, -1e30), merits.shape());
  }
  return TopK(merits, o.active).indices;
}

// The lot follows from a token, its position and the layer, so it is the same on any mesh and in decoding.
Tensor DrawExperts(const Scope& scope, const Pass& pass, const RouterOptions& o) {
  const Tensor key = scope.Fork(ExpandDims(Hash(pass.tokens, pass.positions), 2));
  return TopK(Cast(Hash(key, Iota({o.experts}, 0)), kF32), o.active).indices;
}

// The mean over rows of experts * sum(share of the row's choices * mean probability), which is 1 for an even load.
// Nothing follows the sum over rows, of which a pipeline has only some at a time.
SideLoss BalanceLoss(const Tensor& taken, const Tensor& probabilities, const Tensor& real, const RouterOptions& o) {
  const Tensor tokens = Max(Sum(real, 1), 1);
  const Tensor terms = (Sum(taken, 1) / tokens) * (Sum(probabilities * real, 1) / tokens);
  return {.name = "moe_lb_loss",
          .sum = SumAll(terms * (o.balance_weight * Real(o.experts) / Real(o.active))),
          .count = [](const Tensor& segments, const Tensor&) { return SumAll(Min(Sum(segments, 1), 1)); },
          .averaged = !o.megatron_loss};
}

// How many tokens chose each expert, which the step reports and evens out by the bias.
Statistic Load(const Tensor& taken, const std::string& bias_path, double bias_rate) {
  const auto use = [=](const Tensor& load, StepEffects& effects) {
    const Tensor even = Mean(load, -1);
    effects.ReportLargest("experts/max_load", load / Max(even, 1e-9));
    effects.ReportLargest("experts/idle", Sum(Cast(Equal(load, 0), kF32), -1));
    const auto bias = effects.weights.find(bias_path);
    if (bias_rate == 0 || bias == effects.weights.end()) return;
    const Tensor excess = load * Real(load.size(-1)) - Sum(load, -1);  // No division, so that a tie is exact.
    bias->second = bias->second + Cast(Less(excess, 0) - Less(0, excess), kF32) * bias_rate;
  };
  return {.value = Reshape(Sum(Sum(taken, 1), 0), {taken.size(2)}), .use = use};
}

// For each choice, whether its expert still has room for it in the row.
Tensor WithinCapacity(const Scope& scope, const Tensor& taken, const Tensor& experts, const RouterOptions& o) {
  const double share = std::ceil(Real(taken.size(1) * o.active) / Real(o.experts));
  const double capacity = std::floor(share * o.capacity_factor);
  const Tensor load = Sum(taken, 1);
  const auto use = [](const Tensor& counts, StepEffects& effects) {
    effects.ReportLargest("experts/dropped", Slice(counts, -1, 0, 1) / Max(Slice(counts, -1, 1, 2), 1));
  };
  const auto total = [](const Tensor& x) { return Reshape(SumAll(x), {1}); };
  scope.Observe({.value = Concat({total(Max(load - capacity, 0)), total(load)}, 0), .use = use});
  return Less(TakeAlong(CumSum(taken, 1), experts), capacity + 0.5);
}

}  // namespace

Routing Route(const Scope& scope, const Pass& pass, const Tensor& x, const RouterOptions& o, const Tensor& chosen) {
  const Scope gate = scope / "gate";
  const Dim outputs{"", o.experts};
  const Tensor logits = Cast(Dense(gate, o.float32 ? Cast(x, kF32) : x, {{axes::kEmbedRouter, x.size(-1)}}, {outputs},
                                   Initializer::Truncated(o.initial_gain * InverseRoot(x.size(-1))),
                                   o.bias == Bias::kOfLogits, {axes::Tokens()[0], axes::Tokens()[1], ""}),
                             kF32);
  const Tensor scores = Scores(logits, o.score);
  const Tensor merits = o.bias == Bias::kOfChoice ? scores + gate.Buffer("bias", {outputs}) : scores;
  // Logits rank as scores do, and have no ties from rounding.
  Tensor experts = chosen ? chosen : Choose(o.bias == Bias::kOfChoice || o.groups > 1 ? merits : logits, o);
  if (o.random) experts = DrawExperts(scope, pass, o);

  Tensor weights = TakeAlong(scores, experts);
  if (o.normalize) weights = o.score == Score::kSoftmax ? Softmax(TakeAlong(logits, experts)) : Normalized(weights);
  if (o.scale != 1) weights = weights * o.scale;
  if (pass.paging != nullptr) return {experts, weights};

  const Tensor is_real = ExpandDims(pass.real, 2);
  const Tensor real = Cast(is_real, kF32);
  const Tensor taken = Marked(experts, o.experts) * real;
  if (!chosen) scope.Observe(Load(taken, gate.PathOf("bias"), o.bias_rate));
  if (!chosen && o.balance_weight > 0) {
    scope.AddLoss(o.megatron_loss ? BalanceLoss(Marked(TopK(scores, o.active).indices, o.experts) * real,
                                                Normalized(scores), real, o)
                                  : BalanceLoss(taken, o.score == Score::kSoftmax ? scores : Softmax(merits), real, o));
  }
  if (o.capacity_factor > 0) experts = Select(WithinCapacity(scope, taken, experts, o) * is_real, experts, -1);
  return {experts, weights};
}

}  // namespace weft

#include "weft/optim/optimizer.h"

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"

namespace weft {
namespace {

struct Scalars {
  Tensor rate, clip, count;
};

// Adds the weight's next value and its slots to the update. Returns that value's sum of squares if it comes free.
Tensor Step(const Recipe& recipe, const Tensor& weight, const Tensor& gradient, const Scalars& s, Update& update) {
  const int index = static_cast<int>(update.weights.size());
  const Tensor rate = recipe.rate_factor == 1 ? s.rate : s.rate * recipe.rate_factor;
  // In float16 a small gradient's square is zero, and the update would be divided by it.
  const Type moment = weight.type().As(weight.dtype() == kF16 ? kF32 : weight.dtype());
  const Tensor mu = Parameter(moment.As(recipe.mu_dtype.value_or(moment.dtype)));
  if (recipe.muon) {
    const MuonUpdate next = Muon(*recipe.muon, weight, Cast(gradient, kF32) * s.clip, mu, rate, s.count);
    update.weights.push_back(next.weight);
    update.slots.push_back({"mu", index, mu, next.momentum});
    update.directions[index] = next.direction;
    return {};
  }
  if (!recipe.adamw) {
    update.weights.push_back(Cast(Cast(weight, kF32) - rate * s.clip * Cast(gradient, kF32), weight.dtype()));
    return {};
  }
  const Tensor nu = Parameter(moment);
  const Tensors next = Apply(
      std::make_shared<AdamWOp>(*recipe.adamw),
      {weight, gradient, mu, nu, rate, s.clip, 1 - Pow(recipe.adamw->b1, s.count), 1 - Pow(recipe.adamw->b2, s.count)});
  update.weights.push_back(next[0]);
  update.slots.insert(update.slots.end(), {{"mu", index, mu, next[1]}, {"nu", index, nu, next[2]}});
  return next[3];
}

}  // namespace

Update Optimize(const OptimizerOptions& options, const Tensors& weights, const Tensors& gradients, const Tensor& loss,
                const Tensor& rate, Tensor count) {
  Update update{.directions = Tensors(weights.size())};
  Tensor squares = Full({kF32}, 0);
  for (const Tensor& gradient : gradients) squares = gradient ? squares + SumSquares(gradient) : squares;
  update.raw_gradient_norm = Sqrt(squares);
  const Tensor clip =
      options.clip_norm > 0 ? options.clip_norm / Max(update.raw_gradient_norm, options.clip_norm) : Full({kF32}, 1);
  update.gradient_norm = clip * update.raw_gradient_norm;

  Tensor usual;
  if (options.spikes) {
    SpikeVerdict verdict = JudgeStep(*options.spikes, loss, update.raw_gradient_norm);
    usual = verdict.usual;
    count = verdict.count;
    update.slots = std::move(verdict.slots);
    update.skipped = Cast(1 - usual, kF32);
  }

  squares = Full({kF32}, 0);
  for (size_t i = 0; i < weights.size(); ++i) {
    const size_t first_slot = update.slots.size();
    Tensor own;
    if (gradients[i]) {
      own = Step(options.recipes[i], weights[i], gradients[i], {rate, clip, count}, update);
    } else {
      update.weights.push_back(weights[i]);
    }
    if (usual && gradients[i]) {
      for (Slot& slot : std::span(update.slots).subspan(first_slot))
        slot.next = Select(usual, slot.next, slot.parameter);
      update.weights[i] = Select(usual, update.weights[i], weights[i]);
      own = {};
    }
    if (!options.recipes[i].is_parameter) continue;
    squares = squares + (own ? own : SumSquares(update.weights[i]));
  }
  update.weight_norm = Sqrt(squares);
  return update;
}

}  // namespace weft

#include "weft/graph/ops/cross_entropy.h"

#include "weft/graph/autodiff.h"
#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/rewrite.h"

namespace weft {

Tensor Logits(const Head& head) {
  const auto& [hidden, table, options] = head;
  const Tensor product = Einsum(options.tied ? "bte,ve->btv" : "bte,ev->btv", hidden, Cast(table, hidden.dtype()));
  return SoftCap(options.scale * Cast(product, kF32), options.soft_cap);
}

Types CrossEntropyOp::Infer(const Tensors& inputs) const {
  const Tensor& hidden = inputs[0];
  const Tensor& table = inputs[1];
  Require(hidden.rank() == 3 && table.rank() == 2 && IsFloat(hidden.dtype()) && IsFloat(table.dtype()) &&
              table.size(options.tied ? 1 : 0) == hidden.size(2),
          "{} cannot project {}", table, hidden);
  const Type tokens{kF32, {hidden.size(0), hidden.size(1)}};
  Require(inputs[2].type().Matches(tokens.As(kI32)), "targets {} do not go with {}", inputs[2], hidden);
  Require(inputs[3].type().Matches(tokens), "weights {} do not go with {}", inputs[3], hidden);
  Types types{{kF32}, tokens, tokens};
  if (with_gradients) types.push_back(hidden.type());
  if (with_gradients && !frozen_table) types.push_back(table.type().As(kF32));
  return types;
}

Tensors CrossEntropyOp::Define(const Tensors& inputs) const {
  if (with_gradients) {
    const Function plain = Definition(CrossEntropyOp(options, z_loss, false), inputs);
    auto [outputs, pullback] = weft::Linearize(plain, inputs, {true, !frozen_table, false, false});
    const Tensors gradients = pullback({Full({kF32}, 1)});
    outputs.push_back(gradients[0]);
    if (!frozen_table) outputs.push_back(Cast(gradients[1], kF32));
    return outputs;
  }
  const Tensor logits = Logits({inputs[0], inputs[1], options});
  const Tensor top = StopGradient(MaxOver(logits, 2));
  const Tensor log_sum = Squeeze(top + Ln(Sum(Exp(logits - top), 2)), 2);
  const Tensor is_target = Equal(Iota({logits.size(2)}, 0), ExpandDims(inputs[2], 2));
  const Tensor idle = Equal(inputs[3], 0);
  const Tensor cross_entropy = Select(idle, 0, log_sum - Squeeze(Sum(Select(is_target, logits, 0), 2), 2));
  const Tensor z = Select(idle, 0, z_loss * log_sum * log_sum);
  return {SumAll(inputs[3] * (cross_entropy + z)), cross_entropy, z};
}

Linearized CrossEntropyOp::Linearize(const Tensors& inputs, const std::vector<bool>& active) const {
  const auto op = std::make_shared<CrossEntropyOp>(options, z_loss, true);
  op->frozen_table = !active[1];
  const auto gradients = [inputs](const Tensors& outputs, const Tensor& scale) {
    Tensors scaled(outputs.begin() + 3, outputs.end());
    for (size_t i = 0; i < scaled.size(); ++i) {
      scaled[i] = Cast(IsFullOf(scale, 1) ? scaled[i] : scale * Cast(scaled[i], kF32), inputs[i].dtype());
    }
    return scaled;
  };
  if (by_token) {
    return {Apply(shared_from_this(), inputs), [=](const Tensors& cotangents) {
              const Tensor weights = Select(Equal(inputs[3], 0), 0, cotangents[1]);
              return gradients(Apply(op, {inputs[0], inputs[1], inputs[2], weights}), Full({kF32}, 1));
            }};
  }
  const Tensors all = Apply(op, inputs);
  return {{all[0], all[1], all[2]},
          [=](const Tensors& cotangents) { return gradients(all, OnlyCotangent(*op, cotangents)); }};
}

Loss CrossEntropy(const Head& head, const Tensor& targets, const Tensor& weights, float z_loss) {
  const Tensor total = Emit<CrossEntropyOp>({head.hidden, head.table, targets, weights}, head.options, z_loss, false);
  return {total, total.Sibling(1), total.Sibling(2)};
}

Tensor LogProbabilities(const Head& head, const Tensor& targets, const Tensor& scored) {
  const auto op = std::make_shared<CrossEntropyOp>(head.options, 0, false);
  op->by_token = true;
  return -Apply(op, {head.hidden, head.table, targets, Cast(scored, kF32)})[1];
}

}  // namespace weft

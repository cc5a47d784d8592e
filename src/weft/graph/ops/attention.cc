#include "weft/graph/ops/attention.h"

#include "weft/graph/autodiff.h"
#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"

namespace weft {
namespace {

// In float32, with the heads that share a key head on an axis of their own.
Tensor Grouped(const Tensor& x, const Tensor& k) {
  return Reshape(Cast(x, kF32), {x.size(0), x.size(1), k.size(2), x.size(2) / k.size(2), x.size(3)});
}

Tensor Products(const Tensor& q, const Tensor& k) { return Einsum("btkgd,bskd->btkgs", Grouped(q, k), Cast(k, kF32)); }

Tensor Scores(const Tensors& inputs, const AttentionOptions& options) {
  return SoftCap(options.scale * Products(inputs[0], inputs[1]), options.soft_cap);
}

Tensor Seen(const Tensors& inputs, const AttentionOptions& options) {
  const Tensor key = Iota({inputs[1].size(1)}, 0);
  const auto before = [&](const Tensor& bound) {
    return Less(key, Reshape(bound, {bound.size(0), bound.size(1), 1, 1, 1}));
  };
  Tensor in_range = Less(before(inputs[3]), before(inputs[4]));
  if (options.block == 0) return in_range;
  const Tensor chosen = ChosenKeys({inputs[3], inputs[4], inputs.back(), options.block}, key);
  const int64_t kv_heads = chosen.size(2) == 1 ? 1 : inputs[1].size(2);
  return in_range * Reshape(chosen, {chosen.size(0), chosen.size(1), kv_heads, chosen.size(2) / kv_heads, key.count()});
}

Tensors ButLast(const Tensors& tensors) { return {tensors.begin(), tensors.end() - 1}; }

// Keeping one without the other would save nothing.
Tensors NamedContext(const Tensors& outputs) { return {outputs[0].Named("context"), outputs[1].Named("context")}; }

}  // namespace

Tensor ChosenKeys(const KeyRange& range, const Tensor& places) {
  const Shape& shape = range.chosen.shape();
  const auto block = static_cast<double>(range.block);
  const auto blocks = static_cast<double>(shape[3]);
  const Tensor offset = ExpandDims(Remainder(Max(range.first, 0), block), 2);
  const Tensor query = Reshape(Iota({shape[0] * shape[1]}, 0), offset.shape());
  const Tensor table = Reshape(Transpose(range.chosen, {0, 1, 3, 2}), {range.chosen.count() / shape[2], shape[2]});
  return Transpose(Take(table, query * blocks + Min(Max(places - offset, 0) / block, blocks - 1)), {0, 1, 3, 2});
}

Types AttentionOp::Infer(const Tensors& inputs) const {
  const Tensor& q = inputs[0];
  const Tensor& k = inputs[1];
  Require(q.rank() == 4 && k.rank() == 4 && IsFloat(q.dtype()) && q.dtype() == k.dtype() && q.size(0) == k.size(0) &&
              q.size(2) % k.size(2) == 0 && q.size(3) == k.size(3),
          "queries {} do not go with keys {}", q, k);
  const Tensor& v = inputs[2];
  Require(v.type().Matches({k.dtype(), {k.size(0), k.size(1), k.size(2), v.size(-1)}}),
          "values {} do not go with keys {}", v, k);
  for (const Tensor& bound : {inputs[3], inputs[4]}) {
    Require(bound.type().Matches({kI32, {q.size(0), q.size(1)}}), "key range {} does not go with queries {}", bound, q);
  }
  if (options.block > 0) {
    const Tensor& chosen = inputs.back();
    const int64_t heads = chosen.rank() == 4 && chosen.size(2) == 1 ? 1 : q.size(2);
    Require(chosen.type().Matches({kI32, {q.size(0), q.size(1), heads, (k.size(1) - 1) / options.block + 1}}),
            "{} cannot choose for queries {} among blocks of {} of keys {}", chosen, q, options.block, k);
  }
  Type context = q.type();
  context.shape.back() = v.size(3);
  Type log_sum = q.type().As(kF32);
  log_sum.shape.pop_back();
  if (!log_sum.axes.empty()) log_sum.axes.pop_back();
  return {context, log_sum};
}

Tensors AttentionOp::Define(const Tensors& inputs) const {
  const Tensor& q = inputs[0];
  const Tensor seen = Seen(inputs, options);
  const Tensor scores = Select(seen, Scores(inputs, options), kMasked);
  const Tensor top = StopGradient(MaxOver(scores, -1));
  const Tensor weights = Select(seen, Exp(scores - top), 0);
  const Tensor sum = Sum(weights, -1);
  const Tensor total = Select(Equal(sum, 0), 1, sum);
  const Tensor context = Einsum("btkgs,bskd->btkgd", weights / total, Cast(inputs[2], kF32));
  return {Cast(Reshape(context, {q.size(0), q.size(1), q.size(2), inputs[2].size(3)}), q.dtype()),
          Reshape(top + Ln(total), {q.size(0), q.size(1), q.size(2)})};
}

Tensors AttentionOp::DefineGradient(const Tensors& inputs) const {
  const Tensor& k = inputs[1];
  const Tensor cotangent = Grouped(inputs[5], k);
  const Tensor scores = Scores(inputs, options);
  const Tensor weights = Select(Seen(inputs, options), Exp(scores - Grouped(ExpandDims(inputs[7], 3), k)), 0);
  const Tensor mean = Sum(cotangent * Grouped(inputs[6], k), -1);
  Tensor slope = options.scale * weights * (Einsum("btkgd,bskd->btkgs", cotangent, Cast(inputs[2], kF32)) - mean);
  if (options.soft_cap != 0) slope = slope * (1 - scores * scores / (options.soft_cap * options.soft_cap));
  return {Cast(Reshape(Einsum("btkgs,bskd->btkgd", slope, Cast(k, kF32)), inputs[0].shape()), k.dtype()),
          Cast(Einsum("btkgs,btkgd->bskd", slope, Grouped(inputs[0], k)), k.dtype()),
          Cast(Einsum("btkgs,btkgd->bskd", weights, cotangent), k.dtype())};
}

Tensors AttentionOp::Gradients(const Tensors& inputs, const Tensor& cotangent, const Tensors& outputs) const {
  Tensors rest{cotangent, outputs[0], outputs[1]};
  rest.insert(rest.end(), inputs.begin() + kInputs, inputs.end());
  return ApplyGradient(*this, {inputs.begin(), inputs.begin() + kInputs}, rest);
}

Linearized AttentionOp::Linearize(const Tensors& inputs, const std::vector<bool>& /*active*/) const {
  const Tensors outputs = NamedContext(Apply(shared_from_this(), inputs));
  return {outputs, [op = *this, inputs, outputs](const Tensors& cotangents) {
            return op.Gradients(inputs, OnlyCotangent(op, cotangents), outputs);
          }};
}

Tensors AddSinks(const Tensors& outputs, const Tensor& sinks) {
  const Tensor sink = Cast(sinks, kF32);
  const Tensor top = Max(outputs[1], sink);
  const Tensor log_sum = top + Ln(Exp(outputs[1] - top) + Exp(sink - top));
  return {Cast(Cast(outputs[0], kF32) * ExpandDims(Exp(outputs[1] - log_sum), 3), outputs[0].dtype()), log_sum};
}

Types SinkAttentionOp::Infer(const Tensors& inputs) const {
  const Types types = plain.Infer(ButLast(inputs));
  Require(inputs.back().shape() == Shape{inputs[0].size(2)}, "sinks {} do not go with queries {}", inputs.back(),
          inputs[0]);
  return types;
}

Tensors SinkAttentionOp::Define(const Tensors& inputs) const {
  return AddSinks(Apply(std::make_shared<AttentionOp>(plain), ButLast(inputs)), inputs.back());
}

// The sink is one key more, so the plain gradient gives the others' share.
Linearized SinkAttentionOp::Linearize(const Tensors& inputs, const std::vector<bool>& /*active*/) const {
  const Tensors outputs = NamedContext(Define(inputs));
  return {outputs, [op = plain, inputs, outputs](const Tensors& cotangents) {
            const Tensor& cotangent = OnlyCotangent(op, cotangents);
            const Tensor& sinks = inputs.back();
            Tensors gradients = op.Gradients(ButLast(inputs), cotangent, outputs);
            const Tensor mean = Squeeze(Sum(Cast(cotangent, kF32) * Cast(outputs[0], kF32), 3), 3);
            const Tensor slopes = -mean * Exp(Cast(sinks, kF32) - outputs[1]);
            gradients.resize(inputs.size());
            gradients.back() = Cast(Reshape(Sum(Sum(slopes, 1), 0), sinks.shape()), sinks.dtype());
            return gradients;
          }};
}

Tensor Attention(const Tensor& q, const Tensor& k, const Tensor& v, const KeyRange& range, AttentionOptions options,
                 const Tensor& sinks) {
  Tensors inputs{q, k, v, range.first, range.end};
  options.block = range.block;
  if (range.block > 0) inputs.push_back(range.chosen);
  if (!sinks) return Emit<AttentionOp>(inputs, options);
  inputs.push_back(sinks);
  return Emit<SinkAttentionOp>(inputs, options);
}

Tensor AllScores(const Tensor& q, const Tensor& k) {
  return Reshape(Products(q, k), {q.size(0), q.size(1), q.size(2), k.size(1)});
}

// The log-sum-exp of scores that are magnified enough is their largest, to float32's precision.
Tensor LargestScores(const Tensor& q, const Tensor& k, const KeyRange& range, AttentionOptions options) {
  constexpr float kMagnified = 0x1p24F;
  options.scale *= kMagnified;
  options.soft_cap = 0;
  const Tensor keys = StopGradient(k);
  return Attention(StopGradient(q), keys, Slice(keys, 3, 0, 1), range, options).Sibling(1) / kMagnified;
}

}  // namespace weft

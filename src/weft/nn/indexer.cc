#include "weft/nn/indexer.h"

#include <cmath>

#include "weft/graph/autodiff.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/ranking.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/axes.h"
#include "weft/nn/layers.h"

namespace weft {
namespace {

// The sum of `term`, [batch, length, heads, keys], over the heads of tensors [batch, length, heads, size]. It is made
// a head at a time, since all at once would take as many times the memory, unless the tokens are few.
Tensor SumOverHeads(const Tensors& all, const std::function<Tensor(const Tensors&)>& term) {
  const int64_t heads = all[0].size(2);
  if (all[0].size(0) * all[0].size(1) <= heads) return Squeeze(Sum(term(all), 2), 2);
  const Axes tokens = axes::Tokens();
  Tensors stacks;
  for (const Tensor& x : all) {
    stacks.push_back(Transpose(x, {2, 0, 1, 3}).WithAxes({"", tokens[0], tokens[1], ""}));
  }
  ScanBuilder scan(heads);
  Tensors one;
  for (const Tensor& stack : stacks) one.push_back(ExpandDims(scan.Slice(stack), 2));
  const Tensor own = Squeeze(term(one), 2);
  return scan.Finish({scan.Carry(Full(own.type(), 0)) + own})[0];
}

Tensor LogSoftmax(const Tensor& scores, const Tensor& seen) {
  const Tensor masked = Select(seen, scores, AttentionOp::kMasked);
  const Tensor shifted = masked - StopGradient(MaxOver(masked, -1));
  return shifted - Ln(Sum(Exp(shifted), -1));
}

}  // namespace

Tensor RateKeys(const Scope& scope, const Tensor& x, const Tensor& q,
                const std::function<Tensor(const Tensor&)>& score) {
  const Tensor weights = Dense(scope / "weights_proj", Cast(x, kF32), {{axes::kEmbedAttention, x.size(-1)}},
                               {{"", q.size(2)}}, ByInputs(x.size(-1)), false, axes::Latent());
  const double gain = InverseRoot(q.size(2) * q.size(3));
  return SumOverHeads({q, ExpandDims(weights * gain, 3)},
                      [&](const Tensors& some) { return Max(score(some[0]), 0) * some[1]; });
}

Tensor KeysInRange(const KeyRange& range, int64_t keys) {
  const Tensor key = Iota({keys}, 0);
  const Tensor within = Less(Less(key, ExpandDims(range.first, 2)), Less(key, ExpandDims(range.end, 2)));
  return range.chosen ? Select(Squeeze(ChosenKeys(range, key), 2), within, 0) : within;
}

Tensor BestKeys(const Tensor& ratings, const KeyRange& range, int64_t count) {
  const int64_t keys = ratings.size(2);
  Tensor seen = KeysInRange(range, keys);
  if (keys <= count) return seen;

  const Tensor masked = Select(seen, StopGradient(ratings), AttentionOp::kMasked);
  const Tensor plain = Select(Equal(masked, 0), 0, masked);  // XLA would rank +0 above -0.
  const Top best = TopK(plain, count);
  const Tensor least = Slice(best.values, 2, count - 1, count);
  const Tensor last = Slice(best.indices, 2, count - 1, count);
  return seen * Select(Equal(plain, least), Less(Iota({keys}, 0), last + 1), Less(least, plain));
}

void TeachIndexer(const Scope& scope, const Pass& pass, const Tensor& ratings, const Tensor& seen, const Tensor& q,
                  const Tensor& k, double scale, double weight, int64_t blind) {
  const Tensor keys = StopGradient(k);
  Tensors heads{StopGradient(q)};
  if (k.size(2) > 1) heads.push_back(keys);
  const auto attention = [&](const Tensors& some) {
    return Exp(LogSoftmax(scale * AllScores(some[0], some.size() > 1 ? some[1] : keys), ExpandDims(seen, 2)));
  };
  const Tensor target = SumOverHeads(heads, attention) / static_cast<double>(q.size(2));
  const Tensor terms = Select(seen, target * (Ln(Max(target, 1e-30)) - LogSoftmax(ratings, seen)), 0);
  const auto count = [blind](const Tensor& segments, const Tensor& /*scored*/) {
    const KeyRange all = Pass::OverPackedRows(segments, segments).keys;
    return SumAll(Less(0, segments) * Less(static_cast<double>(blind), all.end - all.first));
  };
  scope.AddLoss({"indexer_loss", weight * SumAll(Select(pass.real, Squeeze(Sum(terms, 2), 2), 0)), count});
}

}  // namespace weft

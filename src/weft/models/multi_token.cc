#include "weft/models/multi_token.h"

#include <cmath>

#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/ranking.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/axes.h"

namespace weft {
namespace {

// A column's entry `depth` places on, or 0 past the end of the document. `starts` tells documents apart.
Tensor Ahead(const Tensor& column, const Tensor& starts, int64_t depth) {
  const auto shifted = [&](const Tensor& x) {
    const Tensor longer = Concat({x, Full({kI32, {x.size(0), depth}}, -1)}, 1);
    return Slice(longer, 1, depth, longer.size(1));
  };
  return Select(Equal(shifted(starts), starts), shifted(column), 0).WithAxes(axes::Tokens());
}

// How often a further layer's likeliest token is the one that the model itself then finds likeliest, in percent.
SideLoss Acceptance(const Head& model, const Head& further, const Pass& pass, int64_t depth) {
  const auto likeliest = [](const Head& head) { return Squeeze(TopK(Logits(head), 1).indices, 2); };
  const Tensor& starts = pass.keys.first;
  const Tensor agree = Equal(likeliest(further), Ahead(likeliest(model), starts, depth));
  const auto count = [depth](const Tensor& segments, const Tensor& scored) {
    return SumAll(Ahead(scored, Pass::OverPackedRows(segments, segments).keys.first, depth));
  };
  return {"mtp_acceptance_rate_percent", 100 * SumAll(Cast(agree * Ahead(pass.scored, starts, depth), kF32)), count};
}

}  // namespace

void PredictFurther(const Scope& root, const Config& c, const Parts& p, const Pass& pass, Tensor hidden,
                    const std::function<Tensor(const Tensor&)>& embed, Head head) {
  const Tensor& starts = pass.keys.first;
  const Head model = head;
  Tensor sum = Full({kF32}, 0);
  for (int64_t depth = 1; depth <= c.mtp_num_layers; ++depth) {
    const auto at = [&](std::string_view name) { return root / FurtherPath(depth, name); };
    const Tensor both = Concat({Norm(at("embedding_norm"), embed(Ahead(pass.tokens, starts, depth)), p.norm),
                                Norm(at("hidden_state_norm"), hidden, p.norm)},
                               2);
    hidden = Dense(at("projection"), both, {{axes::kEmbed, both.size(2)}}, {{"", c.emb_dim}},
                   Initializer::Truncated(InverseRoot(both.size(2))), false, axes::Residual());
    hidden = FamilyOf(c).further_layer(at("transformer_layer"), c, p, pass, hidden);
    head.hidden = Cast(Norm(at("final_norm"), hidden, p.norm), model.hidden.dtype());
    if (!pass.targets) continue;
    if (pass.evaluates && depth == c.mtp_eval_target_module) root.AddLoss(Acceptance(model, head, pass, depth));
    sum = sum +
          CrossEntropy(head, Ahead(pass.targets, starts, depth), Cast(Ahead(pass.scored, starts, depth), kF32)).total;
  }
  const auto count = [depths = c.mtp_num_layers](const Tensor& segments, const Tensor& scored) {
    const Tensor firsts = Pass::OverPackedRows(segments, segments).keys.first;
    Tensor targets = Ahead(scored, firsts, 1);
    for (int64_t depth = 2; depth <= depths; ++depth) targets = targets + Ahead(scored, firsts, depth);
    return SumAll(Cast(targets, kF32));
  };
  if (pass.targets) root.AddLoss({"mtp_loss", c.mtp_loss_scaling_factor * sum, count});
}

}  // namespace weft

#include "weft/nn/latent_attention.h"

#include <cmath>

#include "weft/graph/autodiff.h"
#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/axes.h"

namespace weft {
namespace {

using LatentOptions = LatentAttentionOptions;

Tensor Project(const Scope& scope, const Tensor& x, std::string_view from, const std::vector<Dim>& outputs, Axes axes) {
  return Dense(scope, x, {{from, x.size(-1)}}, outputs, ByInputs(x.size(-1)), false, std::move(axes));
}

Tensor Leading(const Tensor& x, int64_t count) { return Slice(x, x.rank() - 1, 0, count); }
Tensor After(const Tensor& x, int64_t count) { return Slice(x, x.rank() - 1, count, x.size(-1)); }

// V3.2's indexer. It reads the model's values and sends no gradient back to them.
Tensor Ratings(const Scope& scope, Pass pass, const Tensor& input, const Tensor& query_latent,
               const IndexerOptions& o) {
  pass.rotation.interleaved = o.interleaved;
  const Tensor x = StopGradient(input);
  const Axes tokens = axes::Tokens();
  const Tensor q = Project(scope / "wq_b", StopGradient(query_latent), axes::kQueryLatent,
                           {{"", o.heads}, {axes::kKv, o.head_size}}, {tokens[0], tokens[1], "", ""});
  const Tensor k = Project(scope / "wk", x, axes::kEmbedAttention, {{axes::kKv, o.head_size}}, axes::Latent());
  const KeysAndValues keys =
      pass.Remember(scope, ExpandDims(Norm(scope / "k_norm", k, {.epsilon = 1e-6, .centered = true}), 2), {});
  return RateKeys(scope, x, q, [&](const Tensor& some) { return pass.Scores(some, keys); });
}

// After the step, each head whose largest score passed the limit has its scores scaled back to it. Query and key share
// that factor, except in the rotating part, whose key belongs to all heads.
void ClipScores(const Scope& scope, const Pass& pass, const Tensor& q, const Tensor& k, const LatentOptions& o) {
  const Tensor each = LargestScores(pass.Rotated(q), pass.Rotated(k), pass.keys, {static_cast<float>(o.scale)});
  const Tensor largest = MaxOver(MaxOver(Select(ExpandDims(pass.real, 2), each, 0), 1), 0);
  const std::string query = scope.PathOf(o.query_rank > 0 ? "wq_b/kernel" : "query/kernel");
  const std::string key = scope.PathOf("wkv_b/kernel");
  const auto clip = [query, key, o](const Tensor& whole, StepEffects& effects) {
    effects.ReportLargest("learning/max_logits", whole);
    const Tensor factor = o.score_limit / Max(whole, o.score_limit);
    const auto shrink = [&](const std::string& path, const Operand& rest) {
      const auto found = effects.weights.find(path);
      if (found == effects.weights.end()) return;
      Tensor& kernel = found->second;
      const Tensor still = Less(Iota({kernel.size(-1)}, 0), static_cast<double>(o.still_size));
      kernel = Cast(Cast(kernel, kF32) * Select(still, Sqrt(factor), rest), kernel.dtype());
    };
    shrink(query, factor);
    shrink(key, 1);
  };
  scope.Observe({Reshape(largest, {1, o.heads, 1}), Reduction::kMax, clip});
}

}  // namespace

// Pass rotates a head's leading elements, so here the rotating part comes first.
Tensor LatentAttention(const Scope& scope, const Pass& whole, const Tensor& x, const LatentOptions& o) {
  const auto narrow = [&](std::string_view name, int64_t size) {
    return Project(scope / name, x, axes::kEmbedAttention, {{"", size}}, axes::Latent());
  };
  const std::vector<Dim> query_heads{{axes::kQueryHeads, o.heads}, {axes::kKv, o.still_size + o.rotary_size}};
  const Tensor query_latent =
      o.query_rank > 0 ? Norm(scope / "q_norm", narrow("wq_a", o.query_rank), o.norm) : Tensor();
  const Tensor query = query_latent
                           ? Project(scope / "wq_b", query_latent, axes::kQueryLatent, query_heads, axes::PerHead())
                           : Project(scope / "query", x, axes::kEmbedAttention, query_heads, axes::PerHead());
  const Tensor compressed = narrow("wkv_a", o.kv_rank + o.rotary_size);
  const Tensor latent = Norm(scope / "kv_norm", Leading(compressed, o.kv_rank), o.norm);
  const Tensor rotary_key = ExpandDims(After(compressed, o.kv_rank), 2);
  const Tensor expansion = Cast((scope / "wkv_b")
                                    .Weight("kernel",
                                            {{axes::kKvLatent, o.kv_rank},
                                             {axes::kKvHeads, o.heads},
                                             {axes::kKvHeadDim, o.still_size + o.value_size}},
                                            ByInputs(o.kv_rank)),
                                x.dtype());

  Pass pass = whole;
  Tensor ratings;
  Tensor seen;
  const bool teaches = o.indexer.loss_weight > 0 && whole.targets;
  if (o.indexer.heads > 0) {
    ratings = Ratings(scope / "indexer", whole, x, query_latent, o.indexer);
    const int64_t keys = ratings.size(2);
    const int64_t count = teaches && o.indexer.warms_up ? keys : o.indexer.count;
    seen = BestKeys(ratings, whole.keys, count);
    if (count < keys) pass = whole.Choosing(ExpandDims(seen, 2), 1);
  }

  const AttentionOptions options{static_cast<float>(o.scale)};
  Tensor context;
  if (pass.paging != nullptr) {
    // The expansion moves to the two ends, and all heads attend to the latent itself.
    const Tensor absorbed =
        Einsum("bthd,rhd->bthr", Leading(query, o.still_size), Leading(expansion, o.still_size), axes::PerHead());
    const Tensor mixed = pass.Attend(scope, Concat({After(query, o.still_size), absorbed}, 3),
                                     Concat({rotary_key, ExpandDims(latent, 2)}, 3), {}, options);
    context = Einsum("bthr,rhd->bthd", After(mixed, o.rotary_size), After(expansion, o.still_size), axes::PerHead());
  } else {
    const Tensor kv = Einsum("bti,ixy->btxy", latent, expansion, axes::PerHead());
    const Tensor q = Concat({After(query, o.still_size), Leading(query, o.still_size)}, 3);
    const Tensor shared = Broadcast(rotary_key, {x.size(0), x.size(1), o.heads, o.rotary_size});
    const Tensor k = Concat({shared, Leading(kv, o.still_size)}, 3);
    context = pass.Attend(scope, q, k, After(kv, o.still_size), options);
    if (o.score_limit > 0) ClipScores(scope, pass, q, k, o);
    if (teaches) {
      TeachIndexer(scope, pass, ratings, seen, pass.Rotated(q), pass.Rotated(k), o.scale, o.indexer.loss_weight);
    }
  }
  return Dense(scope / "out", context, {{axes::kHeads, o.heads}, {axes::kKv, o.value_size}},
               {{axes::kEmbedAttention, x.size(-1)}}, ByInputs(o.heads * o.value_size), false, axes::Residual())
      .Named("out_proj");
}

}  // namespace weft

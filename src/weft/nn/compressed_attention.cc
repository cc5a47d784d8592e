#include "weft/nn/compressed_attention.h"

#include <cmath>

#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/axes.h"
#include "weft/nn/history.h"
#include "weft/nn/paging.h"

namespace weft {
namespace {

using Options = CompressedAttentionOptions;

Tensor Narrow(const Scope& scope, const Tensor& x, int64_t size) {
  return Dense(scope, x, {{axes::kEmbedAttention, x.size(-1)}}, {{"", size}}, ByInputs(x.size(-1)), false,
               axes::Latent());
}

// Here it is a head's last elements that rotate.
Tensor Turned(const Tensor& x, const Rotation& rotation) {
  const int64_t still = x.size(3) - 2 * rotation.cos.size(2);
  if (still == 0) return Rope(x, rotation);
  return Concat({Slice(x, 3, 0, still), Rope(Slice(x, 3, still, x.size(3)), rotation)}, 3);
}

// Where summaries lie. A document's tokens make groups from its start, and the last token of a group closes a summary.
// In decoding each token has a slot, which counts if it closes one. In a row, such tokens are at least `ratio` apart,
// so a slot for each `ratio` tokens is enough, and a document's summaries take consecutive slots.
class Slots {
 public:
  Slots(const Pass& pass, int64_t ratio) : pass_(pass), ratio_(ratio), depth_(pass.keys.end - 1 - pass.keys.first) {
    Require(!pass.keys.chosen, "a layer that summarizes its past cannot leave some of it out");
    const auto step = static_cast<double>(ratio);
    const Tensor first = pass.paging != nullptr ? pass.keys.first : (pass.keys.first + (step - 1)) / step;
    seen_ = {first, first + (depth_ + 1) / step};
  }

  const KeyRange& seen() const { return seen_; }
  const Tensor& depth() const { return depth_; }  // Each token's place in its document.

  // [batch, slots]: a column's entry for the token that closes each.
  Tensor OfCloser(const Tensor& column) const {
    if (pass_.paging != nullptr) return column;
    const Tensor closes = Equal(Remainder(depth_ + 1, static_cast<double>(ratio_)), 0);
    const Tensor sums = Sum(Blocks(ExpandDims(Select(closes, column, 0), 2), 0), 2);
    return Reshape(sums, {sums.size(0), sums.size(1)});
  }

  // Tokens among which are the last `groups` groups of each slot, [batch, slots, n, features], and how far before its
  // closing token each is, [batch, slots, n] or [n].
  std::pair<Tensor, Tensor> Nearby(const Scope& scope, const Tensor& x, int64_t groups) const {
    if (pass_.paging != nullptr) return {Recent(scope, *pass_.paging, x, groups * ratio_), Iota({groups * ratio_}, 0)};
    Tensors blocks;
    for (int64_t back = groups; back >= 0; --back) blocks.push_back(Blocks(x, back));
    const Tensor in_block = OfCloser(Remainder(pass_.keys.end - 1, static_cast<double>(ratio_)));
    const Tensor closer = ExpandDims(in_block, 2) + static_cast<double>(groups * ratio_);
    return {Concat(blocks, 2), closer - Iota({(groups + 1) * ratio_}, 0)};
  }

 private:
  // x [batch, length, features] as [batch, slots, ratio, features], where a slot has the block `back` before its own.
  Tensor Blocks(const Tensor& x, int64_t back) const {
    const int64_t slots = (x.size(1) - 1) / ratio_ + 1;
    const auto zeros = [&](int64_t count) { return Full({x.dtype(), {x.size(0), count, x.size(2)}}, 0); };
    const Tensor padded = Concat({zeros(back * ratio_ + 1), x, zeros(ratio_)}, 1);
    return Reshape(Slice(padded, 1, 1, 1 + slots * ratio_), {x.size(0), slots, ratio_, x.size(2)});
  }

  const Pass& pass_;
  int64_t ratio_;
  Tensor depth_;
  KeyRange seen_;
};

// [batch, slots, 1, size]. Each feature is a softmax-weighted sum over a group, at the position of the group's first
// token. Where summaries overlap, a token offers one half of its features to the next summary and one to its own.
Tensor Summaries(const Scope& scope, const Pass& pass, const Slots& slots, const Tensor& x, int64_t size,
                 const Options& o) {
  const int64_t groups = o.indexer.heads > 0 ? 2 : 1;
  const int64_t width = groups * size;
  const auto ratio = static_cast<double>(o.ratio);
  const Tensor bias = scope.Weight("position_bias", {{"", o.ratio}, {"", width}}, Initializer::Constant(0));
  const Tensor values = Cast(Narrow(scope / "kv_proj", x, width), kF32);
  const Tensor gates =
      Cast(Narrow(scope / "gate_proj", x, width), kF32) + Cast(Take(bias, Remainder(slots.depth(), ratio)), kF32);

  const auto [nearby, distance] = slots.Nearby(scope, Concat({values, gates}, 2), groups);
  const Tensor reach = Min(ExpandDims(slots.OfCloser(slots.depth()), 2) + 1, static_cast<double>(groups * o.ratio));
  const Tensor covered = ExpandDims(Less(Less(distance, 0), Less(distance, reach)), 3);
  const auto offered = [&](int64_t start, double otherwise) {
    Tensor part = Slice(nearby, 3, start + width - size, start + width);
    if (groups > 1) part = Select(ExpandDims(Less(distance, ratio), -1), part, Slice(nearby, 3, start, start + size));
    return Select(covered, part, otherwise);
  };
  const Tensor logits = offered(width, AttentionOp::kMasked);
  const Tensor weights = Exp(logits - StopGradient(MaxOver(logits, 2)));
  const Tensor pooled = Cast(Sum(weights * offered(0, 0), 2) / Sum(weights, 2), x.dtype());
  return Turned(Norm(scope / "kv_norm", pooled, o.norm),
                Rotary(slots.OfCloser(pass.positions) - (ratio - 1), o.rotary));
}

// The indexer has summaries of its own. It reads the model's values and sends no gradient back to them.
Tensor Ratings(const Scope& scope, const Pass& pass, const Slots& slots, const Tensor& input,
               const Tensor& query_latent, const Rotation& rotation, const Options& o) {
  const Tensor x = StopGradient(input);
  const int64_t size = o.indexer.head_size;
  const Tensor flat = Dense(scope / "q_proj", StopGradient(query_latent), {{axes::kQueryLatent, o.query_rank}},
                            {{"", o.indexer.heads * size}}, ByInputs(o.query_rank), false, axes::Latent());
  const Tensor q = Turned(Reshape(flat, {x.size(0), x.size(1), o.indexer.heads, size}), rotation);
  const Tensor k = Summaries(scope, pass, slots, x, size, o);
  if (pass.paging == nullptr) return RateKeys(scope, x, q, [&](const Tensor& some) { return AllScores(some, k); });
  const Tensors stored = pass.paging->Store(scope, {}, k, {}, o.ratio);
  return RateKeys(scope, x, q, [&](const Tensor& some) { return pass.paging->Scores(some, stored, slots.seen()); });
}

// One softmax over the window and the summaries. `chosen`, if any, is [batch, length, summaries].
Tensor AttendToBoth(const Scope& scope, const Pass& near, const Tensor& q, const Tensor& kv, const Tensor& summaries,
                    KeyRange far, const Tensor& chosen, const Tensor& sinks, int64_t ratio, AttentionOptions options) {
  if (near.paging == nullptr) {
    const int64_t count = summaries.size(1);
    const Tensor seen = Concat({chosen ? chosen : KeysInRange(far, count), KeysInRange(near.keys, kv.size(1))}, 2);
    const Tensor all = Concat({summaries, kv}, 1);
    return Attention(q, all, all, {far.first, near.keys.end + static_cast<double>(count), ExpandDims(seen, 2), 1},
                     options, sinks);
  }
  Paging& paging = *near.paging;
  if (chosen) far = {far.first, far.end, ExpandDims(chosen, 2), 1};
  const Tensors a = paging.Attend(q, near.Remember(scope, kv, {}).parts, near.keys, options);
  const Tensors b = paging.Attend(q, paging.Store(scope, {}, summaries, {}, ratio), far, options);
  const Tensor top = Max(a[1], b[1]);
  const Tensor log_sum = top + Ln(Exp(a[1] - top) + Exp(b[1] - top));
  const auto share = [&](const Tensors& part) { return Cast(part[0], kF32) * ExpandDims(Exp(part[1] - log_sum), 3); };
  return Cast(AddSinks({share(a) + share(b), log_sum}, sinks)[0], q.dtype());
}

Tensor ProjectOut(const Scope& scope, const Tensor& context, int64_t width, const Options& o) {
  const int64_t inputs = o.heads * o.head_size / o.groups;
  const Tensor grouped = Reshape(context, {context.size(0), context.size(1), o.groups, inputs});
  const Tensor kernel =
      (scope / "o_a_proj")
          .Weight("kernel", {{axes::kEmbedAttention, inputs}, {axes::kHeads, o.groups}, {"", o.group_rank}},
                  ByInputs(inputs));
  const Tensor narrow = Einsum("btgi,igr->btgr", grouped, Cast(kernel, context.dtype()));
  const int64_t all = o.groups * o.group_rank;
  return Dense(scope / "o_b_proj", Reshape(narrow, {narrow.size(0), narrow.size(1), all}), {{axes::kMlp, all}},
               {{axes::kEmbedAttention, width}}, ByInputs(all), false, axes::Residual())
      .Named("out_proj");
}

}  // namespace

Tensor CompressedAttention(const Scope& scope, const Pass& pass, const Tensor& x, const Options& o) {
  const Rotation rotation = Rotary(pass.positions, o.rotary);
  const Tensor query_latent = Norm(scope / "q_norm", Narrow(scope / "wq_a", x, o.query_rank), o.norm);
  const Tensor query =
      Dense(scope / "wq_b", query_latent, {{axes::kQueryLatent, o.query_rank}},
            {{axes::kQueryHeads, o.heads}, {axes::kKv, o.head_size}}, ByInputs(o.query_rank), false, axes::PerHead());
  const Tensor q = Turned(Norm(scope, query, {.epsilon = o.norm.epsilon, .learned = false}), rotation);
  const Tensor kv =
      Turned(ExpandDims(Norm(scope / "kv_norm", Narrow(scope / "wkv", x, o.head_size), o.norm), 2), rotation);
  const Tensor sinks = scope.Weight("sinks", {{"", o.heads}}, Initializer::Constant(0));
  const AttentionOptions options{static_cast<float>(InverseRoot(o.head_size))};
  const Pass near = pass.Sliding(o.window);

  Tensor context;
  if (o.ratio == 0) {
    context = near.Attend(q, near.Remember(scope, kv, pass.paging != nullptr ? Tensor() : kv), options, sinks);
  } else {
    const Scope compressor = scope / (o.indexer.heads > 0 ? "csa_compressor" : "hca_compressor");
    const Slots slots(pass, o.ratio);
    const Tensor summaries = Summaries(compressor, pass, slots, x, o.head_size, o);
    Tensor chosen;
    if (o.indexer.heads > 0) {
      const bool teaches = o.indexer.loss_weight > 0 && pass.targets;
      const Tensor ratings = Ratings(compressor / "indexer", pass, slots, x, query_latent, rotation, o);
      chosen = BestKeys(ratings, slots.seen(), teaches && o.indexer.warms_up ? ratings.size(2) : o.indexer.count);
      if (teaches) {
        TeachIndexer(scope, pass, ratings, chosen, q, summaries, options.scale, o.indexer.loss_weight, o.ratio - 1);
      }
    }
    context = AttendToBoth(scope, near, q, kv, summaries, slots.seen(), chosen, sinks, o.ratio, options);
  }
  // The values were rotated along with the keys. Turning back leaves each its distance from the query.
  return ProjectOut(scope, Turned(context, {rotation.cos, -rotation.sin, rotation.interleaved}), x.size(-1), o);
}

}  // namespace weft

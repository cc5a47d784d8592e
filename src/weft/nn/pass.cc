#include "weft/nn/pass.h"

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/axes.h"
#include "weft/nn/paging.h"

namespace weft {
namespace {

// Each row moved one place on, with its first element repeated.
Tensor Before(const Tensor& rows) { return Slice(Concat({Slice(rows, 1, 0, 1), rows}, 1), 1, 0, rows.size(1)); }

}  // namespace

Pass Pass::OverPackedRows(const Tensor& positions, const Tensor& segments, Remat remat) {
  const Tensor index = Iota(segments.shape(), 1);
  const Tensor first = RunningMax(Select(Equal(segments, Before(segments)), 0, index), 1);
  return {.positions = positions.WithAxes(axes::Tokens()),
          .keys = {first.WithAxes(axes::Tokens()), (index + 1).WithAxes(axes::Tokens())},
          .causal = true,
          .remat = std::move(remat)};
}

Pass Pass::OverPages(Paging& paging) {
  const Tensor index = Iota({1, paging.length}, 1) + paging.start;
  return {
      .positions = index, .keys = {Full(index.type(), 0), index + 1}, .paging = &paging, .longest = paging.capacity};
}

Pass Pass::Sliding(int64_t window) const {
  Pass pass = *this;
  pass.keys.first = Max(keys.first, keys.end - static_cast<double>(window));
  pass.window = this->window == 0 ? window : std::min(this->window, window);
  return pass;
}

Pass Pass::Sliding(const Tensor& window) const {
  Pass pass = *this;
  pass.keys.first = Max(keys.first, keys.end - window);
  pass.causal = false;
  return pass;
}

Pass Pass::Cut(const Tensor& length) const {
  const Tensor earlier_in_row = Remainder(keys.end - 1, length);
  Pass pass = *this;
  pass.keys.first = Max(keys.first, keys.end - 1 - earlier_in_row);
  pass.positions = Min(positions, earlier_in_row);
  return pass;
}

Pass Pass::Chunked(int64_t size) const {
  const Tensor earlier_in_chunk = Remainder(positions, static_cast<double>(size));
  Pass pass = *this;
  pass.keys.first = Max(keys.first, keys.end - 1 - earlier_in_chunk);
  pass.causal = false;
  return pass;
}

Pass Pass::Rotating(const RotaryOptions& options) const {
  Pass pass = *this;
  pass.rotation = Rotary(positions, options);
  return pass;
}

Tensor Pass::Attend(const Scope& scope, Tensor q, Tensor k, const Tensor& v, AttentionOptions options) const {
  if (rotation.cos) {
    q = Rope(q, rotation);
    k = Rope(k, rotation);
  }
  const auto cached = [&](const Tensor& fresh) {
    if (paging == nullptr) return fresh;
    const Type type{fresh.dtype(), {scope.repeats(), longest, fresh.size(2), fresh.size(3)}};
    const Tensors corner{scope.Repetition(), paging->start, {}, {}};
    const Tensor all = scope.Update(type, [&](const Tensor& cache) { return UpdateSlice(cache, fresh, corner); });
    return DynamicSlice(all, corner[0], 1, 0);
  };
  const Tensor all_k = cached(k.Named("key_proj"));
  const Tensor all_v = cached(v.Named("value_proj"));
  options.causal = causal;
  options.window = causal ? window : 0;
  return Attention(q.Named("query_proj"), all_k, all_v, keys, options);
}

Tensor Pass::PreviousTokens(const Scope& scope) const {
  const int64_t length = tokens.size(1);
  if (paging == nullptr) return Select(positions, Before(tokens), -1).WithAxes(axes::Tokens());
  const Tensor history = scope.Update({kI32, {tokens.size(0), longest + 1}}, [&](const Tensor& all) {
    return UpdateSlice(all, tokens, paging->start + 1, 1);
  });
  return Select(positions, DynamicSlice(history, paging->start, length, 1), -1);
}

Tensor Pass::Dropout(const Scope& scope, const Tensor& x) const {
  if (dropout_rate == 0) return x;
  const Tensor kept = Less(dropout_rate, Uniform(scope.Fork(dropout_key), {x.size(2)}));
  return Cast(Cast(x, kF32) * (Cast(kept, kF32) / (1 - dropout_rate)), x.dtype());
}

}  // namespace weft

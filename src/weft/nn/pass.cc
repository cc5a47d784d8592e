#include "weft/nn/pass.h"

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/axes.h"
#include "weft/nn/moba.h"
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
          .real = Less(0, segments).WithAxes(axes::Tokens()),
          .keys = {first.WithAxes(axes::Tokens()), (index + 1).WithAxes(axes::Tokens())},
          .causal = true,
          .remat = std::move(remat)};
}

Pass Pass::OverPages(Paging& paging) {
  const Tensor& positions = paging.positions();
  return {.positions = positions,
          .keys = {Full(positions.type(), 0), positions + 1},
          .paging = &paging,
          .longest = paging.layout().longest};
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
  pass.chunk = size;
  return pass;
}

Pass Pass::Ahead(const Tensor& more) const {
  Pass pass = *this;
  pass.keys.end = keys.end + more;
  pass.causal = false;
  return pass;
}

Pass Pass::Rotating(const RotaryOptions& options) const {
  Pass pass = *this;
  pass.rotation = Rotary(positions, options, shifts);
  return pass;
}

Pass Pass::Mixing(BlockMixture blocks) const {
  Pass pass = *this;
  pass.mixture = blocks;
  return pass;
}

Pass Pass::Choosing(const Tensor& chosen, int64_t block) const {
  Pass pass = *this;
  pass.keys.chosen = chosen;
  pass.keys.block = block;
  return pass;
}

KeysAndValues Pass::Remember(const Scope& scope, const Tensor& k, const Tensor& v) const {
  if (paging != nullptr) return {paging->Store(scope, {window, chunk}, Rotated(k), v)};
  return {{Rotated(k).Named("key_proj"), v ? v.Named("value_proj") : v}};
}

Tensor Pass::Attend(const Tensor& q, const KeysAndValues& memory, AttentionOptions options, const Tensor& sinks) const {
  const Tensor rotated = paging != nullptr ? Rotated(q) : Rotated(q).Named("query_proj");
  const KeyRange range = mixture.size > 0 ? ChooseBlocks(*this, rotated, memory) : keys;
  if (paging != nullptr) {
    const Tensors outputs = paging->Attend(rotated, memory.parts, range, options);
    return (sinks ? AddSinks(outputs, sinks) : outputs)[0];
  }
  options.causal = causal;
  options.window = causal ? window : 0;
  return Attention(rotated, memory.parts[0], memory.parts[1], range, options, sinks);
}

Tensor Pass::Scores(const Tensor& q, const KeysAndValues& memory) const {
  return paging != nullptr ? paging->Scores(Rotated(q), memory.parts, keys) : AllScores(Rotated(q), memory.parts[0]);
}

Tensor Pass::PreviousTokens(const Scope& /*scope*/) const {
  return paging != nullptr ? paging->previous() : Select(positions, Before(tokens), -1).WithAxes(axes::Tokens());
}

Tensor Pass::Dropout(const Scope& scope, const Tensor& x) const {
  if (dropout_rate == 0) return x;
  Tensor kept = Less(dropout_rate, Uniform(scope.Fork(dropout_key), {x.size(-1)}));
  if (x.rank() == 4) kept = ExpandDims(kept, 2);  // A token's streams share a mask.
  return Cast(Cast(x, kF32) * (Cast(kept, kF32) / (1 - dropout_rate)), x.dtype());
}

}  // namespace weft

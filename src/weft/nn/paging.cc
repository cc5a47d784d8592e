#include "weft/nn/paging.h"

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/nn/axes.h"

namespace weft {

Paging::Paging(PageLayout layout, PageFormat format, int64_t tokens, int64_t sequences)
    : layout_(std::move(layout)),
      format_(format),
      rows_(sequences),
      positions_(Parameter({kI32, {1, tokens}})),
      previous_(Parameter(positions_.type())),
      sequences_(Parameter(positions_.type())),
      offsets_(Remainder(Reshape(positions_, {tokens, 1}), static_cast<double>(layout_.page_size))) {}

Paging::Kind& Paging::KindOf(Reach reach) {
  Kind& kind = kinds_[reach];
  if (!kind.table) kind = {Parameter({kI32, {rows_, layout_.columns()}}), Parameter(offsets_.type())};
  return kind;
}

Paging::Place Paging::PlaceBefore(Reach reach, int64_t distance) {
  const Kind& kind = KindOf(reach);
  const auto page_size = static_cast<double>(layout_.page_size);
  const Tensor position = Reshape(positions_, offsets_.shape()) - static_cast<double>(distance);
  const Tensor row = Reshape(sequences_, offsets_.shape()) * static_cast<double>(layout_.columns());
  const Tensor page = Take(Reshape(kind.table, {kind.table.count(), 1}), Squeeze(row + position / page_size, 1));
  return {Select(Less(position, 0), -1, page), Remainder(Max(position, 0), page_size)};
}

Tensor Paging::Update(const Scope& scope, Reach reach, Type page, const std::function<Tensor(const Tensor&)>& update) {
  KindOf(reach).page_bytes += page.bytes();
  page.shape[0] *= layout_.pages.contains(reach) ? layout_.pages.at(reach) : 1;
  return scope.Update(page, update);
}

Tensors Paging::Store(const Scope& scope, Reach reach, const Tensor& k, const Tensor& v) {
  const Kind& kind = KindOf(reach);
  const Tensor layer = scope.Repetition();
  const Tensor places = Concat({kind.pages, Broadcast(layer, offsets_.shape()), offsets_}, 1);

  // `fresh` is [1, tokens, heads, width], and a page has its tokens along axis 3 or 4.
  const auto stored = [&](const Tensor& fresh, int along) {
    Type page{fresh.dtype(), {1, scope.repeats(), fresh.size(2), fresh.size(3), fresh.size(3)}, axes::Cache()};
    page.shape[along] = layout_.page_size;
    return Update(scope, reach, page,
                  [&](const Tensor& old) { return Put(old, {0, 1, along}, places, Squeeze(fresh, 0)); });
  };
  const auto pools = [&](const Tensor& fresh, int along) -> Coded {
    if (format_.coding == PageCoding::kPlain) return {stored(Cast(fresh, format_.dtype), along)};
    const Coded coded = Encode(format_.coding, fresh, format_.scale_each_head);
    return {stored(coded.words, along), stored(coded.scales, 4)};
  };
  const Coded keys = pools(k, 4);
  const Coded values = v ? pools(v, 3) : keys;
  Tensors all{kind.table, layer, keys.words, values.words};
  if (keys.scales) all.insert(all.end(), {keys.scales, values.scales});
  return all;
}

Tensors Paging::Inputs(const Tensor& q, const Tensors& stored, const KeyRange& range) const {
  Tensors inputs{q, range.first, range.end, sequences_};
  inputs.insert(inputs.end(), stored.begin(), stored.end());
  return inputs;
}

Tensors Paging::Attend(const Tensor& q, const Tensors& stored, const KeyRange& range, AttentionOptions options) const {
  Tensors inputs = Inputs(q, stored, range);
  options.block = range.block;
  if (range.block > 0) inputs.push_back(range.chosen);
  return Apply(std::make_shared<PagedAttentionOp>(options, format_.coding, stored[2] == stored[3]), inputs);
}

Tensor Paging::Scores(const Tensor& q, const Tensors& stored, const KeyRange& range) const {
  return Emit<PagedScoresOp>(Inputs(q, stored, range), format_.coding);
}

}  // namespace weft

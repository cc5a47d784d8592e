#include "weft/nn/paging.h"

#include <utility>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"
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

Paging::Place Paging::PlaceBefore(Reach reach, const Operand& distance) {
  const Kind& kind = KindOf(reach);
  const auto page_size = static_cast<double>(layout_.page_size);
  const Tensor position = Reshape(positions_, offsets_.shape()) - distance;
  const Tensor row = Reshape(sequences_, offsets_.shape()) * static_cast<double>(layout_.columns());
  const Tensor page = Squeeze(Take(Reshape(kind.table, {kind.table.count(), 1}), row + position / page_size), 2);
  return {Select(Less(position, 0), -1, page), Remainder(Max(position, 0), page_size)};
}

Tensor Paging::Update(const Scope& scope, Reach reach, Type page, const std::function<Tensor(const Tensor&)>& update) {
  KindOf(reach).page_bytes += page.bytes();
  pools_.push_back(reach);
  page.shape[0] *= layout_.pages.contains(reach) ? layout_.pages.at(reach) : 1;
  return scope.Update(page, update);
}

Tensors Paging::Store(const Scope& scope, Reach reach, const Tensor& k, const Tensor& v, int64_t every) {
  const Kind& kind = KindOf(reach);
  const Tensor layer = scope.Repetition();

  // A key lies in its token's page. If pages have unequal numbers of keys, each is cut into leaves of one key.
  const bool even = layout_.page_size % every == 0;
  const int64_t leaves = even ? 1 : layout_.page_size / every + 1;
  const auto [step, page_size] = std::pair<double, double>(every, layout_.page_size);
  Tensor table = kind.table;
  Tensor leaf = kind.pages;
  Tensor offset = every == 1 ? offsets_ : offsets_ / step;
  if (!even) {
    const int64_t keys = std::max<int64_t>(layout_.columns() * layout_.page_size / every, 1);
    const Tensor last = Iota({keys}, 0) * step + (step - 1);
    const Tensor pages = Transpose(Take(Transpose(table, {1, 0}), last / page_size), {1, 0});
    table = pages * static_cast<double>(leaves) + Remainder(last, page_size) / step;
    leaf = leaf * static_cast<double>(leaves) + std::exchange(offset, Full(offset.type(), 0));
  }
  if (every > 1) leaf = Select(Equal(Remainder(Reshape(positions_, leaf.shape()), step), step - 1), leaf, -1);
  const Tensor places = Concat({leaf, Broadcast(layer, offsets_.shape()), offset}, 1);

  // `fresh` is [1, tokens, heads, width], and a page has its tokens along axis 3 or 4.
  const auto stored = [&](const Tensor& fresh, int along) {
    Type page{fresh.dtype(), {leaves, scope.repeats(), fresh.size(2), fresh.size(3), fresh.size(3)}, axes::Cache()};
    page.shape[along] = even ? layout_.page_size / every : 1;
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
  Tensors all{table, layer, keys.words, values.words};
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

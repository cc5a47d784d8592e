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

Tensor Paging::Attend(const Scope& scope, Reach reach, const Tensor& q, const Tensor& k, const Tensor& v,
                      const KeyRange& range, AttentionOptions options) {
  Kind& kind = kinds_[reach];
  if (!kind.table) kind = {Parameter({kI32, {rows_, layout_.columns()}}), Parameter(offsets_.type())};
  const Tensor layer = scope.Repetition();
  const Tensor places = Concat({kind.pages, Broadcast(layer, offsets_.shape()), offsets_}, 1);

  // `fresh` is [1, tokens, heads, width], and a page has its tokens along axis 3 or 4.
  const auto stored = [&](const Tensor& fresh, int along) {
    const int64_t pages = layout_.pages.contains(reach) ? layout_.pages.at(reach) : 1;
    Type pool{fresh.dtype(), {pages, scope.repeats(), fresh.size(2), fresh.size(3), fresh.size(3)}, axes::Cache()};
    pool.shape[along] = layout_.page_size;
    kind.page_bytes += pool.bytes() / pages;
    return scope.Update(pool, [&](const Tensor& old) { return Put(old, {0, 1, along}, places, Squeeze(fresh, 0)); });
  };
  Tensors inputs{q, range.first, range.end, sequences_, kind.table, layer};
  if (format_.coding == PageCoding::kPlain) {
    inputs.insert(inputs.end(), {stored(Cast(k, format_.dtype), 4), stored(Cast(v, format_.dtype), 3)});
  } else {
    const Coded keys = Encode(format_.coding, k, format_.scale_each_head);
    const Coded values = Encode(format_.coding, v, format_.scale_each_head);
    inputs.insert(inputs.end(),
                  {stored(keys.words, 4), stored(values.words, 3), stored(keys.scales, 4), stored(values.scales, 4)});
  }
  return Emit<PagedAttentionOp>(inputs, options, format_.coding);
}

}  // namespace weft

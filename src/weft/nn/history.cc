#include "weft/nn/history.h"

#include "weft/graph/ops/delta_rule.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/axes.h"
#include "weft/nn/paging.h"

namespace weft {
namespace {

// [batch, length, 1]: whether the document has a token that far back.
Tensor Reaches(const Pass& pass, int64_t distance) {
  Require(!pass.keys.chosen, "a layer that reads its past in order cannot leave some of it out");
  return ExpandDims(Less(static_cast<double>(distance), pass.keys.end - pass.keys.first), 2);
}

using Shift = std::function<Tensor(int64_t distance)>;

Shift AlongRows(const Tensor& x, int64_t most) {
  const Tensor padded = Concat({Full({x.dtype(), {x.size(0), most, x.size(2)}}, 0), x}, 1);
  return [=](int64_t distance) { return Slice(padded, 1, most - distance, most - distance + x.size(1)); };
}

// x joins pages of its own first. The result gives [tokens, n, features] for a distance, or for [n] of them.
std::function<Tensor(const Operand&)> Recall(const Scope& scope, Paging& paging, const Tensor& x, int64_t most) {
  const Reach reach{.window = most + 1};
  const int64_t page_size = paging.layout().page_size;
  const Tensor layer = scope.Repetition();
  const auto row = [=, &paging, layers = scope.repeats()](const Operand& distance) {
    const auto [page, offset] = paging.PlaceBefore(reach, distance);
    return (page * static_cast<double>(layers) + layer) * static_cast<double>(page_size) +
           offset;  // Negative for none.
  };
  const Type page{x.dtype(), {scope.repeats() * page_size, x.size(2)}, {"", axes::kHeads}};
  const Tensor rows =
      paging.Update(scope, reach, page, [&](const Tensor& old) { return Put(old, {0}, row(0), Squeeze(x, 0)); });
  return [=](const Operand& distance) { return Take(rows, row(distance)); };
}

Shift ThroughPages(const Scope& scope, Paging& paging, const Tensor& x, int64_t most) {
  return [=, recall = Recall(scope, paging, x, most)](int64_t distance) {
    return Reshape(recall(static_cast<double>(distance)), x.shape());
  };
}

// A token needs its own page and the one before.
Tensor PagedDeltaRule(const Scope& scope, Paging& paging, Tensors inputs) {
  const DeltaPage page{paging.layout().page_size, inputs[0].size(3), inputs[2].size(3)};
  const Reach reach{.window = page.tokens + 1};
  const auto [own, offset] = paging.PlaceBefore(reach, 0);
  const Tensor before = paging.PlaceBefore(reach, static_cast<double>(page.tokens)).page;
  inputs.push_back(Concat({before, own, Broadcast(scope.Repetition(), own.shape()), offset}, 1));
  const Type type{kF32, {1, scope.repeats(), inputs[2].size(2), page.size()}, {"", "", axes::kHeads, ""}};
  Tensor output;
  paging.Update(scope, reach, type, [&](const Tensor& pool) {
    inputs.push_back(pool);
    output = Emit<PagedDeltaRuleOp>(inputs, page);
    return output.Sibling(1);
  });
  return output;
}

}  // namespace

Tensors Earlier(const Scope& scope, const Pass& pass, const Tensor& x, int64_t count, int64_t stride) {
  if (count == 0) return {};
  const int64_t most = count * stride;
  const Shift shift = pass.paging != nullptr ? ThroughPages(scope, *pass.paging, x, most) : AlongRows(x, most);
  Tensors earlier;
  for (int64_t distance = stride; distance <= most; distance += stride) {
    earlier.push_back(Select(Reaches(pass, distance), shift(distance).WithAxes(x.type().axes), 0));
  }
  return earlier;
}

Tensor Recent(const Scope& scope, Paging& paging, const Tensor& x, int64_t count) {
  return ExpandDims(Recall(scope, paging, x, count - 1)(Iota({count}, 0)), 0);
}

Tensor CausalConvolution(const Scope& scope, const Pass& pass, const Tensor& x, const Tensor& kernel, int64_t stride) {
  int64_t tap = kernel.size(0) - 1;
  const auto term = [&](const Tensor& y) { return Cast(y, kF32) * Cast(Slice(kernel, 0, tap, tap + 1), kF32); };
  Tensor sum = term(x);
  for (const Tensor& earlier : Earlier(scope, pass, x, tap, stride)) {
    --tap;
    sum = sum + term(earlier);
  }
  return Cast(sum, x.dtype());
}

Tensor DeltaRule(const Scope& scope, const Pass& pass, Tensors inputs) {
  if (pass.paging != nullptr) return PagedDeltaRule(scope, *pass.paging, std::move(inputs));
  inputs[3] = Select(Reaches(pass, 1), inputs[3], kForget);
  return Emit<DeltaRuleOp>(std::move(inputs));
}

}  // namespace weft

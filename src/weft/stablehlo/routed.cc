#include "weft/stablehlo/routed.h"

#include <algorithm>
#include <bit>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/stablehlo/instruction.h"
#include "weft/stablehlo/loop.h"

namespace weft::stablehlo {
namespace {

constexpr int64_t kMostBlockRows = 512;

struct ExpertBlock {
  Tensor expert, place;  // Scalars. The place is that of its first row, among the sorted ones.
  Tensor choices;        // [rows]
  Tensor belongs;        // [rows, 1]. The last block of an expert runs on into the next one's rows.
};

class ExpertBlocks {
 public:
  // A block is about half of an even share, so padding adds about a quarter.
  ExpertBlocks(const Tensor& experts, int64_t count)
      : k_(experts.size(2)),
        rows_(std::clamp<int64_t>(std::bit_ceil<uint64_t>(experts.count() / count) / 2, 1, kMostBlockRows)) {
    const Tensor ids = Reshape(experts, {experts.count()});
    kept_ = Less(-1, ids) * Less(ids, static_cast<double>(count));
    grouping_ = GroupBy(Select(kept_, ids, static_cast<double>(count)), count);
  }

  int64_t rows() const { return rows_; }

  Tensor Fold(const Tensor& initial, const std::function<Tensor(const ExpertBlock&, const Tensor&)>& step) const {
    const auto rows = static_cast<double>(rows_);
    const Tensor blocks = (grouping_.counts + (rows - 1)) / rows;
    const Tensor ends = CumSum(blocks, 0);
    const Tensor order = Concat({grouping_.order, Full({kI32, {rows_}}, 0)}, 0);
    return Loop(Full({kI32}, 0), SumAll(blocks), {initial}, [&](const Tensor& index, const Tensors& carries) {
      const Tensor expert = SumAll(Less(ends - 1, index));
      const auto own = [&](const Tensor& each) { return Reshape(DynamicSlice(each, expert, 1, 0), {}); };
      const Tensor done = (index - own(ends) + own(blocks)) * rows;
      const Tensor place = own(grouping_.starts) + done;
      const Tensor belongs = Less(Iota({rows_, 1}, 0), own(grouping_.counts) - done);
      return Tensors{step({expert, place, DynamicSlice(order, place, rows_, 0), belongs}, carries[0])};
    })[0];
  }

  Tensor RowsOf(const Tensor& x, const ExpertBlock& block) const {
    const Tensor ids = x.size(2) == k_ ? block.choices : block.choices / static_cast<double>(k_);
    return Take(Reshape(x, {x.count() / x.size(3), x.size(3)}), ids);
  }

  Tensor Unsorted(const Tensor& sorted) const {
    return Select(ExpandDims(kept_, 1), Take(sorted, PlacesOf(grouping_.order)), 0);
  }

 private:
  int64_t k_, rows_;
  Tensor kept_;
  Grouping grouping_;
};

}  // namespace

// What a block writes past its expert's rows is written over by the next.
Tensor BlockwiseRoutedProduct(const RoutedProductOp& op, const Tensors& inputs, std::string_view precision) {
  const Type type = op.Infer(inputs)[0];
  const ExpertBlocks blocks(inputs[2], inputs[1].size(0));
  const Tensor zeros = Full({type.dtype, {inputs[2].count() + blocks.rows(), type.shape.back()}}, 0);
  const Tensor sorted = blocks.Fold(zeros, [&](const ExpertBlock& block, const Tensor& all) {
    const Tensor matrix = Squeeze(DynamicSlice(inputs[1], block.expert, 1, 0), 0);
    const Tensor rows = blocks.RowsOf(inputs[0], block);
    return UpdateSlice(all, Product("ri", op.transposed ? "oi" : "io", "ro", rows, matrix, type.dtype, precision),
                       block.place, 0);
  });
  return Reshape(blocks.Unsorted(sorted), type.shape);
}

Tensor BlockwiseRoutedOuter(const RoutedOuterOp& op, const Tensors& inputs, std::string_view precision) {
  const Type type = op.Infer(inputs)[0];
  const ExpertBlocks blocks(inputs[2], op.experts);
  const Tensor sums = blocks.Fold(Full(type.As(kF32), 0), [&](const ExpertBlock& block, const Tensor& all) {
    const auto rows = [&](int input) { return Select(block.belongs, blocks.RowsOf(inputs[input], block), 0); };
    const Tensor term = Product("ri", "ro", "io", rows(0), rows(1), kF32, precision);
    return UpdateSlice(all, DynamicSlice(all, block.expert, 1, 0) + term, block.expert, 0);
  });
  return Cast(sums, type.dtype);
}

}  // namespace weft::stablehlo

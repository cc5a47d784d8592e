#include "weft/graph/ops/tiles.h"

#include "weft/runtime/cpu/kernels/elements.h"
#include "weft/runtime/cpu/kernels/kernels.h"

namespace weft::cpu {

// It is not written in Highway: a look-up for each number is little beside the product that follows.
Kernel WidenTilesKernel(const Node& node, int /*threads*/) {
  const WidenTilesOp& op = *node.As<WidenTilesOp>();
  const int64_t columns = node.inputs[0].size(-1);
  const int64_t rows = node.types[0].count() / columns;
  const int64_t tile = node.types[0].count() / node.inputs[1].count();
  return {[&op, columns, rows, tile](const Launch& l) {
    const std::span<const float> levels = Levels(op.coding);
    const auto mask = static_cast<uint32_t>(levels.size() - 1);
    l.pool.ForRanges(rows, RowsPerTask(columns), [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        const int32_t* words = Ints(l.in[0]) + row / CodesInWord(op.coding) * columns;
        const float* scales = Floats(l.in[1]) + row / tile * columns;
        const int64_t shift = row % CodesInWord(op.coding) * BitsOf(op.coding);
        const Elements to = Elements(l.out[0], op.dtype) + row * columns;
        for (int64_t j = 0; j < columns; ++j) {
          to.Set(j, levels[static_cast<uint32_t>(words[j]) >> shift & mask] * scales[j]);
        }
      }
    });
  }};
}

}  // namespace weft::cpu

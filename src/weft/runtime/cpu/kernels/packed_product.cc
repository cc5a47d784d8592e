// A product with weights that were packed beforehand. A lane holds a column, and each sum is taken in the order of
// depth, so a row's result has the same bits whatever the other rows, the tiles and the threads are.

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "weft/graph/ops/packed.h"
#include "weft/runtime/cpu/kernels/choices.h"
#include "weft/runtime/cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/runtime/cpu/kernels/packed_product.cc"
#include <hwy/foreach_target.h>

#include "weft/runtime/cpu/kernels/tile-inl.h"

// A loop that is unrolled, so that the arrays that it indexes stay in registers.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `index` is declared.
#define WEFT_EACH(index, count) HWY_UNROLL(32) for (int index = 0; index < (count); ++index)

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using enum Packing;
using VI = hn::Vec<decltype(kInt)>;

constexpr hn::Repartition<int16_t, FloatTag> kShorts;
constexpr bool kHasByteDot = kIntegerWord == Word::kByteQuad;
constexpr int64_t kPanelVectors = kPanelColumns / kLanes;
constexpr int64_t kBlockVectors = kBlockDepth / kLanes;

// A tile is as wide as the registers allow. With only a row or two it must be, or its sums would wait for each other.
constexpr int64_t kFewRows = 2;
constexpr int64_t kPanels = std::max<int64_t>(kTileColumns / kPanelColumns, 1);
constexpr int64_t kPanelsOfFewRows = std::max<int64_t>(4 / kPanelVectors, 1);

// A task's rows stay in the L2 cache while the weights stream past, unless so few could not pay for reading those.
constexpr int64_t kTaskBytes = 256 << 10;
constexpr int64_t kLeastTaskRows = 48;
constexpr int64_t kNearBytes = 1024;

template <class T>
HWY_INLINE auto As(VI words) {
  return hn::BitCast(hn::Repartition<T, FloatTag>(), words);
}

// Stops the compiler from regrouping integer sums, for which AVX2 has too few registers.
HWY_INLINE VI InOrder(VI sum) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("" : "+x"(sum.raw));
#endif
  return sum;
}

// One block of one row of x, as floats.
struct FloatBlock {
  void Fill(Elements x) { CopyElements(numbers, x, kBlockDepth); }
  float numbers[kBlockDepth];
};

// The same as int8. Without a dot product of bytes, int8 weights meet 16-bit numbers: the even ones, and then the odd.
template <Packing kPacking>
struct IntegerBlock {
  static constexpr bool kWide = kPacking == kInt8 && !kHasByteDot;
  static constexpr bool kShortSums = kPacking == kInt4 && !kHasByteDot;

  void Fill(Elements x) {
    V in[kBlockVectors];
    V largest = Splat(0);
    V poison = Splat(0);  // NaN unless all are finite. The integers could not say so.
    for (int64_t i = 0; i < kBlockVectors; ++i) {
      in[i] = Read(x + i * kLanes);
      largest = hn::Max(largest, hn::Abs(in[i]));
      poison += in[i] - in[i];
    }
    step = std::max(hn::ReduceMax(kFloat, largest) * PackedProductOp::kStep, PackedProductOp::kSmallestStep);
    VI sum = hn::Zero(kInt);
    for (int64_t i = 0; i < kBlockVectors; i += 2) {
      const VI first = hn::NearestInt(in[i] / Splat(step));
      const VI second = hn::NearestInt(in[i + 1] / Splat(step));
      sum += first + second;
      if constexpr (kWide) {
        Put<int16_t>(hn::ConcatEven(kInt, second, first), i / 2 * kLanes);
        Put<int16_t>(hn::ConcatOdd(kInt, second, first), kBlockDepth / 2 + i / 2 * kLanes);
      } else {
        Put<int8_t>(first, i * kLanes);
        Put<int8_t>(second, (i + 1) * kLanes);
      }
    }
    step += SumLanes(poison);
    // Unsigned, as the sum of a poisoned block may be anything.
    start = static_cast<int32_t>(-(static_cast<uint32_t>(hn::ReduceSum(kInt, sum)) << (BitsOf(kPacking) - 1)));
    if (kShortSums) start &= 0xffff;
  }

  template <class T>
  void Put(VI numbers, int64_t at) {
    constexpr hn::Rebind<T, FloatTag> kNarrow;
    hn::StoreU(hn::DemoteTo(kNarrow, numbers), kNarrow, reinterpret_cast<T*>(words) + at);
  }

  int32_t words[kBlockDepth / (kWide ? 2 : 4)];
  int32_t start;  // Of each sum. It cancels what was added to the weights to make them unsigned.
  float step;
};

struct PackedTile {
  const void* x;  // Blocks, by depth and then by row.
  int64_t blocks;
  const std::byte* values[4];  // Of each panel.
  std::byte* scales[4];
  int64_t ahead,
      ahead_step;  // What to prefetch, from each panel's start, and how far that moves with each row of words.
  int64_t scales_ahead;
  float* sums;  // [rows, panels * 16]
};

// The rows that meet one matrix, and how they are cut into tasks.
struct Rows {
  int64_t first, end;
  int64_t matrix;
  int64_t width;  // Of a tile, in panels.
  int64_t task_rows, task_panels;
  int64_t end_task;  // Counted on from the earlier matrices'.
};

template <Packing kPacking>
struct Product {
  using Block = std::conditional_t<HasScales(kPacking), IntegerBlock<kPacking>, FloatBlock>;
  static constexpr int64_t kMostRows = HasScales(kPacking) ? 4 : kTileRows;
  static constexpr int64_t kNumbers = NumbersInWord(kPacking);
  static constexpr int64_t kWordRows = kBlockDepth / kNumbers;
  static constexpr int64_t kRowBytes = kPanelColumns * kNumbers * BitsOf(kPacking) / 8;

  static HWY_INLINE const std::byte* VectorAt(const PackedTile& t, int j, int64_t offset) {
    return t.values[j / kPanelVectors] + offset + j % kPanelVectors * (kRowBytes / kPanelVectors);
  }

  // The weights of one depth.
  static HWY_INLINE V Floats(const std::byte* from, int part) {
    if constexpr (kPacking == kFloat16) return ReadAs<hwy::float16_t>(from, kLanes);
    const V words = ReadAs<float>(from, kLanes);
    if constexpr (kPacking == kFloat32) return words;
    const VI pairs = hn::BitCast(kInt, words);
    return hn::BitCast(kFloat, part == 0 ? hn::ShiftLeft<16>(pairs) : pairs & hn::Set(kInt, ~0xffff));
  }

  // A word of integers is multiplied whole, or in two parts.
  static constexpr int kParts = kPacking == kInt8 && kHasByteDot ? 1 : 2;
  static HWY_INLINE VI Integers(const std::byte* from, int part) {
    const VI words = hn::LoadU(kInt, reinterpret_cast<const int32_t*>(from));
    if constexpr (kPacking == kInt4) return (part == 0 ? words : hn::ShiftRight<4>(words)) & hn::Set(kInt, 0x0f0f0f0f);
    if constexpr (kHasByteDot) return words;
    return part == 0 ? words & hn::Set(kInt, 0x00ff00ff) : hn::BitCast(kInt, hn::ShiftRight<8>(As<uint16_t>(words)));
  }

  // A block's products with int4 cannot overflow 16 bits, so they are widened only at its end.
  static HWY_INLINE VI MultiplyAdd(VI weights, VI x, VI sum) {
    if constexpr (kHasByteDot) {
      return hn::SumOfMulQuadAccumulate(kInt, As<uint8_t>(weights), As<int8_t>(x), sum);
    } else if constexpr (kPacking == kInt8) {
      return sum + hn::WidenMulPairwiseAdd(kInt, As<int16_t>(weights), As<int16_t>(x));
    } else {
      return hn::BitCast(kInt,
                         As<int16_t>(sum) + hn::SatWidenMulPairwiseAdd(kShorts, As<uint8_t>(weights), As<int8_t>(x)));
    }
  }

  template <int kRows, int kVectors>
  static void FloatTile(const PackedTile& tile) {
    const PackedTile t = tile;
    V sums[kRows][kVectors];
    WEFT_EACH(i, kRows) WEFT_EACH(j, kVectors) sums[i][j] = Splat(0);
    const auto* x = static_cast<const Block*>(t.x);
    int64_t offset = 0;
    int64_t ahead = t.ahead;
    for (const Block* end = x + t.blocks * kRows; x != end; x += kRows) {
      HWY_UNROLL(1)
      for (int64_t k = 0; k < kBlockDepth; k += kNumbers, offset += kRowBytes, ahead += t.ahead_step) {
        WEFT_EACH(p, kVectors / kPanelVectors) hwy::Prefetch(t.values[p] + ahead);
        WEFT_EACH(part, kNumbers) {
          V weights[kVectors];
          WEFT_EACH(j, kVectors) weights[j] = Floats(VectorAt(t, j, offset), part);
          WEFT_EACH(i, kRows) {
            const V factor = Splat(x[i].numbers[k + part]);
            WEFT_EACH(j, kVectors) sums[i][j] = hn::MulAdd(factor, weights[j], sums[i][j]);
          }
        }
      }
    }
    WEFT_EACH(i, kRows) WEFT_EACH(j, kVectors) hn::Store(sums[i][j], kFloat, t.sums + (i * kVectors + j) * kLanes);
  }

  template <int kRows, int kVectors>
  static void IntegerTile(const PackedTile& tile) {
    const PackedTile t = tile;
    WEFT_EACH(i, kRows * kVectors) hn::Store(Splat(0), kFloat, t.sums + i * kLanes);
    const auto* x = static_cast<const Block*>(t.x);
    int64_t offset = 0;
    int64_t ahead = t.ahead;
    for (int64_t block = 0; block < t.blocks; ++block, x += kRows) {
      VI dots[kRows][kVectors];
      WEFT_EACH(i, kRows) WEFT_EACH(j, kVectors) dots[i][j] = hn::Set(kInt, x[i].start);
      HWY_UNROLL(1)
      for (int64_t row = 0; row < kWordRows; ++row, offset += kRowBytes, ahead += t.ahead_step) {
        WEFT_EACH(p, kVectors / kPanelVectors) hwy::Prefetch(t.values[p] + ahead);
        WEFT_EACH(part, kParts) {
          VI weights[kVectors];
          WEFT_EACH(j, kVectors) weights[j] = Integers(VectorAt(t, j, offset), part);
          WEFT_EACH(i, kRows) {
            const VI factor = hn::Set(kInt, x[i].words[Block::kWide ? row + part * kWordRows : row * kParts + part]);
            WEFT_EACH(j, kVectors) dots[i][j] = InOrder(MultiplyAdd(weights[j], factor, dots[i][j]));
          }
        }
      }
      WEFT_EACH(j, kVectors) {
        const std::byte* scales =
            t.scales[j / kPanelVectors] + 2 * (block * kPanelColumns + j % kPanelVectors * kLanes);
        if (j % kPanelVectors == 0) hwy::Prefetch(scales + t.scales_ahead);
        const V scale = ReadAs<hwy::float16_t>(scales, kLanes);
        WEFT_EACH(i, kRows) {
          VI dot = dots[i][j];
          if (Block::kShortSums) dot = hn::WidenMulPairwiseAdd(kInt, As<int16_t>(dot), hn::Set(kShorts, 1));
          float* sum = t.sums + (i * kVectors + j) * kLanes;
          hn::Store(hn::MulAdd(hn::ConvertTo(kFloat, dot), scale * Splat(x[i].step), hn::Load(kFloat, sum)), kFloat,
                    sum);
        }
      }
    }
  }

  template <int kWidth, size_t... kRow>
  static constexpr auto Tiles(std::index_sequence<kRow...> /*rows*/) {
    if constexpr (HasScales(kPacking)) {
      return std::array{IntegerTile<kRow + 1, kWidth * kPanelVectors>...};
    } else {
      return std::array{FloatTile<kRow + 1, kWidth * kPanelVectors>...};
    }
  }

  Product(const Node& node, int threads)
      : node(node),
        dtype(node.types[0].dtype),
        routed(node.As<PackedProductOp>()->routed),
        matrices(routed ? node.inputs[1].size(0) : 1),
        panels(node.inputs[1].size(-3)),
        blocks(node.inputs[1].size(-2)),
        rows(node.types[0].count() / (panels * kPanelColumns)),
        tasks(int64_t{2} * threads) {}

  // The workspace has the blocks of x, then the Rows of each matrix, and then any sorted choices.
  int64_t BlockBytes() const { return RoundUp(rows * blocks * static_cast<int64_t>(sizeof(Block)), 64); }
  int64_t OwnBytes() const { return BlockBytes() + matrices * static_cast<int64_t>(sizeof(Rows)); }

  Rows Cut(int64_t first, int64_t end, int64_t matrix, int64_t first_task) const {
    const int64_t count = end - first;
    const int64_t width = count <= kFewRows ? kPanelsOfFewRows : kPanels;
    const int64_t fit = kTaskBytes / (blocks * static_cast<int64_t>(sizeof(Block)));
    const int64_t task_rows = RoundUp(CeilDiv(count, CeilDiv(count, std::max(fit, kLeastTaskRows))), kMostRows);
    const int64_t task_panels = RoundUp(CeilDiv(panels, CeilDiv(tasks * count, rows)), width);
    return {first,
            end,
            matrix,
            width,
            task_rows,
            task_panels,
            first_task + CeilDiv(count, task_rows) * CeilDiv(panels, task_panels)};
  }

  // `places` has the row of x, or of the result, for each of the sorted ones. It is null if they are the same.
  static int64_t Place(const int32_t* places, int64_t row) { return places != nullptr ? places[row] : row; }

  void Fill(const Launch& l, const Rows& own, int64_t row, const int32_t* places) const {
    const int64_t i = (row - own.first) % kMostRows;  // In its tile.
    const int64_t count = std::min(kMostRows, own.end - (row - i));
    Block* to = reinterpret_cast<Block*>(l.workspace) + (row - i) * blocks + i;
    const Elements from = Elements(l.in[0], dtype) + Place(places, row) * blocks * kBlockDepth;
    for (int64_t block = 0; block < blocks; ++block) to[block * count].Fill(from + block * kBlockDepth);
  }

  // A task's panels are cut into as many runs as a tile is wide, so that each is one stream through memory. One tile of
  // rows prefetches a little ahead of itself. Of several, each prefetches its share of the next panel.
  void Multiply(const Launch& l, const Rows& own, int64_t task, const int32_t* places) const {
    static constexpr auto kTiles = Tiles<kPanels>(std::make_index_sequence<kMostRows>());
    static constexpr auto kWideTiles = Tiles<kPanelsOfFewRows>(std::make_index_sequence<kFewRows>());
    HWY_ALIGN float sums[kMostRows * std::max(kPanels, kPanelsOfFewRows) * kPanelColumns];
    const int64_t width = own.width;
    const int64_t across = CeilDiv(panels, own.task_panels);
    const int64_t first_row = own.first + task / across * own.task_rows;
    const int64_t first_panel = task % across * own.task_panels;
    const int64_t end_row = std::min(first_row + own.task_rows, own.end);
    const int64_t end_panel = std::min(first_panel + own.task_panels, panels);
    const int64_t run = CeilDiv(end_panel - first_panel, width);
    const int64_t tiles = CeilDiv(end_row - first_row, kMostRows);
    const int64_t panel_bytes = blocks * kWordRows * kRowBytes;
    const int64_t scale_bytes = blocks * kPanelColumns * 2;
    PackedTile tile{.blocks = blocks, .ahead_step = CeilDiv(kRowBytes, tiles), .sums = sums};
    tile.scales_ahead = tiles == 1 ? kNearBytes / 8 : scale_bytes;
    for (int64_t step = 0; step < run; ++step) {
      const auto panel = [&](int64_t p) { return std::min(first_panel + p * run + step, end_panel - 1); };
      for (int64_t p = 0; p < width; ++p) {
        tile.values[p] = l.in[1] + (own.matrix * panels + panel(p)) * panel_bytes;
        if (HasScales(kPacking)) tile.scales[p] = l.in[2] + (own.matrix * panels + panel(p)) * scale_bytes;
      }
      tile.ahead = tiles == 1 ? kNearBytes : (step + 1 < run ? panel_bytes : 0);
      for (int64_t row = first_row; row < end_row; row += kMostRows) {
        const int64_t count = std::min(kMostRows, own.end - row);
        tile.x = reinterpret_cast<const Block*>(l.workspace) + row * blocks;
        (own.end - own.first <= kFewRows ? kWideTiles[count - 1] : kTiles[count - 1])(tile);
        tile.ahead += blocks * kWordRows * tile.ahead_step;
        for (int64_t i = 0; i < count; ++i) {
          for (int64_t p = 0; p < width; ++p) {
            CopyElements(Elements(l.out[0], dtype) + (Place(places, row + i) * panels + panel(p)) * kPanelColumns,
                         sums + (i * width + p) * kPanelColumns, kPanelColumns);
          }
        }
      }
    }
  }

  // Matrix i meets the rows from starts[i] to starts[i + 1].
  void Run(const Launch& l, std::span<const int32_t> starts, const int32_t* inputs, const int32_t* outputs) const {
    Rows* const first = reinterpret_cast<Rows*>(l.workspace + BlockBytes());
    Rows* end = first;
    int64_t count = 0;
    for (int64_t i = 0; i < matrices; ++i) {
      if (starts[i] < starts[i + 1]) count = (*end++ = Cut(starts[i], starts[i + 1], i, count)).end_task;
    }
    l.pool.ForRanges(starts[matrices], RoundUp(RowsPerTask(4 * blocks * kBlockDepth), kMostRows),
                     [&](int64_t row, int64_t last, int) {
                       for (; row < last; ++row)
                         Fill(l, *std::ranges::upper_bound(first, end, row, {}, &Rows::end), row, inputs);
                     });
    l.pool.For(count, [&](int64_t task, int) {
      const Rows* own = std::ranges::upper_bound(first, end, task, {}, &Rows::end_task);
      Multiply(l, *own, own == first ? task : task - own[-1].end_task, outputs);
    });
  }

  void operator()(const Launch& l) const {
    if (!routed) return Run(l, std::array{0, static_cast<int32_t>(rows)}, nullptr, nullptr);
    const SortedChoices choices(node.inputs.back(), Ints(l.in.back()), matrices, l.workspace + OwnBytes());
    const int32_t* outputs = choices.RowsOf(node.types[0]);
    Run(l, choices.starts(), choices.RowsOf(node.inputs[0].type()), outputs);
    const int64_t bytes = node.types[0].bytes() / rows;
    for (int64_t row = choices.starts()[matrices]; row < rows; ++row)
      std::memset(l.out[0] + outputs[row] * bytes, 0, bytes);
  }

  static Kernel Make(const Node& node, int threads) {
    const Product product(node, threads);
    return {product,
            product.OwnBytes() + (product.routed ? SortedChoices::Bytes(node.inputs.back(), product.matrices) : 0),
            {},
            2 * static_cast<double>(node.types[0].count() * product.blocks * kBlockDepth)};
  }

  const Node& node;
  DType dtype;
  bool routed;
  int64_t matrices, panels, blocks, rows;
  int64_t tasks;  // To aim for, in all.
};

}  // namespace

Kernel PackedProductKernel(const Node& node, int threads) {
  constexpr std::array kMakers{Product<kFloat32>::Make, Product<kFloat16>::Make, Product<kBFloat16>::Make,
                               Product<kInt8>::Make, Product<kInt4>::Make};
  return kMakers[static_cast<int>(*PackingOf(node.inputs[1].type()))](node, threads);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
WEFT_DISPATCH_KERNEL(PackedProductKernel)
}  // namespace weft::cpu
#endif

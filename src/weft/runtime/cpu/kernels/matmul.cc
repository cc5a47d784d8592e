// Goto and van de Geijn's scheme: a block of b is packed to stay in the L2 cache, and rows of a stream past it.

#include "weft/runtime/cpu/kernels/matmul.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

#include "weft/runtime/cpu/fused_ops.h"
#include "weft/runtime/cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/runtime/cpu/kernels/matmul.cc"
#include <hwy/foreach_target.h>

#include "weft/runtime/cpu/kernels/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// Sizes in words.
constexpr int64_t kMostDepth = 768;
constexpr int64_t kUsualDepth = 320;   // When the depth must be cut.
constexpr int64_t kMostRows = 1056;    // Of a task.
constexpr int64_t kMostColumns = 512;  // Of a task.
constexpr int64_t kChunkRows = 48;     // Of a, packed at a time.
constexpr int64_t kPackedB = kMostDepth * kMostColumns;
constexpr int64_t kStrip = (kMostDepth + 16) * kTileRows;
constexpr int64_t kPackedA = kStrip + (kMostDepth + 1) * kChunkRows;
constexpr int64_t kScratch = kPackedB + kPackedA + kMostRows * kMostColumns;

// Half of a core's L2 cache.
int64_t CacheWords() {
  int64_t bytes = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
  bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
  return (bytes > 0 ? bytes : 1 << 20) / 8;
}

Elements At(const Matrix& matrix, int64_t row, int64_t column) {
  return matrix.elements + (matrix.transposed ? column * matrix.stride + row : row * matrix.stride + column);
}

void PackB(const Product& p, Word word, Elements from, int64_t depth, int64_t columns, float* packed) {
  WithPacker(word, p.round_operands, from, p.b.stride, 0, [&](const auto& packer) HWY_ATTR {
    if (p.b.transposed) return packer.Columns(depth, columns, packed);
    packer.template Rows<kTileColumns>(depth, columns, packed);
  });
}

// Points the tile at the strip of a that starts `i` rows into a block of `rows`, packing it unless it can be read where
// it is. A transposed a is fetched kChunkRows at a time, which fills whole cache lines.
void PrepareA(const Product& p, Elements from, int64_t i, int64_t rows, int64_t depth, float* scratch, Tile& tile) {
  const Matrix& a = p.a;
  const bool are_floats = tile.word == Word::kFloat && from.dtype == kF32 && p.round_operands == kF32;
  const bool are_pairs = tile.word == Word::kBrainPair && from.dtype == kBF16 && (a.stride | depth) % 2 == 0;
  tile.a_depth_stride = a.transposed ? kTileRows : 1;
  if (!a.transposed && (are_floats || are_pairs)) {
    tile.a = from.floats();
    tile.a_row_stride = a.stride / NumbersIn(tile.word);
    return;
  }
  float* const strip = scratch;
  float* const chunk = strip + kStrip;
  tile.a = strip;
  tile.a_row_stride = a.transposed ? 1 : RoundUp(tile.depth, kLanes);
  WithPacker(tile.word, p.round_operands, from, a.stride, kUnsignedZeros, [&](const auto& packer) HWY_ATTR {
    if (!a.transposed) return packer.Lines(depth, tile.rows, strip);
    if (i % kChunkRows == 0) packer.template Rows<kChunkRows>(depth, std::min(kChunkRows, rows - i), chunk);
  });
  if (!a.transposed) return;
  // Within the chunk a strip would take a cache line for each word of depth. Each copy's excess is overwritten.
  for (int64_t k = 0; k < tile.depth; ++k) {
    std::memcpy(strip + k * kTileRows, chunk + k * kChunkRows + i % kChunkRows, 8 * sizeof(float));
  }
}

void PrefetchRows(const Matrix& matrix, int64_t row, int64_t column, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
    const std::byte* start = At(matrix, row + i, column).data;
    for (int64_t at = 0; at < columns * SizeOf(matrix.elements.dtype); at += 64) __builtin_prefetch(start + at, 0, 2);
  }
}

// Takes off what a's unsigned bytes added to each column, and makes the sums float32.
void ConvertSums(const Tile& tile, float* surplus) {
  for (int64_t j = 0; j < tile.columns; j += kLanes) {
    const auto extra = tile.word == Word::kByteQuad ? hn::BitCast(kInt, Read(surplus + j)) : hn::Zero(kInt);
    for (float* sums = tile.c + j; sums < tile.c + tile.rows * tile.c_stride; sums += tile.c_stride) {
      Write(hn::ConvertTo(kFloat, hn::BitCast(kInt, Read(sums)) - extra), sums);
    }
  }
}

// Adds to each column's surplus the product of the packed b with a row of zeros.
void AddSurplus(const Tile& like, const float* packed_b, int64_t columns, bool first, float* surplus) {
  static const auto zeros = [] {
    std::array<float, kMostDepth> words;
    words.fill(std::bit_cast<float>(kUnsignedZeros));
    return words;
  }();
  for (int64_t j = 0; j < columns; j += kTileColumns) {
    MultiplyTile({1, kTileColumns, like.depth, zeros.data(), 0, 1, packed_b + j * like.depth, kTileColumns,
                  first ? nullptr : surplus + j, 0, surplus + j, 0, like.word});
  }
}

// Rounds a finished tile, adds the addend and stores it.
void Finish(const Product& p, const Tile& tile, int64_t row, int64_t column) {
  const bool adds = p.addend.elements.data != nullptr;
  const DType round = !adds && p.c.elements.dtype == p.round_product ? kF32 : p.round_product;  // Storing rounds too.
  if (!adds && round == kF32 && p.c.elements.dtype == kBF16 && tile.columns == kTileColumns) {  // The usual case.
    const uint16_t* const end = At(p.c, row + tile.rows, column).halves();
    const int64_t stride = p.c.stride;
    float* sums = tile.c;
    for (uint16_t* to = At(p.c, row, column).halves(); to != end; to += stride, sums += kTileColumns) {
      for (int64_t j = 0; j < kTileColumns; j += 2 * kLanes) WriteBrains(Read(sums + j), Read(sums + j + kLanes), to + j);
    }
    return;
  }
  for (int64_t i = 0; i < tile.rows; ++i) {
    const Elements to = At(p.c, row + i, column);
    const Elements addend = adds ? At(p.addend, row + i, column) : Elements();
    float* sums = tile.c + i * tile.c_stride;
    ForVectors(tile.columns, [&](int64_t j, int64_t n) HWY_ATTR {
      const V product = RoundTo(round, Read(sums + j));
      Write(adds ? product + Read(addend + j, n) : product, to + j, n);
    });
  }
}

struct Block {
  int64_t row, rows, column, columns;
};

void MultiplyBlock(const Product& p, const Block& block, int64_t block_depth, Word word, float* scratch) {
  float* const packed_b = scratch;
  float* const packed_a = packed_b + kPackedB;
  float* const partial = packed_a + kPackedA;  // Sums over the depth so far, tile after tile.
  HWY_ALIGN float finished[kTileRows * kTileColumns];
  HWY_ALIGN float surplus[kMostColumns];
  const bool adds = p.addend.elements.data != nullptr;
  const bool plain = !adds && p.round_product == kF32 && p.c.elements.dtype == kF32;

  for (int64_t k = 0; k < p.k; k += block_depth) {
    const int64_t depth = std::min(block_depth, p.k - k);
    const bool last = k + depth == p.k;
    Tile tile{.depth = CeilDiv(depth, NumbersIn(word)),
              .b_stride = kTileColumns,
              .start_stride = kTileColumns,
              .word = word};
    PackB(p, word, At(p.b, k, block.column), depth, block.columns, packed_b);
    if (word == Word::kByteQuad) AddSurplus(tile, packed_b, block.columns, k == 0, surplus);
    float* sums = partial;
    for (int64_t i = 0; i < block.rows; i += kTileRows) {
      const int64_t row = block.row + i;
      tile.rows = std::min(kTileRows, block.rows - i);
      PrepareA(p, At(p.a, row, k), i, block.rows, depth, packed_a, tile);
      for (int64_t j = 0; j < block.columns; j += kTileColumns, sums += kTileRows * kTileColumns) {
        const int64_t column = block.column + j;
        tile.columns = std::min(kTileColumns, block.columns - j);
        tile.b = packed_b + j * tile.depth;
        tile.start = k == 0 ? nullptr : sums;
        const bool direct = last && plain && tile.columns % kLanes == 0;
        tile.c = direct ? At(p.c, row, column).floats() : (last ? finished : sums);
        tile.c_stride = direct ? p.c.stride : kTileColumns;
        if (last) PrefetchRows(adds ? p.addend : p.c, row, column, tile.rows, tile.columns);
        MultiplyTile(tile);
        if (last && IsInteger(word)) ConvertSums(tile, surplus + j);
        if (last && !direct) Finish(p, tile, row, column);
      }
    }
  }
}

// How many blocks the result is cut into.
struct Grid {
  int64_t down, across;
};

// Large blocks read the operands least often, and equal shares leave no thread idle. This weighs the two.
Grid ChooseGrid(int64_t batch, int64_t strips, int64_t panels, int64_t depth, bool packs_a, int threads) {
  constexpr int64_t kPackingCost = 20;  // Of an element from memory, in multiply-adds.
  static const int64_t cache_words = CacheWords();
  const int64_t most_panels = std::clamp(cache_words / depth, kTileColumns, kMostColumns) / kTileColumns;
  const Grid least{CeilDiv(strips, kMostRows / kTileRows), CeilDiv(panels, most_panels)};
  Grid best = least;
  double best_time = std::numeric_limits<double>::infinity();
  for (int64_t down = least.down; down <= std::min(strips, least.down + threads); ++down) {
    for (int64_t across = least.across; across <= std::min(panels, least.across + threads / down + 1); ++across) {
      const auto rows = static_cast<double>(CeilDiv(strips, down) * kTileRows);
      const auto columns = static_cast<double>(panels * kTileColumns) / static_cast<double>(across);
      const auto widest = static_cast<double>(CeilDiv(panels, across) * kTileColumns);
      const auto block_time = [&](double width) {
        return rows * width + kPackingCost * (width + rows / (packs_a ? 1 : 4));
      };
      const double time =
          static_cast<double>(CeilDiv(batch * down * across, threads) - 1) * block_time(columns) + block_time(widest);
      if (time >= best_time) continue;
      best_time = time;
      best = {down, across};
    }
  }
  return best;
}

Product Member(Product p, int64_t index) {
  p.a.elements = p.a.elements + index * p.m * p.k;
  p.b.elements = p.b.elements + index * p.k * p.n;
  p.c.elements = p.c.elements + index * p.m * p.n;
  if (p.addend.elements.data != nullptr) p.addend.elements = p.addend.elements + index * p.m * p.n;
  return p;
}

}  // namespace

int64_t MatmulWorkspace(int threads) { return threads * kScratch * 4; }

void Multiply(const Product& all, std::byte* workspace, ThreadPool& pool) {
  const Word word = all.integers ? kIntegerWord : (all.round_operands == kBF16 ? kBrainWord : Word::kFloat);
  const int64_t words = CeilDiv(all.k, NumbersIn(word));
  const int64_t block_words =
      words <= kMostDepth ? words : RoundUp(CeilDiv(words, CeilDiv(words, kUsualDepth)), kLanes);
  const int64_t strips = CeilDiv(all.m, kTileRows);
  const int64_t panels = CeilDiv(all.n, kTileColumns);
  const Grid grid = ChooseGrid(all.batch, strips, panels, block_words, all.a.transposed, pool.threads());
  const int64_t down = grid.down;
  const int64_t across = grid.across;

  pool.For(all.batch * down * across, [&](int64_t task, int thread) HWY_ATTR {
    const Product p = Member(all, task / down / across);
    const int64_t i = task % down;
    const int64_t j = task / down % across;
    const int64_t row = i * strips / down * kTileRows;
    const int64_t column = j * panels / across * kTileColumns;
    const Block block{row, std::min(p.m, (i + 1) * strips / down * kTileRows) - row, column,
                      std::min(p.n, (j + 1) * panels / across * kTileColumns) - column};
    MultiplyBlock(p, block, block_words * NumbersIn(word), word, Floats(workspace) + thread * kScratch);
  });
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(MatmulWorkspace);
HWY_EXPORT(Multiply);

int64_t MatmulWorkspace(int threads) { return HWY_DYNAMIC_DISPATCH(MatmulWorkspace)(threads); }

void Multiply(const Product& product, std::byte* workspace, ThreadPool& pool) {
  HWY_DYNAMIC_DISPATCH(Multiply)(product, workspace, pool);
}

Kernel MatmulKernel(const Node& node, int threads) {
  const MatmulOp& op = *node.As<MatmulOp>();
  const bool adds = node.inputs.size() == 3;
  const auto run = [&node, &op, adds](const Launch& l) {
    const auto matrix = [](std::byte* data, DType dtype, int64_t rows, int64_t columns, bool transposed) {
      return Matrix{{data, dtype}, transposed ? rows : columns, transposed};
    };
    Multiply({op.m, op.n, op.k, matrix(l.in[0], node.inputs[0].dtype(), op.m, op.k, op.transpose_a),
              matrix(l.in[1], node.inputs[1].dtype(), op.k, op.n, op.transpose_b),
              matrix(l.out[0], op.type.dtype, op.m, op.n, false),
              adds ? matrix(l.in[2], op.type.dtype, op.m, op.n, false) : Matrix(), op.operands, op.dtype, op.integers,
              op.batch},
             l.workspace, l.pool);
  };
  Kernel kernel{run, MatmulWorkspace(threads), {}, 2.0 * static_cast<double>(op.batch * op.m * op.n * op.k)};
  if (adds) kernel.in_place = {{0, 2}};
  return kernel;
}

}  // namespace weft::cpu
#endif

// Goto and van de Geijn's scheme: a block of b is packed to stay in the L2 cache, and rows of a stream past it.

#include "weft/runtime/cpu/kernels/matmul.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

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
constexpr int64_t kChunk = (kMostDepth + 1) * kChunkRows;
constexpr int64_t StripSize(int64_t depth) { return (RoundUp(depth, kLanes) + kLanes) * kTileRows; }
constexpr int64_t kScratch = kPackedB + kChunk + RoundUp(StripSize(kMostDepth), 16) + kMostRows * kMostColumns;
constexpr int64_t kSharedA = 3 << 19;  // Before all threads' scratch.

// Half of a core's L2 cache.
int64_t CacheWords() {
  int64_t bytes = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
  bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
  return (bytes > 0 ? bytes : 1 << 20) / 8;
}

Elements At(const Matrix& matrix, int64_t row, int64_t column) {
  if (matrix.transposed) std::swap(row, column);
  return matrix.elements + ((matrix.rows != nullptr ? matrix.rows[row] : row) * matrix.stride + column);
}

// The part from that element on.
Matrix From(Matrix matrix, int64_t row, int64_t column) {
  if (matrix.rows == nullptr) {
    matrix.elements = At(matrix, row, column);
  } else {
    matrix.rows += matrix.transposed ? column : row;
    matrix.elements = matrix.elements + (matrix.transposed ? row : column);
  }
  return matrix;
}

void PackB(const Product& p, Word word, const Matrix& from, int64_t depth, int64_t columns, float* packed) {
  WithPacker(word, p.round_operands, from, 0, [&](const auto& packer) HWY_ATTR {
    if (p.b.transposed) return packer.Columns(depth, columns, packed);
    packer.template Rows<kTileColumns>(depth, columns, packed);
  });
}

// How the tiles of one product read a.
struct Plan {
  Word word;
  int64_t block_words;  // Of depth, between two packings of b.
  bool packs_a;
  float* shared_a = nullptr;  // All strips of a, if they were packed once for every task.

  int64_t block_depth() const { return block_words * NumbersIn(word); }
  int64_t StripsSize(const Product& p) const { return CeilDiv(p.k, block_depth()) * StripSize(block_words); }
  float* SharedStrip(const Product& p, int64_t row, int64_t k) const {
    return shared_a + row / kTileRows * StripsSize(p) + k / block_depth() * StripSize(block_words);
  }
};

Plan PlanFor(const Product& p) {
  const Word word = p.integers ? kIntegerWord : (p.round_operands == kBF16 ? kBrainWord : Word::kFloat);
  const int64_t words = CeilDiv(p.k, NumbersIn(word));
  const DType stored = p.a.elements.dtype;
  const bool are_floats = word == Word::kFloat && stored == kF32 && p.round_operands == kF32;
  const bool are_pairs = word == Word::kBrainPair && stored == kBF16 && (p.a.stride | p.k) % 2 == 0;
  return {word, words <= kMostDepth ? words : RoundUp(CeilDiv(words, CeilDiv(words, kUsualDepth)), kLanes),
          p.a.transposed || p.a.rows != nullptr || !(are_floats || are_pairs)};
}

struct Block {
  int64_t row, rows, column, columns;
};

// Packs the strip of a that starts `i` rows into the block. Strips must come in order: a transposed a is fetched
// kChunkRows at a time, which fills whole cache lines.
void PackStrip(const Product& p, const Plan& plan, const Block& block, int64_t i, int64_t k, float* chunk,
               float* strip) {
  const int64_t depth = std::min(plan.block_depth(), p.k - k);
  const int64_t rows = block.rows - i;
  WithPacker(plan.word, p.round_operands, From(p.a, block.row + i, k), kUnsignedZeros,
             [&](const auto& packer) HWY_ATTR {
               if (!p.a.transposed) return packer.Lines(depth, std::min(kTileRows, rows), strip);
               if (i % kChunkRows == 0) packer.template Rows<kChunkRows>(depth, std::min(kChunkRows, rows), chunk);
             });
  if (!p.a.transposed) return;
  // Within the chunk a strip would take a cache line for each word of depth. Each copy's excess is overwritten.
  for (int64_t word = 0, words = CeilDiv(depth, NumbersIn(plan.word)); word < words; ++word) {
    std::memcpy(strip + word * kTileRows, chunk + word * kChunkRows + i % kChunkRows, 8 * sizeof(float));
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
    for (int64_t i = 0; i < tile.rows; ++i) {
      CopyElements({At(p.c, row + i, column).data, kBF16}, tile.c + i * kTileColumns, kTileColumns);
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

void MultiplyBlock(const Product& p, const Plan& plan, const Block& block, float* scratch) {
  const Word word = plan.word;
  const int64_t block_depth = plan.block_depth();
  float* const chunk = scratch;
  float* const packed_b = chunk + kChunk;
  float* const partial = packed_b + kPackedB;  // Sums over the depth so far, tile after tile.
  float* const strip = partial + kMostRows * kMostColumns;
  HWY_ALIGN float finished[kTileRows * kTileColumns];
  HWY_ALIGN float surplus[kMostColumns];
  const bool adds = p.addend.elements.data != nullptr;
  const bool gathers = p.a.rows != nullptr && !p.a.transposed;
  const bool plain = !adds && p.round_product == kF32 && p.c.elements.dtype == kF32 && p.c.rows == nullptr;

  for (int64_t k = 0; k < p.k; k += block_depth) {
    const int64_t depth = std::min(block_depth, p.k - k);
    const bool last = k + depth == p.k;
    Tile tile{
        .depth = CeilDiv(depth, NumbersIn(word)), .b_stride = kTileColumns, .start_stride = kTileColumns, .word = word};
    tile.a_depth_stride = p.a.transposed ? kTileRows : 1;
    tile.a_row_stride =
        p.a.transposed ? 1 : (plan.packs_a ? RoundUp(tile.depth, kLanes) : p.a.stride / NumbersIn(word));
    PackB(p, word, From(p.b, k, block.column), depth, block.columns, packed_b);
    if (word == Word::kByteQuad) AddSurplus(tile, packed_b, block.columns, k == 0, surplus);
    // The hardware cannot guess where the next gathered rows are, so each tile asks for so much of them.
    const int64_t ahead = RoundUp(CeilDiv(depth, CeilDiv(block.columns, kTileColumns)), 16);
    float* sums = partial;
    for (int64_t i = 0; i < block.rows; i += kTileRows) {
      const int64_t row = block.row + i;
      tile.rows = std::min(kTileRows, block.rows - i);
      if (plan.shared_a != nullptr) {
        tile.a = plan.SharedStrip(p, row, k);
      } else if (plan.packs_a) {
        PackStrip(p, plan, block, i, k, chunk, strip);
        tile.a = strip;
      } else {
        tile.a = At(p.a, row, k).floats();
      }
      for (int64_t j = 0; j < block.columns; j += kTileColumns, sums += kTileRows * kTileColumns) {
        const int64_t column = block.column + j;
        tile.columns = std::min(kTileColumns, block.columns - j);
        tile.b = packed_b + j * tile.depth;
        tile.start = k == 0 ? nullptr : sums;
        const bool direct = last && plain && tile.columns % kLanes == 0;
        tile.c = direct ? At(p.c, row, column).floats() : (last ? finished : sums);
        tile.c_stride = direct ? p.c.stride : kTileColumns;
        if (const int64_t at = j / kTileColumns * ahead; gathers && at < depth) {
          PrefetchRows(p.a, row + kTileRows, k + at, std::min(kTileRows, block.rows - i - kTileRows),
                       std::min(ahead, depth - at));
        }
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

float* ScratchOf(std::byte* workspace, int thread) { return Floats(workspace) + kSharedA + thread * kScratch; }

Grid GridFor(const Product& p, const Plan& plan, int threads) {
  return ChooseGrid(p.batch, CeilDiv(p.m, kTileRows), CeilDiv(p.n, kTileColumns), plan.block_words,
                    plan.packs_a && plan.shared_a == nullptr, threads);
}

Block BlockOf(const Product& p, const Grid& grid, int64_t index) {
  const int64_t strips = CeilDiv(p.m, kTileRows);
  const int64_t panels = CeilDiv(p.n, kTileColumns);
  const int64_t i = index % grid.down;
  const int64_t j = index / grid.down;
  const int64_t row = i * strips / grid.down * kTileRows;
  const int64_t column = j * panels / grid.across * kTileColumns;
  return {row, std::min(p.m, (i + 1) * strips / grid.down * kTileRows) - row, column,
          std::min(p.n, (j + 1) * panels / grid.across * kTileColumns) - column};
}

void MultiplyBlocks(const Product& all, const Plan& plan, std::byte* workspace, ThreadPool& pool) {
  const Grid grid = GridFor(all, plan, pool.threads());
  const int64_t down = grid.down;
  const int64_t across = grid.across;
  pool.For(all.batch * down * across, [&](int64_t task, int thread) HWY_ATTR {
    const Product p = Member(all, task / down / across);
    MultiplyBlock(p, plan, BlockOf(p, grid, task % (down * across)), ScratchOf(workspace, thread));
  });
}

void PackSharedA(const Product& p, const Plan& plan, std::byte* workspace, ThreadPool& pool) {
  const int64_t rows = p.a.transposed ? kChunkRows : 2 * kTileRows;
  const int64_t down = CeilDiv(p.m, rows);
  pool.For(down * CeilDiv(p.k, plan.block_depth()), [&](int64_t task, int thread) HWY_ATTR {
    const int64_t row = task % down * rows;
    const int64_t k = task / down * plan.block_depth();
    const Block block{row, std::min(rows, p.m - row)};
    for (int64_t i = 0; i < block.rows; i += kTileRows) {
      PackStrip(p, plan, block, i, k, ScratchOf(workspace, thread), plan.SharedStrip(p, row + i, k));
    }
  });
}

Product Rows(Product p, int64_t begin, int64_t end) {
  p.m = end - begin;
  p.a = From(p.a, begin, 0);
  p.c = From(p.c, begin, 0);
  if (p.addend.elements.data != nullptr) p.addend = From(p.addend, begin, 0);
  return p;
}

// A member of MultiplyGroups. One with a depth of 0 has no operands to read.
Product GroupOf(const Product& all, std::span<const int32_t> starts, int64_t group) {
  const int64_t begin = starts[group];
  const int64_t end = starts[group + 1];
  if (!all.a.transposed) {
    Product p = Rows(all, begin, end);
    p.b.elements = p.b.elements + group * p.k * p.n;
    if (group == all.batch) p.k = 0;
    return p;
  }
  Product p = all;
  p.k = end - begin;
  p.a = From(p.a, 0, begin);
  p.b = From(p.b, begin, 0);
  p.c = From(p.c, group * p.m, 0);
  if (p.addend.elements.data != nullptr) p.addend = From(p.addend, group * p.m, 0);
  return p;
}

void FinishZeros(const Product& p, const Block& block) {
  HWY_ALIGN static constexpr float kZeros[kMostColumns]{};
  const Tile row{.rows = 1, .columns = block.columns, .c = const_cast<float*>(kZeros)};
  for (int64_t i = 0; i < block.rows; ++i) Finish(p, row, block.row + i, block.column);
}

}  // namespace

int64_t MatmulWorkspace(int threads) { return (kSharedA + threads * kScratch) * 4; }

// Where several tasks would each pack the same rows of a, they are packed once, as many at a time as there is room for.
void Multiply(const Product& p, std::byte* workspace, ThreadPool& pool) {
  constexpr int64_t kFewestSharedRows = 528;  // Each further part packs b again.
  Plan plan = PlanFor(p);
  const int64_t strips = CeilDiv(p.m, kTileRows);
  const int64_t room = kSharedA / plan.StripsSize(p);
  if (!plan.packs_a || p.batch > 1 || room < std::min(strips, kFewestSharedRows / kTileRows) ||
      GridFor(p, plan, pool.threads()).across < 3) {
    return MultiplyBlocks(p, plan, workspace, pool);
  }
  plan.shared_a = Floats(workspace);
  for (int64_t i = 0, parts = CeilDiv(strips, room); i < parts; ++i) {
    const Product part = Rows(p, i * strips / parts * kTileRows, std::min(p.m, (i + 1) * strips / parts * kTileRows));
    PackSharedA(part, plan, workspace, pool);
    MultiplyBlocks(part, plan, workspace, pool);
  }
}

// Each member is cut for its share of the threads, and all their blocks are the tasks of one loop.
void MultiplyGroups(const Product& all, std::span<const int32_t> starts, std::byte* workspace, ThreadPool& pool) {
  constexpr int64_t kTasksEach = 4;  // Members differ in size, so a thread needs several to even out.
  struct Tasks {
    int64_t end;
    Grid grid;
  };
  const std::span tasks(reinterpret_cast<Tasks*>(workspace), all.batch + (all.a.transposed ? 0 : 1));
  const int64_t shares = pool.threads() == 1 ? 1 : kTasksEach * pool.threads();
  int64_t count = 0;
  for (int64_t group = 0; group < std::ssize(tasks); ++group) {
    Product p = GroupOf(all, starts, group);
    p.batch = 1;
    p.k = std::max<int64_t>(p.k, 1);
    const int64_t share = CeilDiv(shares * (starts[group + 1] - starts[group]), starts.back());
    Grid grid = p.m == 0 ? Grid{} : GridFor(p, PlanFor(p), static_cast<int>(std::max<int64_t>(share, 1)));
    // Gathering a once more costs more than a block of b that fills the whole cache.
    if (share <= 1) grid.across = std::max(CeilDiv(grid.across, 2), std::min(grid.across, CeilDiv(p.n, kMostColumns)));
    tasks[group] = {count += grid.down * grid.across, grid};
  }
  pool.For(count, [&](int64_t task, int thread) HWY_ATTR {
    const auto own = std::ranges::upper_bound(tasks, task, {}, &Tasks::end);
    const Product p = GroupOf(all, starts, own - tasks.begin());
    const Block block = BlockOf(p, own->grid, own->end - 1 - task);
    p.k == 0 ? FinishZeros(p, block) : MultiplyBlock(p, PlanFor(p), block, ScratchOf(workspace, thread));
  });
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(MatmulWorkspace);
HWY_EXPORT(Multiply);
HWY_EXPORT(MultiplyGroups);

int64_t MatmulWorkspace(int threads) { return HWY_DYNAMIC_DISPATCH(MatmulWorkspace)(threads); }

void Multiply(const Product& product, std::byte* workspace, ThreadPool& pool) {
  HWY_DYNAMIC_DISPATCH(Multiply)(product, workspace, pool);
}

void MultiplyGroups(const Product& product, std::span<const int32_t> starts, std::byte* workspace, ThreadPool& pool) {
  HWY_DYNAMIC_DISPATCH(MultiplyGroups)(product, starts, workspace, pool);
}

}  // namespace weft::cpu
#endif

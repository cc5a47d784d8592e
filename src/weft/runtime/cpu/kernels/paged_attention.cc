// A task takes a block of one sequence's queries that share a kv head. It scores all their keys, takes the softmax, and
// then sums the values. Each sum runs in an order that only its query's range decides, and a key outside that range
// adds an exact zero. So a query's bits do not depend on the other queries, on the pages or on the threads.

#include "weft/graph/ops/paged_attention.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "weft/runtime/cpu/kernels/chosen_blocks.h"
#include "weft/runtime/cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/runtime/cpu/kernels/paged_attention.cc"
#include <hwy/foreach_target.h>

#include "weft/runtime/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using In = PagedAttentionOp::Input;

constexpr int64_t kQueries = 8 * kTileRows;  // In a block, unless one token has more.

struct Geometry {
  Geometry(const Node& node, AttentionOptions options, PageCoding coding, bool keys_are_values = false)
      : options(options),
        coding(coding),
        keys_are_values(keys_are_values),
        dtype(node.inputs[In::kQueries].dtype()),
        stored(node.inputs[In::kKeys].dtype()),
        tokens(node.types[0].shape[1]),
        size(node.inputs[In::kQueries].size(3)),
        columns(node.inputs[In::kTable].size(1)),
        layers(node.inputs[In::kKeys].size(1)),
        kv_heads(node.inputs[In::kKeys].size(2)),
        width(node.inputs[In::kKeys].size(3)),
        page_size(node.inputs[In::kKeys].size(4)),
        group(node.types[0].shape[2] / kv_heads),
        block(std::clamp<int64_t>(kQueries / group, 1, tokens)),
        padded_size(RoundUp(IsFloat(stored) ? size : width * 32 / CodeBits(coding), kLanes)),
        padded_page(RoundUp(page_size, kLanes)),
        choosers(options.block > 0 ? node.inputs.back().size(2) : 0) {}

  // Of a row of scores. An odd number of cache lines keeps rows out of each other's sets.
  static int64_t Stride(int64_t keys) { return RoundUp(keys + kLanes, 32) + 16; }

  int64_t PageWords() const { return (keys_are_values ? 2 : 1) * padded_size * padded_page; }

  int64_t ScratchWords() const {
    return PageWords() + block * group * (padded_size + Stride(columns * page_size) + kLanes);
  }

  AttentionOptions options;
  PageCoding coding;
  bool keys_are_values;
  DType dtype, stored;
  int64_t tokens, size, columns, layers, kv_heads;
  int64_t width;  // Of a head as it is stored.
  int64_t page_size, group;
  int64_t block;  // The most tokens in one.
  int64_t padded_size, padded_page;
  int64_t choosers;  // How many of a token's heads choose their own keys.
};

// Rows of a page on their way to float32.
struct Widening {
  Elements from;
  int64_t rows, columns;
  float* to;
  int64_t row_stride;
  int64_t field_stride;  // Between the numbers of one word.
  Elements scales;
  bool scale_each_row;  // Or else each column.
  int64_t ahead;        // How many bytes further on the next page lies, which the hardware cannot foresee.
};

template <class T>
void WidenFloats(Widening w) {
  for (int64_t row = 0; row < w.rows; ++row) {
    const std::byte* from = w.from.data + row * w.columns * sizeof(T);
    float* to = w.to + row * w.row_stride;
    for (size_t at = 0; at < w.columns * sizeof(T); at += 64) __builtin_prefetch(from + w.ahead + at, 0, 2);
    ForVectors(w.columns,
               [=](int64_t i, int64_t n) HWY_ATTR { hn::StoreU(ReadAs<T>(from + i * sizeof(T), n), kFloat, to + i); });
  }
}

HWY_INLINE V Fp8OfCode(hn::Vec<decltype(kInt)> code) {
  const auto normal = hn::BitCast(kFloat, hn::ShiftLeft<20>(hn::Abs(code)) + hn::Set(kInt, 120 << 23));
  const V whole = hn::ConvertTo(kFloat, code);
  return hn::IfThenElse(hn::Abs(whole) < Splat(8), whole * Splat(0x1p-9F), hn::CopySignToAbs(normal, whole));
}

template <PageCoding kCoding>
void WidenCodes(Widening w) {
  constexpr int kBits = CodeBits(kCoding);
  // With half the base added to each code, none borrows from the next.
  const auto halves = hn::Set(kInt, static_cast<int32_t>(kBits == 8 ? 0x80808080 : 0x88888888));
  for (int64_t row = 0; row < w.rows; ++row) {
    ForVectors(w.columns, [&](int64_t i, int64_t n) HWY_ATTR {
      const Elements from = w.from + (row * w.columns + i);
      __builtin_prefetch(from.data + w.ahead, 0, 2);
      const V scale = w.scale_each_row ? Splat(FromBFloat16(w.scales.halves()[row])) : Read(w.scales + i, n);
      auto word = hn::BitCast(kInt, ReadAs<float>(from.data, n)) + halves;
      for (int j = 0; j < 32 / kBits; ++j, word = hn::ShiftRight<kBits>(word)) {
        const auto code = (word & hn::Set(kInt, (1 << kBits) - 1)) - hn::Set(kInt, 1 << (kBits - 1));
        const V number = kCoding == PageCoding::kFp8 ? Fp8OfCode(code) : hn::ConvertTo(kFloat, code);
        Write(number * scale, w.to + row * w.row_stride + j * w.field_stride + i, n);
      }
    });
  }
}

void WidenPage(PageCoding coding, const Widening& w) {
  using enum PageCoding;
  if (coding == kInt8) return WidenCodes<kInt8>(w);
  if (coding == kInt4) return WidenCodes<kInt4>(w);
  if (coding == kFp8) return WidenCodes<kFp8>(w);
  if (w.from.dtype == kF32) return WidenFloats<float>(w);
  w.from.dtype == kBF16 ? WidenFloats<hwy::bfloat16_t>(w) : WidenFloats<hwy::float16_t>(w);
}

// For a few rows, a copy in float32 would cost as much as the product. This reads float16 in the place of the tile's b,
// gives the bits of MultiplyTiles, and spreads the fetching of the next page over its work.
template <int kRows>
void MultiplyHalves(Tile t, const std::byte* b, int64_t ahead) {
  constexpr int kVectors = kRows <= 3 && kLanes <= 8 ? 4 : 2;
  for (int64_t column = 0; column < t.columns; column += kVectors * kLanes) {
    V sums[kRows][kVectors];
    HWY_UNROLL(8)
    for (int i = 0; i < kRows; ++i) {
      HWY_UNROLL(4)
      for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = t.start ? hn::LoadU(kFloat, t.start + i * t.start_stride + column + j * kLanes) : Splat(0);
      }
    }
    for (int64_t k = 0; k < t.depth; ++k) {
      const std::byte* row = b + 2 * (k * t.b_stride + column);
      __builtin_prefetch(row + ahead, 0, 2);
      HWY_UNROLL(4)
      for (int j = 0; j < kVectors; ++j) {
        const V numbers = ReadAs<hwy::float16_t>(row + 2 * j * kLanes, kLanes);
        HWY_UNROLL(8)
        for (int i = 0; i < kRows; ++i)
          sums[i][j] = hn::MulAdd(Splat(t.a[i * t.a_row_stride + k]), numbers, sums[i][j]);
      }
    }
    HWY_UNROLL(8)
    for (int i = 0; i < kRows; ++i) {
      HWY_UNROLL(4)
      for (int j = 0; j < kVectors; ++j) hn::StoreU(sums[i][j], kFloat, t.c + i * t.c_stride + column + j * kLanes);
    }
  }
}

// The tile's b is where the page goes, if it has to be widened first.
void MultiplyPage(PageCoding coding, const Widening& page, Tile tile) {
  constexpr std::array kKernels{MultiplyHalves<1>, MultiplyHalves<2>, MultiplyHalves<3>,
                                MultiplyHalves<4>, MultiplyHalves<5>, MultiplyHalves<6>};
  if (page.from.dtype == kF16 && tile.rows <= std::ssize(kKernels) && page.columns % 32 == 0) {
    tile.b_stride = page.columns;
    return kKernels[tile.rows - 1](tile, page.from.data, page.ahead);
  }
  WidenPage(coding, page);
  MultiplyTiles(tile);
}

void Cap(float* scores, int64_t count, float cap) {
  ForVectors(count, [&](int64_t i, int64_t)
                        HWY_ATTR { Write(Splat(cap) * HyperbolicTangent(Read(scores + i) / Splat(cap)), scores + i); });
}

// Turns scores into weights that do not yet sum to one, and returns their sum.
float Exponentiate(float* scores, int64_t count, float& log_sum) {
  V top = Splat(AttentionOp::kMasked);
  ForVectors(count, [&](int64_t i, int64_t n)
                        HWY_ATTR { top = hn::Max(top, FirstLanes(Read(scores + i), n, AttentionOp::kMasked)); });
  top = hn::MaxOfLanes(kFloat, top);
  log_sum = hn::GetLane(top);
  if (log_sum <= AttentionOp::kMasked) {
    std::fill_n(scores, count, 0.0F);
    return 0;
  }
  V sum = hn::Zero(kFloat);
  ForVectors(count, [&](int64_t i, int64_t n) HWY_ATTR {
    const V weight = FirstLanes(BoundedExp(Read(scores + i) - top), n);
    Write(weight, scores + i);
    sum += weight;
  });
  log_sum += std::log(SumLanes(sum));
  return SumLanes(sum);
}

class QueryBlock {
 public:
  QueryBlock(const Geometry& g, const Launch& l, int64_t token, int64_t tokens, int64_t head)
      : g_(g),
        l_(l),
        token_(token),
        head_(head),
        count_(tokens * g.group),
        pages_(Ints(l.in[In::kTable]) + Ints(l.in[In::kSequences])[token] * g.columns) {
    for (int64_t i = 0; i < count_; i += g.group) {
      if (First(i) >= End(i)) continue;
      first_ = std::min(first_, First(i));
      end_ = std::max(end_, End(i));
    }
    first_ = std::min(first_, end_);
    base_ = first_ / g.page_size * g.page_size;
    stride_ = Geometry::Stride(RoundUp(end_, g.page_size) - base_);
  }

  void WriteScores(float* scratch) {
    ScoreAll(scratch);
    const int64_t positions = g_.columns * g_.page_size;
    for (int64_t i = 0; i < count_; ++i) {
      float* row = Floats(l_.out[0]) + Query(i) * positions;
      std::fill_n(row, positions, 0.0F);
      if (First(i) < End(i)) std::copy(Score(i, First(i)), Score(i, End(i)), row + First(i));
    }
  }

  void Attend(float* scratch) {
    ScoreAll(scratch);
    float* totals = rows_ + count_ * g_.padded_size;
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t first = std::clamp(First(i), first_, end_);
      const int64_t end = std::clamp(End(i), first, end_);
      if (g_.options.soft_cap != 0) Cap(Score(i, first), end - first, g_.options.soft_cap);
      if (g_.choosers > 0) Choice(i).ForOthers([&](int64_t key) { *Score(i, key) = AttentionOp::kMasked; });
      totals[i] = Exponentiate(Score(i, first), end - first, Floats(l_.out[1])[Query(i)]);
      std::fill(Score(i, first_), Score(i, first), 0.0F);
      std::fill(Score(i, end), Score(i, end_), 0.0F);
    }
    std::fill_n(rows_, count_ * g_.padded_size, 0.0F);
    for (int64_t key = base_; key < end_; key += g_.page_size) g_.keys_are_values ? AddKeys(key) : AddValues(key);
    for (int64_t i = 0; i < count_; ++i) Scale(Own(i), totals[i] == 0 ? 0 : 1 / totals[i], Row(l_.out[0], i));
  }

 private:
  void ScoreAll(float* scratch) {
    page_ = scratch;
    rows_ = page_ + g_.PageWords();
    scores_ = rows_ + count_ * g_.padded_size + RoundUp(count_, kLanes);  // After room for the totals.
    for (int64_t i = 0; i < count_; ++i) Scale(Row(l_.in[In::kQueries], i), g_.options.scale, Own(i));
    for (int64_t key = base_; key < end_; key += g_.page_size) ScoreKeys(key);
  }

  ChosenBlocks Choice(int64_t i) const {
    const int64_t chooser = g_.choosers == 1 ? token_ + i / g_.group : Query(i);
    return {Ints(l_.in.back()) + chooser * CeilDiv(g_.columns * g_.page_size, g_.options.block), g_.options.block,
            First(i), First(i), End(i)};
  }

  int64_t First(int64_t i) const { return std::max(Ints(l_.in[In::kFirst])[token_ + i / g_.group], 0); }
  int64_t End(int64_t i) const {
    return std::min<int64_t>(Ints(l_.in[In::kEnd])[token_ + i / g_.group], g_.columns * g_.page_size);
  }
  float* Own(int64_t i) const { return rows_ + i * g_.padded_size; }
  float* Score(int64_t i, int64_t key) const { return scores_ + i * stride_ + (key - base_); }
  int64_t Query(int64_t i) const { return ((token_ + i / g_.group) * g_.kv_heads + head_) * g_.group + i % g_.group; }
  Elements Row(std::byte* array, int64_t i) const { return Elements(array, g_.dtype) + Query(i) * g_.size; }

  void Scale(Elements from, float factor, Elements to) const {
    ForVectors(g_.size, [&](int64_t d, int64_t n) HWY_ATTR { Write(Read(from + d, n) * Splat(factor), to + d, n); });
  }

  // The number of `key`'s token among all that the pool holds, if each head's are counted apart.
  int64_t Slot(int64_t key) const {
    const int64_t page = pages_[key / g_.page_size];
    return ((page * g_.layers + *Ints(l_.in[In::kLayer])) * g_.kv_heads + head_) * g_.page_size + key % g_.page_size;
  }
  Elements Stored(In input, int64_t key) const { return Elements(l_.in[input], g_.stored) + Slot(key) * g_.width; }
  Elements Scales(In input, int64_t key) const {
    return IsFloat(g_.stored) ? Elements() : Elements(l_.in[input], kBF16) + Slot(key);
  }

  // Of the page that starts at `key`.
  void ScoreKeys(int64_t key) const {
    const Elements keys = Stored(In::kKeys, key);
    const int64_t next = key + g_.page_size;
    const Elements after = next < end_ ? Stored(In::kKeys, next) : Stored(In::kValues, base_);
    MultiplyPage(g_.coding,
                 {keys, g_.width, g_.page_size, page_, g_.padded_page, g_.width * g_.padded_page,
                  Scales(In::kKeyScales, key), false, after.data - keys.data},
                 {count_, std::min(next, end_) - key, g_.size, rows_, g_.padded_size, 1, page_, g_.padded_page, nullptr,
                  0, Score(0, key), stride_});
  }

  // Values that no query sees are left alone, as another sequence may have left anything there.
  void AddValues(int64_t key) const {
    const int64_t next = key + g_.page_size;
    const int64_t first = std::max(key, first_);
    const int64_t count = std::min(next, end_) - first;
    const Elements values = Stored(In::kValues, first);
    MultiplyPage(g_.coding,
                 {values, count, g_.width, page_, g_.padded_size, g_.width, Scales(In::kValueScales, first), true,
                  next < end_ ? Stored(In::kValues, next).data - values.data : 0},
                 {count_, g_.size, count, Score(0, first), stride_, 1, page_, g_.padded_size, rows_, g_.padded_size,
                  rows_, g_.padded_size});
  }

  // The same from a page of keys, which is turned over first.
  void AddKeys(int64_t key) const {
    const int64_t first = std::max(key, first_);
    const int64_t count = std::min(key + g_.page_size, end_) - first;
    float* keys = page_ + g_.padded_size * g_.padded_page;
    WidenPage(g_.coding, {Stored(In::kKeys, key), g_.width, g_.page_size, keys, g_.padded_page,
                          g_.width * g_.padded_page, Scales(In::kKeyScales, key), false, 0});
    for (int64_t i = 0; i < count; ++i) {
      float* row = page_ + i * g_.padded_size;
      for (int64_t d = 0; d < g_.size; ++d) row[d] = keys[d * g_.padded_page + first - key + i];
      std::fill(row + g_.size, row + g_.padded_size, 0.0F);
    }
    MultiplyTiles({count_, g_.size, count, Score(0, first), stride_, 1, page_, g_.padded_size, rows_, g_.padded_size,
                   rows_, g_.padded_size});
  }

  const Geometry& g_;
  const Launch& l_;
  int64_t token_, head_;
  int64_t count_;  // Of queries.
  const int32_t* pages_;
  int64_t first_ = INT32_MAX, end_ = 0;  // The keys that any of them sees.
  int64_t base_, stride_;                // Of the scores.
  float* page_ = nullptr;
  float* rows_ = nullptr;  // The queries, and later their sums.
  float* scores_ = nullptr;
};

Kernel OverQueryBlocks(const Geometry& g, int threads, void (QueryBlock::*work)(float*)) {
  const int64_t words = RoundUp(g.ScratchWords(), 16);
  const auto run = [g, words, threads, work](const Launch& l) HWY_ATTR {
    const int32_t* sequences = Ints(l.in[In::kSequences]);
    int32_t* starts = Ints(l.workspace) + threads * words;
    int64_t blocks = 0;
    for (int32_t token = 0; token < g.tokens; ++token) {
      const bool joins = token > 0 && sequences[token] == sequences[token - 1] && token - starts[blocks - 1] < g.block;
      if (!joins) starts[blocks++] = token;
    }
    starts[blocks] = static_cast<int32_t>(g.tokens);
    l.pool.For(blocks * g.kv_heads, [&](int64_t task, int thread) HWY_ATTR {
      const int32_t* start = starts + (blocks - 1 - task % blocks);  // The longest first.
      (QueryBlock(g, l, start[0], start[1] - start[0], task / blocks).*work)(Floats(l.workspace) + thread * words);
    });
  };
  return {run, (threads * words + g.tokens + 1) * 4};
}

}  // namespace

Kernel PagedAttentionKernel(const Node& node, int threads) {
  const auto& op = *node.As<PagedAttentionOp>();
  return OverQueryBlocks({node, op.options, op.coding, op.keys_are_values}, threads, &QueryBlock::Attend);
}

Kernel PagedScoresKernel(const Node& node, int threads) {
  return OverQueryBlocks({node, {}, node.As<PagedScoresOp>()->coding}, threads, &QueryBlock::WriteScores);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
WEFT_DISPATCH_KERNEL(PagedAttentionKernel)
WEFT_DISPATCH_KERNEL(PagedScoresKernel)
}  // namespace weft::cpu
#endif

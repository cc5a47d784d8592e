// Flash attention (arXiv:2205.14135, arXiv:2307.08691). A task takes a block of the queries that share one kv head,
// and visits only the keys that they see. Scores are held as [key][query], so that the softmax runs down vector
// lanes and keys and values need no transposing.

#include "weft/graph/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "weft/graph/autodiff.h"
#include "weft/runtime/cpu/kernels/chosen_blocks.h"
#include "weft/runtime/cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/runtime/cpu/kernels/attention.cc"
#include <hwy/foreach_target.h>

#include "weft/runtime/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kQueries = 64;  // In a block.
constexpr int64_t kKeys = 96;     // In a tile.
constexpr float kMasked = AttentionOp::kMasked;

struct Geometry {
  Geometry(const Node& node, AttentionOptions options)
      : options(options),
        dtype(node.inputs[0].dtype()),
        batch(node.inputs[0].size(0)),
        length(node.inputs[0].size(1)),
        keys(node.inputs[1].size(1)),
        kv_heads(node.inputs[1].size(2)),
        group(node.inputs[0].size(2) / kv_heads),
        size(node.inputs[0].size(3)),
        value_size(node.inputs[2].size(3)),
        padded(RoundUp(std::max(size, value_size), kLanes)),
        blocks(CeilDiv(length * group, kQueries)),
        choosers(options.block > 0 ? node.inputs.back().size(2) : 0) {}

  // As MaxText counts them: half of all pairs.
  double Flops(int products) const {
    return static_cast<double>(products * batch * kv_heads * group * length * keys * (size + value_size)) / 2;
  }

  AttentionOptions options;
  DType dtype;
  int64_t batch, length, keys, kv_heads, group, size, value_size;
  int64_t padded;    // The larger size in whole vectors.
  int64_t blocks;    // For each row of the batch and kv head.
  int64_t choosers;  // How many of a token's heads choose their own keys.
};

// One block of queries, and the scratch memory in which it meets its keys.
class QueryBlock {
 public:
  // `head` counts over batch and kv heads.
  QueryBlock(const Geometry& g, const Launch& l, int64_t head, int64_t block, float* scratch)
      : g_(g), l_(l), head_(head), count_(std::min(kQueries, g.length * g.group - block * kQueries)), free_(scratch) {
    for (int64_t i = 0; i < kQueries; ++i) {
      const int64_t index = block * kQueries + std::min(i, count_ - 1);  // Spare lanes repeat the last query.
      const int64_t token = head / g.kv_heads * g.length + index / g.group;
      query_[i] = (token * g.kv_heads + head % g.kv_heads) * g.group + index % g.group;
      first_[i] = std::max(Ints(l.in[3])[token], 0);
      end_[i] = std::min(Ints(l.in[4])[token], static_cast<int32_t>(g.keys));
    }
  }

  static int64_t ScratchWords(const Geometry& g) {
    return (5 * kQueries + 2 * kKeys) * g.padded + 3 * kKeys * kQueries;
  }

  void Forward() {
    PrefetchRows(l_.in[0], g_.size);
    PrefetchRows(l_.out[0], g_.value_size);
    float* q = Take(kQueries * g_.padded);
    const float* q_columns = Gather(l_.in[0], g_.size, g_.options.scale, q);
    float* context = TakeZeros(g_.padded * kQueries);
    float* scores = Take(kKeys * kQueries);
    HWY_ALIGN float top[kQueries];
    HWY_ALIGN float total[kQueries] = {};
    std::ranges::fill(top, kMasked);

    ForKeyTiles([&](int64_t key, int64_t keys, const float* k, const float* v) HWY_ATTR {
      Scores(k, keys, g_.size, q_columns, scores);
      CapAndMask(key, keys, scores, nullptr);
      for (int64_t i = 0; i < count_; i += kLanes) {
        V even = Read(top + i);
        V odd = even;
        for (int64_t j = 0; j < keys; j += 2) {
          even = hn::Max(even, Read(scores + j * kQueries + i));
          odd = hn::Max(odd, Read(scores + std::min(j + 1, keys - 1) * kQueries + i));
        }
        const V largest = hn::Max(even, odd);
        const V shift = Shift(largest);
        const V decay = BoundedExp(Read(top + i) - shift);
        V sum = Read(total + i) * decay;
        for (int64_t j = 0; j < keys; ++j) {
          const V weight = BoundedExp(Read(scores + j * kQueries + i) - shift);
          Write(weight, scores + j * kQueries + i);
          sum += weight;
        }
        Write(largest, top + i);
        Write(sum, total + i);
        for (int64_t d = 0; d < g_.value_size; ++d)
          Write(Read(context + d * kQueries + i) * decay, context + d * kQueries + i);
      }
      AddOverKeys(v, keys, g_.value_size, scores, context);
    });

    Transpose(context, g_.padded, kQueries, q);
    for (int64_t i = 0; i < count_; ++i) {
      const float sum = total[i] == 0 ? 1 : total[i];
      Floats(l_.out[1])[query_[i]] = top[i] + std::log(sum);
      Scatter(l_.out[0], g_.value_size, i, 1 / sum, q);
    }
  }

  // Writes the queries' gradient, and adds to the keys' and values': float32 [keys][padded].
  void Backward(float* dk, float* dv) {
    PrefetchRows(l_.in[0], g_.size);
    for (std::byte* array : {l_.in[5], l_.in[6]}) PrefetchRows(array, g_.value_size);
    float* q = Take(kQueries * g_.padded);
    float* dy = Take(kQueries * g_.padded);
    const float* q_columns = Gather(l_.in[0], g_.size, g_.options.scale, q);
    const float* dy_columns = Gather(l_.in[5], g_.value_size, 1, dy);
    float* dq = TakeZeros(g_.padded * kQueries);
    float* weights = Take(kKeys * kQueries);
    float* ds = Take(kKeys * kQueries);
    float* slopes = g_.options.soft_cap == 0 ? nullptr : Take(kKeys * kQueries);
    HWY_ALIGN float log_sum[kQueries];
    HWY_ALIGN float delta[kQueries];  // dy . y
    for (int64_t i = 0; i < kQueries; ++i) {
      V sum = hn::Zero(kFloat);
      ForVectors(g_.value_size, [&](int64_t d, int64_t n) HWY_ATTR {
        sum = hn::MulAdd(Read(dy + i * g_.padded + d), Read(Row(l_.in[6], g_.value_size, i) + d, n), sum);
      });
      delta[i] = SumLanes(sum);
      log_sum[i] = Floats(l_.in[7])[query_[i]];
    }

    ForKeyTiles([&](int64_t key, int64_t keys, const float* k, const float* v) HWY_ATTR {
      Scores(k, keys, g_.size, q_columns, weights);
      CapAndMask(key, keys, weights, slopes);
      Scores(v, keys, g_.value_size, dy_columns, ds);
      for (int64_t i = 0; i < count_; i += kLanes) {
        const V shift = Shift(Read(log_sum + i));
        const V mean = Read(delta + i);
        for (int64_t at = i; at < keys * kQueries; at += kQueries) {
          const V weight = BoundedExp(Read(weights + at) - shift);
          const V gradient = weight * (Read(ds + at) - mean);
          Write(weight, weights + at);
          Write(slopes != nullptr ? gradient * Read(slopes + at) : gradient, ds + at);
        }
      }
      AddOverQueries(weights, keys, g_.value_size, dy, dv + key * g_.padded);
      AddOverQueries(ds, keys, g_.size, q, dk + key * g_.padded);
      AddOverKeys(k, keys, g_.size, ds, dq);
    });

    Transpose(dq, g_.padded, kQueries, q);
    for (int64_t i = 0; i < count_; ++i) Scatter(l_.out[0], g_.size, i, g_.options.scale, q);
  }

 private:
  float* Take(int64_t words) { return std::exchange(free_, free_ + words); }
  float* TakeZeros(int64_t words) { return std::fill_n(Take(words), words, 0.0F) - words; }
  Elements Row(std::byte* array, int64_t size, int64_t i) const { return Elements(array, g_.dtype) + query_[i] * size; }

  // A head's rows lie far apart, so the hardware does not foresee them.
  HWY_INLINE void Prefetch(Elements row, int64_t size) const {
    for (int64_t at = 0; at < size * SizeOf(g_.dtype); at += 64) __builtin_prefetch(row.data + at, 0, 2);
  }
  HWY_INLINE void PrefetchRows(std::byte* array, int64_t size) const {
    for (int64_t i = 0; i < count_; ++i) Prefetch(Row(array, size, i), size);
  }

  // What to subtract from scores. Where no key is seen, zero: their exponentials then vanish.
  static V Shift(V largest) { return hn::IfThenZeroElse(largest <= Splat(kMasked), largest); }

  // Copies row i of `rows` [query][padded], scaled, to its place in an array.
  void Scatter(std::byte* array, int64_t size, int64_t i, float factor, float* rows) const {
    ForVectors(size, [&](int64_t d, int64_t n) HWY_ATTR {
      Write(Read(rows + i * g_.padded + d) * Splat(factor), Row(array, size, i) + d, n);
    });
  }

  static void Transpose(float* from, int64_t rows, int64_t columns, float* to) {
    for (int64_t i = 0; i < rows; i += kLanes) {
      for (int64_t j = 0; j < columns; j += kLanes) {
        V block[kLanes];
        for (int64_t r = 0; r < kLanes; ++r) block[r] = Read(from + (i + r) * columns + j);
        TransposeBlock(block);
        for (int64_t r = 0; r < kLanes; ++r) Write(block[r], to + (j + r) * rows + i);
      }
    }
  }

  // Copies the block's rows of an array, scaled, to `rows` [query][padded], and returns their transpose.
  const float* Gather(std::byte* array, int64_t size, float factor, float* rows) {
    for (int64_t i = 0; i < kQueries; ++i) {
      ForVectors(size, [&](int64_t d, int64_t n) HWY_ATTR {
        Write(Read(Row(array, size, i) + d, n) * Splat(factor), rows + i * g_.padded + d);
      });
    }
    float* columns = Take(g_.padded * kQueries);
    Transpose(rows, kQueries, g_.padded, columns);
    return columns;
  }

  // Calls visit(first key, count, k, v) over the keys that any query sees; k and v are float32 [key][padded].
  template <class Visit>
  void ForKeyTiles(const Visit& visit) {
    float* k = Take(kKeys * g_.padded);
    float* v = Take(kKeys * g_.padded);
    const int64_t base = head_ / g_.kv_heads * g_.keys * g_.kv_heads + head_ % g_.kv_heads;
    const Elements all_k = Elements(l_.in[1], g_.dtype) + base * g_.size;
    const Elements all_v = Elements(l_.in[2], g_.dtype) + base * g_.value_size;
    const int64_t k_stride = g_.kv_heads * g_.size;
    const int64_t v_stride = g_.kv_heads * g_.value_size;
    const int64_t end = std::ranges::max(end_);
    for (int64_t key = std::ranges::min(first_); key < end; key += kKeys) {
      const int64_t keys = std::min(kKeys, end - key);
      if (g_.choosers > 0 && !AnyChooses(key, keys)) continue;
      for (int64_t j = 0; j < keys; ++j) {
        CopyElements(k + j * g_.padded, all_k + (key + j) * k_stride, g_.size);
        CopyElements(v + j * g_.padded, all_v + (key + j) * v_stride, g_.value_size);
      }
      for (int64_t j = key + keys; j < std::min(end, key + keys + kKeys); ++j) {
        Prefetch(all_k + j * k_stride, g_.size);
        Prefetch(all_v + j * v_stride, g_.value_size);
      }
      visit(key, keys, k, v);
    }
  }

  // Of query i, among the keys of a tile.
  ChosenBlocks Choice(int64_t i, int64_t key, int64_t keys) const {
    const int64_t chooser = g_.choosers == 1 ? query_[i] / (g_.kv_heads * g_.group) : query_[i];
    return {Ints(l_.in.back()) + chooser * CeilDiv(g_.keys, g_.options.block), g_.options.block, first_[i],
            std::max<int64_t>(key, first_[i]), std::min<int64_t>(key + keys, end_[i])};
  }

  bool AnyChooses(int64_t key, int64_t keys) const {
    for (int64_t i = 0; i < count_; ++i) {
      if (Choice(i, key, keys).Any()) return true;
    }
    return false;
  }

  // out[key][query] = rows[key] . columns[query]
  void Scores(const float* rows, int64_t keys, int64_t size, const float* columns, float* out) const {
    MultiplyTiles({keys, count_, size, rows, g_.padded, 1, columns, kQueries, nullptr, 0, out, kQueries});
  }

  // out[d][query] += sum over keys of rows[key][d] * weights[key][query]
  void AddOverKeys(const float* rows, int64_t keys, int64_t size, const float* weights, float* out) const {
    MultiplyTiles({size, count_, keys, rows, 1, g_.padded, weights, kQueries, out, kQueries, out, kQueries});
  }

  // out[key][d] += sum over queries of weights[key][query] * rows[query][d]
  void AddOverQueries(const float* weights, int64_t keys, int64_t size, const float* rows, float* out) const {
    MultiplyTiles({keys, size, count_, weights, kQueries, 1, rows, g_.padded, out, g_.padded, out, g_.padded});
  }

  // `slopes`, if given, receives the soft cap's derivative.
  void CapAndMask(int64_t key, int64_t keys, float* scores, float* slopes) const {
    CapWithinRanges(key, keys, scores, slopes);
    for (int64_t i = 0; g_.choosers > 0 && i < count_; ++i) {
      Choice(i, key, keys).ForOthers([&](int64_t j) { scores[(j - key) * kQueries + i] = kMasked; });
    }
  }

  void CapWithinRanges(int64_t key, int64_t keys, float* scores, float* slopes) const {
    const float cap = g_.options.soft_cap;
    if (cap == 0 && key >= std::ranges::max(first_) && key + keys <= std::ranges::min(end_)) return;
    for (int64_t i = 0; i < count_; i += kLanes) {
      const auto first = hn::LoadU(kInt, first_ + i);
      const auto end = hn::LoadU(kInt, end_ + i);
      for (int64_t j = 0; j < keys; ++j) {
        V score = Read(scores + j * kQueries + i);
        if (cap != 0) {
          const V tanh = HyperbolicTangent(score * Splat(1 / cap));
          if (slopes != nullptr) Write(hn::NegMulAdd(tanh, tanh, Splat(1)), slopes + j * kQueries + i);
          score = tanh * Splat(cap);
        }
        const auto index = hn::Set(kInt, static_cast<int32_t>(key + j));
        const auto seen = hn::RebindMask(kFloat, hn::AndNot(index < first, index < end));
        Write(hn::IfThenElse(seen, score, Splat(kMasked)), scores + j * kQueries + i);
      }
    }
  }

  const Geometry& g_;
  const Launch& l_;
  int64_t head_, count_;
  float* free_;
  int64_t query_[kQueries];  // Each query's index over batch, length and heads.
  int32_t first_[kQueries], end_[kQueries];
};

}  // namespace

Kernel AttentionKernel(const Node& node, int threads) {
  const Geometry g(node, node.As<AttentionOp>()->options);
  const int64_t scratch = QueryBlock::ScratchWords(g);
  const auto run = [g, scratch](const Launch& l) HWY_ATTR {
    l.pool.For(g.batch * g.kv_heads * g.blocks, [&](int64_t task, int thread) HWY_ATTR {
      const int64_t block = g.blocks - 1 - task % g.blocks;  // Late queries see the most keys, so they go first.
      QueryBlock(g, l, task / g.blocks, block, Floats(l.workspace) + thread * scratch).Forward();
    });
  };
  return {run, threads * scratch * 4, {}, g.Flops(2)};
}

// Every block of queries adds to the gradients of its keys. So that no two threads add to the same memory, a head's
// blocks are dealt among a few shares, each with sums of its own, and these are added in order afterwards.
Kernel AttentionGradientKernel(const Node& node, int threads) {
  const Geometry g(node, node.As<GradientOp<AttentionOp>>()->forward.options);
  const int64_t heads = g.batch * g.kv_heads;
  const int64_t shares = std::min({g.blocks, threads / std::gcd<int64_t>(heads, threads), CeilDiv(4 * threads, heads)});
  const int64_t scratch = QueryBlock::ScratchWords(g);
  const int64_t sums = g.keys * g.padded;
  const auto run = [=](const Launch& l) HWY_ATTR {
    float* const partial = Floats(l.workspace) + threads * scratch;  // [head][share][dk, dv]
    l.pool.For(heads * shares, [&](int64_t task, int thread) HWY_ATTR {
      float* dk = partial + task * 2 * sums;
      std::fill_n(dk, 2 * sums, 0.0F);
      for (int64_t block = g.blocks - 1 - task % shares; block >= 0; block -= shares) {  // The longest shares first.
        QueryBlock(g, l, task / shares, block, Floats(l.workspace) + thread * scratch).Backward(dk, dk + sums);
      }
    });
    l.pool.ForRanges(heads * g.keys, RowsPerTask(shares * g.size), [&](int64_t begin, int64_t end, int) HWY_ATTR {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t head = row / g.kv_heads / g.keys * g.kv_heads + row % g.kv_heads;
        for (const int which : {0, 1}) {
          float* from = partial + (head * shares * 2 + which) * sums + row / g.kv_heads % g.keys * g.padded;
          const int64_t size = which == 0 ? g.size : g.value_size;
          ForVectors(size, [&](int64_t d, int64_t n) HWY_ATTR {
            V sum = Read(from + d);
            for (int64_t share = 1; share < shares; ++share) sum += Read(from + share * 2 * sums + d);
            Write(sum, Elements(l.out[1 + which], g.dtype) + (row * size + d), n);
          });
        }
      }
    });
  };
  Kernel kernel{run, (threads * scratch + heads * shares * 2 * sums) * 4, {}, g.Flops(4)};
  if (g.size == g.value_size) kernel.in_place = {{0, 5}};
  return kernel;
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
WEFT_DISPATCH_KERNEL(AttentionKernel)
WEFT_DISPATCH_KERNEL(AttentionGradientKernel)
}  // namespace weft::cpu
#endif

#include "runtime/op_cases.h"

#include "runtime/packed.h"
#include "weft/base/random.h"
#include "weft/graph/autodiff.h"
#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/adamw.h"
#include "weft/graph/ops/attention.h"
#include "weft/graph/ops/collective.h"
#include "weft/graph/ops/cross_entropy.h"
#include "weft/graph/ops/delta_rule.h"
#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/narrow.h"
#include "weft/graph/ops/norm.h"
#include "weft/graph/ops/paged_attention.h"
#include "weft/graph/ops/ranking.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/rope.h"
#include "weft/graph/ops/routed.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/ops/tiles.h"
#include "weft/graph/scan.h"

namespace weft {
namespace {

using In = const Tensors&;

Array Positive(Shape shape, uint64_t seed) {
  return Tabulate(kF32, std::move(shape), [&](int64_t i) { return 0.5 + Random(seed).Uniform(i); });
}

// Values 0.1 apart and away from zero, so that a small step crosses no kink.
Array Spaced(Shape shape) {
  return Tabulate(kF32, std::move(shape), [](int64_t i) { return 0.1 * static_cast<double>(i * 17 % 37 - 18) + 0.05; });
}

void AddPrimitives(std::vector<OpCase>& cases) {
  const Array x = Normal({3, 5, 7}, 1);
  const Array row = Positive({7}, 2);
  const Array column = Positive({3, 5, 1}, 3);
  const Array table = Normal({11, 5}, 4);
  const Array ids = Ids({3, 9}, 5, 11);
  cases.insert(
      cases.end(),
      {
          {"exp", {x}, {}, [](In t) { return Exp(t[0]); }},
          {"log", {row}, {}, [](In t) { return Ln(t[0]); }},
          {"sqrt", {row}, {}, [](In t) { return Sqrt(t[0]); }},
          {"tanh", {x}, {}, [](In t) { return Tanh(t[0]); }},
          {"sigmoid", {x}, {}, [](In t) { return Sigmoid(t[0]); }},
          {"erf", {x}, {}, [](In t) { return Erf(t[0]); }},
          {"sin", {x}, {}, [](In t) { return Sin(t[0]); }},
          {"cos", {x}, {}, [](In t) { return Cos(t[0]); }},
          {"add", {x, row}, {}, [](In t) { return t[0] + t[1]; }},
          {"subtract", {column, row}, {}, [](In t) { return t[0] - t[1]; }},
          {"multiply", {x, column}, {}, [](In t) { return t[0] * t[1] * t[0]; }},
          {"divide", {x, row}, {}, [](In t) { return t[0] / t[1]; }},
          {"pow", {column, row}, {}, [](In t) { return Pow(t[0], t[1]); }},
          {"max", {Spaced({5, 7})}, {}, [](In t) { return Max(t[0], -0.5 * t[0]); }},
          {"abs", {Spaced({5, 7})}, {}, [](In t) { return Abs(t[0]); }},
          {"clamp", {Spaced({5, 7})}, {}, [](In t) { return Clamp(t[0], 1); }},
          {"select", {x, row}, {Ids({5, 7}, 6, 2)}, [](In t) { return Select(t[2], t[0], t[1]); }},
          {"transpose", {x}, {}, [](In t) { return Transpose(t[0], {1, 2, 0}); }},
          {"slice_reshape", {x}, {}, [](In t) { return Reshape(Slice(t[0], 1, 1, 4), {9, 7}); }},
          {"concat", {x, column}, {}, [](In t) { return Concat({t[0], t[1], t[0]}, 2); }},
          {"sum", {x}, {}, [](In t) { return Sum(t[0], 1); }},
          {"max_over", {Spaced({5, 7})}, {}, [](In t) { return MaxOver(t[0], 0); }},
          {"largest", {Spaced({5, 7})}, {}, [](In t) { return MaxOver(Abs(t[0] + 0.02), 1); }},
          {"sum_squares", {Normal({131, 257}, 7, 0.01)}, {}, [](In t) { return SumSquares(t[0]); }},
          {"einsum", {x, Normal({7, 2, 9}, 8)}, {}, [](In t) { return Einsum("bte,ehd->bthd", t[0], t[1]); }},
          {"einsum_batched", {x, Normal({7, 4, 3}, 9)}, {}, [](In t) { return Einsum("bte,esb->sbt", t[0], t[1]); }},
          {"take", {table}, {ids}, [](In t) { return Take(t[0], t[1]); }},
          {"scatter_add", {table, Normal({3, 9, 5}, 10)}, {ids}, [](In t) { return ScatterAdd(t[0], t[2], t[1]); }},
          {"tied_table", {table}, {ids}, [](In t) { return Einsum("bte,ve->btv", Take(t[0], t[1]), t[0]); }},
      });
}

// Of five experts the fourth gets no row, and some choices are dropped.
void AddRouting(std::vector<OpCase>& cases) {
  const Array ids =
      Tabulate(kI32, {2, 19, 3}, [](int64_t i) { return std::array{0, 2, -1, 4, 2, 1, 2, 5}[Random(1).Below(i, 8)]; });
  const Array x = Normal({2, 19, 13}, 1);
  const auto layer = [](In t) {
    const Tensor hidden = Tanh(RoutedProduct(ForEachChoice(t[0], 3), t[1], t[4]) + RoutedRows(t[3], t[4]));
    return RoutedProduct(hidden, t[2], t[4]) + RoutedProduct(ExpandDims(t[0], 2), Slice(t[1], 2, 0, 7), t[4]);
  };
  cases.insert(
      cases.end(),
      {
          {"routed", {x, Normal({5, 13, 37}, 2, 0.3), Normal({5, 37, 7}, 3), Normal({5, 37}, 4)}, {ids}, layer},
          {"routed_to_one",
           {Normal({1, 811, 1, 5}, 1), Normal({2, 5, 3}, 2)},
           {},
           [](In t) { return RoutedProduct(t[0], t[1], Full({kI32, {1, 811, 2}}, 1)); }},
          {"top_k", {Spaced({5, 7})}, {}, [](In t) { return TopK(t[0], 3).values; }},
          {"scatter_along", {Normal(ids.shape(), 5)}, {ids}, [](In t) { return ScatterAlong(t[0], t[1], 4); }},
          {"cum_sum", {x}, {}, [](In t) { return CumSum(t[0], 1) + CumSum(t[0], 2); }},
      });
}

void AddRowwise(std::vector<OpCase>& cases) {
  const Array x = Normal({3, 170, 37}, 1);
  const Array scale = Positive({37}, 2);
  cases.push_back({"rms_norm", {x, scale}, {}, [](In t) { return RmsNorm(t[0], t[1], 0.1F); }});
  cases.push_back({"layer_norm", {x, scale}, {}, [](In t) { return LayerNorm(t[0], t[1], 0.1F); }});
  for (const std::string name : {"silu", "gelu"}) {
    cases.push_back({name, {x}, {}, [name](In t) { return Activate(name, t[0]); }});
    cases.push_back({"gated_" + name, {x, Normal(x.shape(), 3)}, {}, [name](In t) { return Gate(name, t[0], t[1]); }});
  }
  for (const bool interleaved : {false, true}) {
    for (const int64_t pairs : {3, 13, 21}) {
      cases.push_back({fmt::format("rope_{}_{}", interleaved ? "interleaved" : "halves", pairs),
                       {Normal({2, 5, 3, 42}, 4)},
                       {Normal({2, 5, pairs}, 5)},
                       [interleaved](In t) { return Rope(t[0], {Cos(t[1]), Sin(t[1]), interleaved}); }});
    }
  }
}

OpCase AttentionCase(std::string name, const Shape& q, int64_t keys, int64_t kv_heads, AttentionOptions options,
                     const std::function<std::pair<int64_t, int64_t>(int64_t)>& range) {
  const Shape kv{q[0], keys, kv_heads, q[3]};
  return {"attention_" + std::move(name),
          {Normal(q, 1), Normal(kv, 2), Normal(kv, 3)},
          {Tabulate(kI32, {q[0], q[1]}, [&](int64_t i) { return range(i % q[1]).first; }),
           Tabulate(kI32, {q[0], q[1]}, [&](int64_t i) { return range(i % q[1]).second; })},
          [options](In t) { return Attention(t[0], t[1], t[2], {t[3], t[4]}, options); }};
}

// Documents of 67 tokens, in which each of `choosers` heads sees about half of the blocks. Values have their own size.
OpCase ChoosingCase(std::string name, int64_t choosers, int64_t block, int64_t value_size, bool sinks) {
  constexpr int64_t kLength = 139;
  const Shape chosen{2, kLength, choosers, (kLength - 1) / block + 1};
  return {std::move(name),
          {Normal({2, kLength, 4, 9}, 1), Normal({2, kLength, 2, 9}, 2), Normal({2, kLength, 2, value_size}, 3),
           Normal({4}, 4)},
          {Tabulate(kI32, {2, kLength}, [](int64_t i) { return i % kLength / 67 * 67; }), Ids(chosen, 5, 2)},
          [=](In t) {
            const KeyRange range{t[4], Iota({2, kLength}, 1) + 1, t[5], block};
            return sinks ? Attention(t[0], t[1], t[2], range, {0.4F}, t[3])
                         : Attention(t[0], t[1], t[2], range, {0.4F, 3}) * ExpandDims(t[3], 1);
          }};
}

void AddAttention(std::vector<OpCase>& cases) {
  cases.push_back(ChoosingCase("attention_chosen_keys", 1, 1, 19, false));
  cases.push_back(ChoosingCase("attention_chosen_blocks_sinks", 4, 13, 5, true));
  using Range = std::pair<int64_t, int64_t>;
  cases.insert(cases.end(),
               {
                   AttentionCase("causal", {2, 131, 2, 6}, 131, 2, {0.4F}, [](int64_t i) { return Range(0, i + 1); }),
                   AttentionCase("packed_grouped", {1, 203, 6, 19}, 203, 2, {0.2F},
                                 [](int64_t i) { return Range(i / 117 * 117, i + 1); }),
                   AttentionCase("window_capped", {1, 150, 3, 70}, 150, 1, {0.3F, 2},
                                 [](int64_t i) { return Range(i - 40, i + 1); }),
                   AttentionCase("chunks_unseen_keys", {1, 140, 2, 4}, 401, 1, {0.5F},
                                 [](int64_t i) { return Range(140 + i / 50 * 50, 190 + i / 50 * 50); }),
                   AttentionCase("cache", {2, 1, 4, 16}, 300, 2, {0.25F}, [](int64_t) { return Range(0, 211); }),
                   AttentionCase("blind_queries", {1, 9, 1, 5}, 9, 1, {}, [](int64_t i) { return Range(2, i); }),
               });
}

void AddLosses(std::vector<OpCase>& cases) {
  const auto add = [&](const std::string& name, int64_t length, int64_t vocabulary, LogitOptions options, float z) {
    const Array table = Normal(options.tied ? Shape{vocabulary, 13} : Shape{13, vocabulary}, 2, 0.5);
    cases.push_back({"cross_entropy_" + name,
                     {Normal({3, length, 13}, 1), table},
                     {Ids({3, length}, 3, vocabulary), Ids({3, length}, 4, 3).As(kF32)},
                     [=](In t) { return CrossEntropy({t[0], t[1], options}, t[2], t[3] / length, z).total; }});
    cases.push_back({"log_probabilities_" + name,
                     {Normal({3, length, 13}, 1), table},
                     {Ids({3, length}, 3, vocabulary), Ids({3, length}, 4, 2)},
                     [=](In t) { return LogProbabilities({t[0], t[1], options}, t[2], t[3]); }});
  };
  add("plain", 5, 1031, {}, 0);
  add("blocks", 601, 37, {}, 0.01F);
  add("tied_capped", 211, 53, {.tied = true, .scale = 0.7F, .soft_cap = 3}, 0.01F);
}

// It has a carry, a stack, a captured value, a stacked result and a scan inside it.
Tensor NestedScans(In t, const Remat& remat) {
  ScanBuilder outer(3, remat);
  const Tensor x = outer.Carry(t[0]);
  const Tensor hidden = Tanh(Einsum("te,ef->tf", x, outer.Slice(t[1])).Named("product") + t[2]);
  ScanBuilder inner(5, remat, true);
  const Tensor sum = inner.Finish({0.5 * inner.Carry(t[2]) + Sin(inner.Slice(hidden))})[0];
  const Tensors results = outer.Finish({x + hidden}, {sum});
  return Concat(results, 0);
}

void AddScans(std::vector<OpCase>& cases) {
  const Arrays arguments{Normal({5, 7}, 1), Normal({3, 7, 7}, 2, 0.3), Normal({7}, 3)};
  cases.push_back({"scan_full", arguments, {}, [](In t) { return NestedScans(t, {}); }});
  cases.push_back({"scan_named", arguments, {}, [](In t) { return NestedScans(t, {.keep = {"product"}}); }});
  cases.push_back({"scan_offloaded", arguments, {}, [](In t) {
                     return NestedScans(t, {.keep = {"product"}, .offload = {"product", std::string(Remat::kCarry)}});
                   }});
  cases.push_back({"scan_one_step", {Normal({5, 7}, 1), Normal({1, 7}, 2)}, {}, [](In t) {
                     ScanBuilder scan(1);
                     return scan.Finish({Sin(scan.Carry(t[0]) * scan.Slice(t[1]))})[0];
                   }});
  cases.push_back({"scan_none", arguments, {}, [](In t) { return NestedScans(t, {.keep_all = true}); }});
}

void AddExact(std::vector<ForwardCase>& cases) {
  const Array numbers = Array::Ints({2, 4}, std::vector{3, -7, 0, 2147483647, -1, 5, 2, -100000});
  const auto integers = [](In t) {
    const Tensor other = Iota({2, 4}, 1) - 1;
    return Tensors{t[0] / other,          t[0] * other - t[0], Max(t[0], other),    Less(t[0], other),
                   Equal(t[0], other),    Hash(t[0], other),   RunningMax(t[0], 1), RunningMax(t[0], 0),
                   Sum(other * other, 1), MaxOver(t[0], 0),    Cast(t[0], kF32)};
  };
  const auto casts = [](In t) {
    return Tensors{Cast(t[0], kI32),        Cast(t[0], kBF16),  Cast(t[0], kF16),
                   Full({kBF16, {3}}, 0.3), Full({kF16}, -0.7), Literal(Normal({2, 3}, 2).As(kBF16))};
  };
  const auto clamped = [](In t) {
    const Tensor table = Cast(Iota({4, 3}, 0) * 3 + Iota({4, 3}, 1), kF32);
    const auto at = [&](int64_t i) { return Reshape(Slice(Reshape(t[0], {8}), 0, i, i + 1), {}); };
    return Tensors{Take(table, t[0]), ScatterAdd(table, t[0], Take(table, t[0])),
                   DynamicSlice(table, {at(6), at(1)}, {2, 2}), DynamicSlice(table, at(5), 2, 1),
                   UpdateSlice(table, Full({kF32, {2, 1}}, -1), {at(0), at(6)})};
  };
  const auto backwards = [](In t) {
    ScanBuilder scan(2, {}, true);
    const Tensor sum = scan.Carry(Iota({4}, 0));
    const Tensor row = scan.Slice(t[0]);
    return scan.Finish({Max(sum, row)}, {Max(row, 0) - sum, row});
  };
  cases.push_back({"integers", {numbers}, integers});
  cases.push_back({"ranks", {numbers}, [](In t) {
                     const Tensor odd = Cast(Remainder(t[0], 3), kF32) / Cast(t[0], kF32) *
                                        Cast(Iota({2, 4}, 1) - 1, kF32);  // -0, 0, NaN.
                     return Tensors{TopK(t[0], 4).values, TopK(t[0] / 4, 3).indices, TopK(odd, 4).indices,
                                    CumSum(t[0] / 4, 1)};
                   }});
  cases.push_back({"casts", {Normal({5, 7}, 1, 10)}, casts});
  cases.push_back({"clamped_indices", {numbers}, clamped});
  cases.push_back({"scan_backwards", {numbers}, backwards});
}

// Ring attention gives the gradient a context and a log-sum-exp over more keys than it has.
void AddAttentionShare(std::vector<ForwardCase>& cases) {
  const Shape q{1, 150, 2, 8};
  const Shape kv{1, 270, 1, 8};
  const auto share = [](In t) {
    const Tensor end = 2 * Iota({1, 150}, 1);
    return ApplyGradient(AttentionOp({0.3F}), {t[0], t[1], t[2], Max(end - 100, 0), Min(end, 270)},
                         {t[3], t[4], t[5] + 8});
  };
  cases.push_back({"attention_share",
                   {Normal(q, 1), Normal(kv, 2), Normal(kv, 3), Normal(q, 4), Normal(q, 5), Normal({1, 150, 2}, 6)},
                   share,
                   2e-5});
}

// Three sequences: a long stretch within a window, one token, and a short stretch with a token that sees nothing.
ForwardCase PagedCase(std::string name, PageCoding coding, DType stored, int64_t size, int64_t page_size, float cap,
                      int64_t block = 0, int64_t choosers = 1) {
  constexpr int64_t kTokens = 25;
  const int64_t columns = 170 / page_size + 1;
  const auto row = [](const std::function<double(int64_t)>& element) { return Tabulate(kI32, {1, kTokens}, element); };
  const Array first = row([](int64_t i) { return i < 20 ? 90 + i : 0; });
  const Array end = row([](int64_t i) { return i < 20 ? 140 + i : i == 20 ? 170 : (i - 20) % 4; });
  const Array sequences = row([](int64_t i) { return i < 20 ? 2 : i == 20 ? 0 : 1; });
  const Shape pool{7, 2, page_size, 2, size};
  const auto attend = [=](In t) {
    Tensors inputs{t[0], t[1], t[2], t[3], t[4], Full({kI32}, 1)};
    const auto add = [&](const Tensor& x, bool across) {
      inputs.push_back(Transpose(x, {0, 1, 3, across ? 4 : 2, across ? 2 : 4}));
    };
    if (coding == PageCoding::kPlain) {
      for (const int i : {5, 6}) add(Cast(t[i], stored), i == 5);
    } else {
      const std::array coded{Encode(coding, t[5], true), Encode(coding, t[6], false)};
      for (const int i : {0, 1}) add(coded[i].words, i == 0);
      for (const int i : {0, 1}) add(coded[i].scales, true);
    }
    const Tensor scores = Emit<PagedScoresOp>(inputs, coding);
    if (block > 0) inputs.push_back(t[7]);
    const Tensor context = Emit<PagedAttentionOp>(inputs, AttentionOptions{0.3F, cap, false, 0, block}, coding);
    inputs[PagedAttentionOp::kValues] = inputs[PagedAttentionOp::kKeys];
    if (coding != PageCoding::kPlain) inputs[PagedAttentionOp::kValueScales] = inputs[PagedAttentionOp::kKeyScales];
    const Tensor over_keys =
        Emit<PagedAttentionOp>(inputs, context.node().As<PagedAttentionOp>()->options, coding, true);
    return Tensors{context, Max(context.Sibling(1), -100), scores, over_keys};
  };
  return {
      "paged_attention_" + std::move(name),
      {Normal({1, kTokens, 6, size}, 1), first, end, sequences, Ids({3, columns}, 2, 7), Normal(pool, 3),
       Normal(pool, 4), Ids({1, kTokens, choosers, (columns * page_size - 1) / std::max<int64_t>(block, 1) + 1}, 5, 2)},
      attend,
      2e-5};
}

void AddPages(std::vector<ForwardCase>& cases) {
  using enum PageCoding;
  const auto put = [](In t) {
    return Tensors{Put(t[0], {0, 2}, t[1], t[2]), Put(Cast(t[0], kBF16), {0, 2}, t[1], Cast(t[2], kBF16))};
  };
  const Array places = Array::Ints({5, 2}, std::vector{1, 4, -1, 0, 0, 0, 2, 1, 0, 5});
  cases.insert(cases.end(), {{"put", {Normal({2, 3, 5, 7}, 1), places, Normal({5, 3, 7}, 2)}, put},
                             PagedCase("float32", kPlain, kF32, 19, 5, 2),
                             PagedCase("chosen_keys", kPlain, kF32, 8, 16, 0, 1),
                             PagedCase("chosen_blocks", kInt8, kI32, 12, 7, 2, 11, 6),
                             PagedCase("bfloat16", kPlain, kBF16, 32, 32, 0),
                             PagedCase("float16", kPlain, kF16, 6, 21, 0),
                             PagedCase("float16_wide", kPlain, kF16, 64, 32, 0),
                             PagedCase("int8", kInt8, kI32, 70, 16, 0),
                             PagedCase("int4", kInt4, kI32, 19, 7, 0),
                             PagedCase("fp8", kFp8, kI32, 64, 32, 0)});
}

// Decays are slow enough to cross chunks, but for a few that forget all.
Arrays DeltaOperands(int64_t rows, int64_t length, int64_t key_size, int64_t value_size) {
  const auto between = [&](double low, double high, uint64_t seed) {
    return Tabulate(kF32, {rows, length, 4}, [&](int64_t i) { return std::lerp(low, high, Random(seed).Uniform(i)); });
  };
  const double deviation = 1 / std::sqrt(static_cast<double>(key_size));
  return {Normal({rows, length, 2, key_size}, 1, deviation), Normal({rows, length, 2, key_size}, 2, deviation),
          Normal({rows, length, 4, value_size}, 3), between(-0.1, -0.01, 4), between(0, 1, 5)};
}

void AddDeltaRule(std::vector<OpCase>& cases) {
  const auto rule = [](In t) { return Emit<DeltaRuleOp>({t[0], t[1], t[2], Select(t[5], t[3], kForget), t[4]}); };
  cases.push_back({"delta_rule", DeltaOperands(2, 75, 7, 19), {Ids({2, 75, 1}, 6, 50)}, rule});
  cases.push_back({"softplus", {Normal({5, 7}, 1, 4)}, {}, [](In t) { return Softplus(t[0]); }});
}

// One sequence starts, one goes on in a used page, one follows a page that this step fills, and a token is skipped.
void AddPagedDeltaRule(std::vector<ForwardCase>& cases) {
  const DeltaPage page{3, 7, 135};
  const std::vector<int32_t> places{-1, 2, 1, 0, -1, 2, 1, 1, -1, 2, 1,  2,  2, 4, 1, 0, 0, 1,
                                    1,  1, 0, 1, 1,  2, 2, 3, 1,  0, -1, -1, 1, 0, 2, 3, 1, 1};
  Arrays arguments = DeltaOperands(1, 9, page.key_size, page.value_size);
  arguments.insert(arguments.end(), {Array::Ints({9, 4}, places), Normal({5, 2, 4, page.size()}, 6, 0.3)});
  const auto rule = [page](In t) {  // Only a full page has a state.
    const Tensor output = Emit<PagedDeltaRuleOp>(t, page);
    return Tensors{output, Slice(output.Sibling(1), 0, 1, 3)};
  };
  cases.push_back({"paged_delta_rule", arguments, rule, 1e-5});
}

void AddAdamW(std::vector<ForwardCase>& cases) {
  const Shape shape{131, 257};
  const auto update = [](In t) {
    Tensors results = Apply(std::make_shared<AdamWOp>(AdamWOptions{0.9, 0.95, 0.1, 0.2, 0.3}), t);
    results.push_back(Emit<AdamWOp>(t, AdamWOptions{0.9, 0.95, 0.1, 0.2, 0.3, /*nesterov=*/true}));
    return results;
  };
  for (const auto& [dtype, tolerance] : {std::pair(kF32, 1e-6), {kBF16, 1e-3}}) {
    Arrays arguments{Normal(shape, 1).As(dtype), Normal(shape, 2), Normal(shape, 3).As(dtype),
                     Ids(shape, 4, 9).As(dtype)};
    for (const float scalar : {0.5F, 0.7F, 0.19F, 0.0975F}) arguments.push_back(Array::Floats({}, {&scalar, 1}));
    cases.push_back({fmt::format("adamw_{}", Name(dtype)), arguments, update, tolerance});
  }
}

void AddPacked(std::vector<ForwardCase>& cases) {
  for (const Packing packing : kPackings) {
    Arrays arguments = Pack(Normal({70, 37}, 1), packing);
    arguments.insert(arguments.begin(), {Normal({1, 11, 70}, 2), Ids({2, 5}, 3, 37)});
    const auto uses = [](In t) {
      const Tensors matrix(t.begin() + 2, t.end());
      return Tensors{PackedProduct(t[0], matrix, 37), PackedProduct(Slice(t[0], 1, 0, 1), matrix, 37),
                     TakeColumns(matrix, t[1], 70)};
    };
    cases.push_back({fmt::format("packed_{}", Name(packing)), arguments, uses, 1e-6});

    // The panels of one matrix are those of four narrow ones. Some choices are dropped, and one token has few rows.
    Arrays stacked{Normal({1, 11, 1, 70}, 2), Ids({1, 11, 3}, 3, 5)};
    for (const Array& part : Pack(Normal({70, 4 * 48}, 1), packing))
      stacked.push_back(part.Reshaped({4, 3, 3, part.shape()[2]}));
    const auto routed = [](In t) {
      const Tensors matrices(t.begin() + 2, t.end());
      return Tensors{PackedProduct(t[0], matrices, 37, t[1]),
                     PackedProduct(Slice(t[0], 1, 0, 1), matrices, 37, Slice(t[1], 1, 0, 1))};
    };
    cases.push_back({fmt::format("packed_routed_{}", Name(packing)), stacked, routed, 1e-6});
  }
}

void AddTiles(std::vector<ForwardCase>& cases) {
  const auto widened = [](In t) {
    using enum TileCoding;
    return Tensors{Emit<WidenTilesOp>(t, kInt8, kF32), Emit<WidenTilesOp>(t, kInt4, kBF16),
                   Emit<WidenTilesOp>(t, kNf4, kF32)};
  };
  const Array words = Tabulate(kI32, {2, 6, 19}, [](int64_t i) { return static_cast<int32_t>(Random(1).Bits(i)); });
  cases.push_back({"widen_tiles", {words, Normal({2, 3, 19}, 2)}, widened, 0});
}

void AddNarrow(std::vector<ForwardCase>& cases) {
  const auto products = [](In t) {
    Tensors results;
    for (const auto& [left, right] : {std::pair(IntegerFormat(8), IntegerFormat(4)), {kE4M3, kE5M2}}) {
      const Tensors operands{Cast(Nearest(left, t[0]), kBF16), Cast(Nearest(right, t[1]), kBF16)};
      results.push_back(Emit<NarrowProductOp>(operands, EinsumOp("ik", "kj", "ij", {}), left, right));
    }
    return results;
  };
  cases.push_back({"narrow_product", {Normal({13, 37}, 1, 60), Normal({37, 21}, 2, 3)}, products, 1e-6});
}

// On small whole numbers, whose sums are exact in any order.
void AddCollectives(std::vector<ForwardCase>& cases) {
  const std::map<std::string, Group> groups{{"all", {{{"data", 8, 1}}}},
                                            {"strided", {{{"data", 4, 2}}}},
                                            {"out_of_order", {{{"tensor", 2, 1}, {"data", 2, 4}}}}};
  for (const auto& [name, group] : groups) {
    const auto exchange = [group](In t) {
      Tensors results{IndexIn(group)};
      for (const DType dtype : {kF32, kBF16, kI32}) {
        const Tensor x = Cast(Remainder(t[0] * (Emit<DeviceIdOp>({}) + 1), 31) - 20, dtype);
        results.insert(results.end(),
                       {AllGather(x, group, 1), ReduceScatter(x, group, 2), AllReduce(x, group), AllMax(x, group),
                        AllToAll(x, group, 2, 0), AllToAll(x, group, 0, 1), Shift(x, group, 1), Shift(x, group, -2)});
      }
      ScanBuilder ring(3);
      results.push_back(ring.Finish({Shift(ring.Carry(t[0]), group, 1) + results[0]})[0]);
      return results;
    };
    cases.push_back({"collectives_" + name, {Ids({8, 3, 16}, 1, 100)}, exchange, 0, 8});
  }
}

}  // namespace

std::vector<ForwardCase> ForwardCases() {
  std::vector<ForwardCase> cases;
  for (const auto add : {AddExact, AddAttentionShare, AddPages, AddPagedDeltaRule, AddAdamW, AddNarrow, AddPacked,
                         AddTiles, AddCollectives})
    add(cases);
  return cases;
}

std::vector<OpCase> OpCases() {
  std::vector<OpCase> cases;
  for (const auto add : {AddPrimitives, AddRouting, AddRowwise, AddAttention, AddDeltaRule, AddLosses, AddScans})
    add(cases);
  return cases;
}

}  // namespace weft

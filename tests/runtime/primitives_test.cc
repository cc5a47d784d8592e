// Definitions are written in primitives, so the primitives are checked against plain loops and known values.

#include <gmock/gmock.h>

#include <limits>

#include "runtime/instruction_sets.h"
#include "support/arrays.h"
#include "weft/graph/ops/attention.h"
#include "weft/graph/ops/cross_entropy.h"
#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/narrow.h"
#include "weft/graph/ops/ranking.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/routed.h"
#include "weft/graph/ops/source.h"

namespace weft {
namespace {

using testing::ElementsAre;
using In = const Tensors&;

Array PlainProduct(const Array& a, const Array& b, const Array& addend) {
  const std::vector<double> x = Values(a);
  const std::vector<double> y = Values(b);
  const int64_t k = b.shape()[0];
  const int64_t n = b.shape()[1];
  const double* left = x.data();
  const double* right = y.data();
  return Tabulate(kF32, addend.shape(), [&](int64_t i) {
    double sum = addend.At(i);
    for (int64_t j = 0; j < k; ++j) sum += left[i / n * k + j] * right[j * n + i % n];
    return sum;
  });
}

TEST(Matmul, MatchesAPlainLoopInEveryLayout) {
  for (const Shape& size : {Shape{1, 1, 1}, {7, 67, 33}, {53, 16, 1601}, {1063, 5, 18}, {13, 600, 770}}) {
    for (const DType dtype : {kF32, kBF16}) {
      const Array a = Normal({size[0], size[2]}, 1).As(dtype);
      const Array b = Normal({size[2], size[1]}, 2);  // A weight, which the product rounds.
      const Array c = Normal({size[0], size[1]}, 3).As(dtype);
      const Array expected = PlainProduct(a, b.As(dtype), c);
      const Arrays arguments{a, Transposed(a), b, Transposed(b), c};
      const auto products = [&](In t) {
        return Tensors{
            Einsum("mk,kn->mn", t[0], Cast(t[2], dtype)) + t[4], Einsum("km,kn->mn", t[1], Cast(t[2], dtype)) + t[4],
            Einsum("mk,nk->mn", t[0], Cast(t[3], dtype)) + t[4], Einsum("km,nk->mn", t[1], Cast(t[3], dtype)) + t[4]};
      };
      ForEachInstructionSet([&] {
        const Arrays alone = Compute(arguments, products, 1);
        const Arrays shared = Compute(arguments, products, 5);
        for (size_t i = 0; i < alone.size(); ++i) {
          EXPECT_TRUE(Close(alone[i], expected, dtype == kF32 ? 2e-6 : 8e-3)) << testing::PrintToString(size) << i;
          EXPECT_TRUE(SameBits(alone[i], shared[i]));
        }
      });
    }
  }
}

// Whichever words an instruction set packs them in, sums of integers are exact.
TEST(Matmul, OfIntegersIsExactInEveryLayout) {
  const auto products = [](In t) {
    const auto product = [&](int a, int b, const char* left, const char* right) {
      return Emit<NarrowProductOp>({t[a], t[b]}, EinsumOp(left, right, "mn", {}), IntegerFormat(8), IntegerFormat(8));
    };
    return Tensors{product(0, 2, "mk", "kn"), product(1, 2, "km", "kn"), product(0, 3, "mk", "nk"),
                   product(1, 3, "km", "nk")};
  };
  const auto integers = [](Shape shape, uint64_t seed) {
    const Array ids = Ids(shape, seed, 255);
    return Tabulate(kBF16, std::move(shape), [&](int64_t i) { return ids.At(i) - 127; });
  };
  for (const Shape& size : {Shape{1, 1, 1}, {7, 67, 34}, {53, 17, 3203}, {1063, 5, 17}, {13, 600, 71}}) {
    const Array a = integers({size[0], size[2]}, 1);
    const Array b = integers({size[2], size[1]}, 2);
    const Array expected = PlainProduct(a, b, Tabulate(kF32, {size[0], size[1]}, [](int64_t) { return 0; }));
    ForEachInstructionSet([&] {
      for (const Array& product : Compute({a, Transposed(a), b, Transposed(b)}, products, 3)) {
        EXPECT_TRUE(SameBits(product, expected)) << testing::PrintToString(size);
      }
    });
  }
  // The longest sum that int32 holds, and one that would overflow it.
  for (const int64_t depth : {133'144, 140'000}) {
    const Array a = Tabulate(kBF16, {1, depth}, [](int64_t) { return 127; });
    ForEachInstructionSet([&] {
      const Arrays sums = Compute({a, Transposed(a), Transposed(a), a}, products);
      EXPECT_NEAR(sums[0].At(0) / (127 * 127), static_cast<double>(depth), depth < 140'000 ? 0.01 : 1000);
    });
  }
}

// A wide product packs a once for all tasks, here in more than one part. A narrow one packs it as it goes.
TEST(Matmul, SharedPackingChangesNoBits) {
  const Arrays arguments{Normal({700, 2403}, 1).As(kBF16), Normal({700, 193}, 2), Normal({2403, 193}, 3).As(kBF16)};
  const auto products = [](In t) {
    const auto last = [](const Tensor& x) { return Slice(x, 1, 180, 193); };
    const Tensor a = Transpose(t[0], {1, 0});
    const Tensor b = Cast(t[1], kBF16);
    return Tensors{last(Einsum("km,kn->mn", t[0], b) + t[2]), Einsum("km,kn->mn", t[0], last(b)) + last(t[2]),
                   last(Einsum("mk,kn->mn", a, b)), Einsum("mk,kn->mn", a, last(b))};
  };
  ForEachInstructionSet([&] {
    const Arrays y = Compute(arguments, products, 96);
    EXPECT_TRUE(SameBits(y[0], y[1]));
    EXPECT_TRUE(SameBits(y[2], y[3]));
  });
}

// One token takes the path of few rows, and the batch that of blocks.
TEST(RoutedProduct, ATokensBitsDoNotDependOnItsBatch) {
  for (const DType dtype : {kF32, kBF16}) {
    const Arrays arguments{Normal({1, 40, 1, 803}, 1).As(dtype), Normal({3, 803, 75}, 2), Ids({1, 40, 2}, 3, 3)};
    const auto products = [&](In t) {
      const auto last = [](const Tensor& x) { return Slice(x, 1, 39, 40); };
      const Tensor matrices = Cast(t[1], dtype);
      return Tensors{last(RoutedProduct(t[0], matrices, t[2])), RoutedProduct(last(t[0]), matrices, last(t[2]))};
    };
    ForEachInstructionSet([&] {
      const Arrays y = Compute(arguments, products, 3);
      EXPECT_TRUE(SameBits(y[0], y[1]));
    });
  }
}

TEST(Ranking, GivesKnownValues) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const Arrays y = Compute({Array::Floats({7}, std::vector{-0.0F, 2.0F, -1.0F, 0.0F, -nan, 2.0F, -3.0F})}, [](In t) {
    const Tensor counts = Iota({2, 3}, 1) + 1;
    return Tensors{TopK(t[0], 6).indices, CumSum(counts, 1), CumSum(Cast(counts, kF32), 0)};
  });
  EXPECT_THAT(Values(y[0]), ElementsAre(4, 1, 5, 0, 3, 2));
  EXPECT_THAT(Values(y[1]), ElementsAre(1, 3, 6, 1, 3, 6));
  EXPECT_THAT(Values(y[2]), ElementsAre(1, 2, 3, 2, 4, 6));
}

TEST(Reduce, MatchesAPlainLoopAlongEachAxis) {
  for (const DType dtype : {kF32, kBF16, kF16}) {
    const Array x = Normal({37, 131}, 1).As(dtype);
    const Array rows = Transposed(x);
    const auto down = [&](const auto& add, double first) {
      return Tabulate(dtype, {131}, [&](int64_t column) {
        double result = first;
        for (int64_t i = 0; i < 37; ++i) result = add(result, x.At(i * 131 + column));
        return result;
      });
    };
    const Arrays expected{down(std::plus(), 0), down([](double a, double b) { return std::max(a, b); }, -9),
                          down([](double a, double b) { return std::max(a, std::abs(b)); }, 0)};
    ForEachInstructionSet([&] {
      for (const int axis : {0, 1}) {
        const Arrays results = Compute(
            {axis == 0 ? x : rows},
            [&](In t) { return Tensors{Sum(t[0], axis), MaxOver(t[0], axis), MaxOver(Abs(t[0]), axis)}; }, 3);
        for (size_t i = 0; i < results.size(); ++i) EXPECT_EQ(Values(results[i]), Values(expected[i])) << axis << i;
      }
    });
  }
}

TEST(Fusion, ChangesNoBits) {
  for (const DType dtype : {kF32, kBF16}) {
    const Arrays arguments{Normal({19, 900}, 1).As(dtype), Normal({900, 70}, 2), Normal({19, 70}, 3).As(dtype)};
    const auto steps = [&](In t) {
      const Tensor weight = Cast(t[1], dtype);
      const Tensor product = Einsum("mk,kn->mn", t[0], weight);
      const Tensor sum = product + t[2];
      const Tensor scaled = sum * 0.3;
      return Tensors{scaled + t[2], scaled, sum, product, weight};  // A value that is a result cannot be fused away.
    };
    EXPECT_TRUE(
        SameBits(Compute(arguments, [&](In t) { return Tensors{steps(t)[0]}; })[0], Compute(arguments, steps)[0]));
  }
}

TEST(Elementwise, FunctionsAreAccurateOverTheirRange) {
  const Array x = Tabulate(kF32, {3201}, [](int64_t i) { return std::pow(static_cast<double>(i - 1600) / 372, 3); });
  ForEachInstructionSet([&] {
    const Arrays y = Compute({x}, [](In t) { return Tensors{Exp(t[0]), Tanh(t[0]), Sigmoid(t[0])}; });
    for (int64_t i = 0; i < x.count(); ++i) {
      const double at = x.At(i);
      ASSERT_NEAR(y[0].At(i), std::exp(at), 5e-7 * std::exp(at)) << at;
      ASSERT_NEAR(y[1].At(i), std::tanh(at), 1e-6 * std::abs(std::tanh(at))) << at;
      ASSERT_NEAR(y[2].At(i) * (1 + std::exp(-at)), 1, 1e-6) << at;
    }
  });
}

TEST(Elementwise, ExtremesSaturateAndNanSpreads) {
  const Array x = Array::Floats({3}, std::vector{-1e4F, 1e4F, std::numeric_limits<float>::quiet_NaN()});
  ForEachInstructionSet([&] {
    const Arrays y = Compute({x}, [](In t) {
      return Tensors{Exp(t[0]), Tanh(t[0]), Max(t[0], 0), MaxOver(t[0], 0), Clamp(t[0], 2), MaxOver(Abs(t[0]), 0)};
    });
    EXPECT_THAT(Values(y[0]), ElementsAre(0, std::numeric_limits<double>::infinity(), testing::IsNan()));
    EXPECT_THAT(Values(y[1]), ElementsAre(-1, 1, testing::IsNan()));
    EXPECT_THAT(Values(y[2]), ElementsAre(0, 1e4, testing::IsNan()));
    EXPECT_THAT(Values(y[3]), ElementsAre(testing::IsNan()));
    EXPECT_THAT(Values(y[4]), ElementsAre(-2, 2, testing::IsNan()));
    EXPECT_THAT(Values(y[5]), ElementsAre(testing::IsNan()));
  });
}

TEST(Elementwise, ALongChainIsSplitAndStaysRight) {
  const Arrays y = Compute({}, [](In) {
    Tensor x = Iota({3}, 0);
    for (int i = 0; i < 100; ++i) x = x + Iota({3}, 0) * 2;
    return Tensors{x};
  });
  EXPECT_THAT(Values(y[0]), ElementsAre(0, 201, 402));
}

TEST(Primitives, GiveKnownValues) {
  const Array x = Array::Ints({2, 3}, std::vector{3, -7, 4, 1, 5, 2});
  const Arrays y = Compute({x}, [](In t) {
    const Tensor table = Cast(t[0], kF32);
    const Tensor ids = Literal(Array::Ints({3}, std::vector{1, 0, 1}));
    return Tensors{Transpose(t[0], {1, 0}),
                   Concat({Slice(t[0], 1, 2, 3), t[0] / 2}, 1),
                   Sum(t[0], 0),
                   RunningMax(t[0], 1),
                   Select(Less(t[0], 3), Iota({2, 3}, 1), Equal(t[0], 4) - 9),
                   Take(table, ids),
                   ScatterAdd(table, ids, Take(table, ids)),
                   UpdateSlice(t[0], Full({kI32, {2, 1}}, 8), Full({kI32}, 1), 1)};
  });
  EXPECT_THAT(Values(y[0]), ElementsAre(3, 1, -7, 5, 4, 2));
  EXPECT_THAT(Values(y[1]), ElementsAre(4, 1, -3, 2, 2, 0, 2, 1));
  EXPECT_THAT(Values(y[2]), ElementsAre(4, -2, 6));
  EXPECT_THAT(Values(y[3]), ElementsAre(3, 3, 4, 1, 5, 5));
  EXPECT_THAT(Values(y[4]), ElementsAre(-9, 1, -8, 0, -9, 2));
  EXPECT_THAT(Values(y[5]), ElementsAre(1, 5, 2, 3, -7, 4, 1, 5, 2));
  EXPECT_THAT(Values(y[6]), ElementsAre(6, -14, 8, 3, 15, 6));
  EXPECT_THAT(Values(y[7]), ElementsAre(3, 8, 4, 1, 8, 2));
}

TEST(Uniform, IsUniformAndFollowsItsKey) {
  const Arrays y = Compute(
      {}, [](In) { return Tensors{Uniform(Full({kI32}, 0), {200, 200}), Uniform(Full({kI32}, 1), {200, 200})}; });
  std::vector<int> cells(16);
  for (int64_t i = 0; i < y[0].count(); ++i)
    ++cells.at(static_cast<int>(4 * y[0].At(i)) * 4 + static_cast<int>(4 * y[1].At(i)));
  EXPECT_THAT(cells, testing::Each(testing::AllOf(testing::Gt(2300), testing::Lt(2700))));
}

TEST(Attention, AQueryThatSeesNothingGivesZeros) {
  const Arrays y = Compute({Normal({1, 3, 1, 2}, 1)}, [](In t) {
    return Tensors{Attention(t[0], t[0], t[0], {Full({kI32, {1, 3}}, 1), Iota({1, 3}, 1)}, {})};
  });
  const Array x = Normal({1, 3, 1, 2}, 1);
  EXPECT_THAT(Values(y[0]), ElementsAre(0, 0, 0, 0, x.At(2), x.At(3)));
}

TEST(CrossEntropy, MatchesAValueWorkedByHandAndShowsNan) {
  const auto loss = [](float last) {
    const Arrays arguments{Array::Floats({1, 1, 1}, std::vector{1.0F}), Array::Floats({1, 2}, std::vector{0.0F, last})};
    return Compute(arguments,
                   [](In t) {
                     return Tensors{
                         CrossEntropy({t[0], t[1]}, Full({kI32, {1, 1}}, 0), Full({kF32, {1, 1}}, 2), 0.5F).total};
                   })[0]
        .At(0);
  };
  EXPECT_NEAR(loss(std::log(3.0F)), 2 * (std::log(4) + 0.5 * std::log(4) * std::log(4)), 1e-6);
  EXPECT_TRUE(std::isnan(loss(std::numeric_limits<float>::quiet_NaN())));
}

}  // namespace
}  // namespace weft

#include "runtime/packed.h"

#include "runtime/instruction_sets.h"
#include "weft/graph/ops/einsum.h"

namespace weft {
namespace {

using enum Packing;

constexpr int64_t kDepth = 70;
constexpr int64_t kColumns = 83;

Array Project(const Array& x, Arrays matrix, int threads = 1) {
  matrix.push_back(x);
  const auto product = [](const Tensors& t) {
    return Tensors{PackedProduct(t.back(), {t.begin(), t.end() - 1}, kColumns)};
  };
  return Compute(matrix, product, threads)[0];
}

// As [columns, depth].
Array Unpacked(Arrays matrix) {
  matrix.push_back(Tabulate(kI32, {kColumns}, [](int64_t i) { return i; }));
  return Compute(matrix,
                 [](const Tensors& t) { return Tensors{TakeColumns({t.begin(), t.end() - 1}, t.back(), kDepth)}; })[0];
}

TEST(Packed, KeepsWeightsAndProductsToItsPrecision) {
  const Array x = Normal({7, kDepth}, 1);
  const Array w = Normal({kDepth, kColumns}, 2, 0.05);
  const Array exact = Compute({x, w}, [](const Tensors& t) { return Tensors{Einsum("mk,kn->mn", t[0], t[1])}; })[0];
  for (const auto& [packing, error] :
       {std::pair(kFloat32, 1e-6), {kFloat16, 3e-4}, {kBFloat16, 2e-3}, {kInt8, 6e-3}, {kInt4, 0.084}}) {
    SCOPED_TRACE(Name(packing));
    EXPECT_TRUE(Close(Unpacked(Pack(w, packing)), Transposed(w), error));
    EXPECT_TRUE(Close(Project(x, Pack(w, packing)), exact, 1.5 * error));
  }
}

TEST(Packed, HasTheSameBytesFromEitherLayoutOnEveryInstructionSet) {
  const Array w = Normal({kDepth, kColumns}, 2, 0.05);
  for (const Packing packing : kPackings) {
    const Arrays expected = Pack(w, packing);
    ForEachInstructionSet([&] {
      EXPECT_TRUE(std::ranges::equal(Pack(w, packing), expected, SameBits)) << Name(packing);
      EXPECT_TRUE(std::ranges::equal(Pack(Transposed(w), packing, true), expected, SameBits)) << Name(packing);
    });
  }
}

TEST(Packed, GainsKeepSmallWeightsThatMeetLargeInputs) {
  const Array x = Normal({7, kDepth}, 1);
  const Array w = Normal({kDepth, kColumns}, 2);
  for (int64_t i = 0; i < x.count(); i += 5) x.Set(i, x.At(i) * 20);
  for (int64_t i = 0; i < w.count(); ++i) w.Set(i, w.At(i) / (i / kColumns % 5 == 0 ? 20 : 1));
  const Array exact = Compute({x, w}, [](const Tensors& t) { return Tensors{Einsum("mk,kn->mn", t[0], t[1])}; })[0];
  EXPECT_FALSE(Close(Project(x, Pack(w, kInt4)), exact, 0.3));

  const Arrays parts = Pack(w, kInt4, false, true);
  const Array gained = Tabulate(kF32, x.shape(), [&](int64_t i) { return x.At(i) * parts[2].At(i % kDepth); });
  EXPECT_TRUE(Close(Project(gained, {parts[0], parts[1]}), exact, 0.1));
  ForEachInstructionSet(
      [&] { EXPECT_TRUE(std::ranges::equal(Pack(Transposed(w), kInt4, true, true), parts, SameBits)); });
}

TEST(Packed, ARowHasTheSameBitsInAnyCompanyOnAnyThreads) {
  const Array x = Normal({301, kDepth}, 1);
  for (const Packing packing : kPackings) {
    const Arrays matrix = Pack(Normal({kDepth, kColumns}, 2), packing);
    ForEachInstructionSet([&] {
      const Array all = Project(x, matrix, 2);
      for (const int rows : {1, 2, 3, 4, 5, 6, 7, 16}) {
        EXPECT_TRUE(SameBits(Project(x.Rows(9, 9 + rows), matrix, 1 + rows % 3), all.Rows(9, 9 + rows)))
            << Name(packing) << ", " << rows << " rows";
      }
    });
  }
}

// These fill the 16-bit sums of int4 to the brim.
TEST(Packed, TheLargestIntegersDoNotOverflow) {
  for (const Packing packing : {kInt8, kInt4}) {
    for (const uint32_t word : {0U, 0xffffffffU, 0x0000ffffU, 0xffff0000U}) {
      const Arrays matrix = Pack(Normal({kDepth, kColumns}, 2), packing);
      std::ranges::fill(matrix[0].ints(), static_cast<int32_t>(word));
      const Array x =
          Tabulate(kF32, {4, kDepth}, [](int64_t i) { return (i / kDepth >> (i % kDepth % 4 / 2)) % 2 * 2 - 1; });
      const Array exact =
          Compute({x, Unpacked(matrix)}, [](const Tensors& t) { return Tensors{Einsum("mk,nk->mn", t[0], t[1])}; })[0];
      ForEachInstructionSet([&] { EXPECT_TRUE(Close(Project(x, matrix), exact, 1e-5)) << Name(packing) << word; });
    }
  }
}

TEST(Packed, WhatIsNotFiniteIsNeverHidden) {
  for (const Packing packing : kPackings) {
    ForEachInstructionSet([&] {
      for (const double bad : {NAN, INFINITY}) {
        const Array w = Normal({kDepth, kColumns}, 2);
        const Array x = Normal({3, kDepth}, 1);
        x.Set(kDepth + 5, bad);
        const Array y = Project(x, Pack(w, packing));
        for (int64_t i = 0; i < y.count(); ++i) EXPECT_EQ(std::isfinite(y.At(i)), i / kColumns != 1) << Name(packing);
        w.Set(77, bad);
        EXPECT_THROW(Pack(w, packing), Error) << Name(packing);
      }
    });
  }
  EXPECT_THROW(Pack(Normal({kDepth, kColumns}, 2, 1e7), kInt4), Error);
}

}  // namespace
}  // namespace weft

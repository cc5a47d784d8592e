#include "weft/nn/ngram_hashes.h"

#include <algorithm>
#include <set>
#include <utility>

#include "weft/base/numpy_random.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/history.h"

namespace weft {
namespace {

// A graph has no 64-bit integers, and a byte is exact in any dtype that weights are stored in.
constexpr int64_t kBytes = 8;
constexpr int64_t kBits = 8 * kBytes;

bool IsPrime(int64_t n) {
  for (int64_t divisor = 2; divisor * divisor <= n; ++divisor) {
    if (n % divisor == 0) return false;
  }
  return n > 1;
}

// [1 + vocabulary, places, bytes], with padding first, as in `classes`. Without those, each token is a class.
Array Products(const EngramOptions& o, int64_t layer, std::span<const int32_t> classes) {
  const auto class_of = [&](int64_t row) -> uint64_t {
    return classes.empty() ? std::max<int64_t>(row - 1, 0) : classes[std::min<int64_t>(row, std::ssize(classes) - 1)];
  };
  const int64_t count = classes.empty() ? o.vocabulary : std::ranges::max(classes) + 1;
  const int64_t places = std::ssize(o.least_rows) + 1;
  NumpyRandom random(o.seed + 10007 * layer);
  Array products(kF32, {1 + o.vocabulary, places, kBytes});
  for (int64_t place = 0; place < places; ++place) {
    const uint64_t factor = 2 * random.Below(INT64_MAX / count / 2) + 1;
    for (int64_t row = 0; row <= o.vocabulary; ++row) {
      for (int64_t byte = 0; byte < kBytes; ++byte) {
        products.Set((row * places + place) * kBytes + byte, static_cast<uint8_t>(class_of(row) * factor >> 8 * byte));
      }
    }
  }
  return products;
}

Tensor Integers(Shape shape, const std::vector<int32_t>& values) {
  return Literal(Array::Ints(std::move(shape), values));
}

// The number whose bits are [batch, length, 1, kBits], modulo each of `moduli`, plus `first` and the moduli before it.
Tensor Addresses(const Tensor& bits, std::span<const int64_t> moduli, int64_t& first) {
  std::vector<int32_t> worths;
  std::vector<int32_t> starts;
  for (const int64_t modulus : moduli) {
    for (int bit = 0; bit < kBits; ++bit) worths.push_back(static_cast<int32_t>((uint64_t{1} << bit) % modulus));
    starts.push_back(static_cast<int32_t>(std::exchange(first, first + modulus)));
  }
  const int64_t heads = std::ssize(moduli);
  const Tensor sum = Squeeze(Sum(bits * Integers({heads, kBits}, worths), 3), 3);
  return Remainder(sum, Integers({heads}, std::vector<int32_t>(moduli.begin(), moduli.end()))) +
         Integers({heads}, starts);
}

}  // namespace

std::vector<int64_t> EngramRows(const EngramOptions& o, int64_t layer) {
  std::set<int64_t> taken;
  for (const int64_t each : o.layers) {
    std::vector<int64_t> rows;
    for (int64_t candidate : o.least_rows) {
      for (int64_t head = 0; head < o.heads; ++head) {
        while (taken.contains(candidate) || !IsPrime(candidate)) ++candidate;
        taken.insert(rows.emplace_back(candidate));
      }
    }
    if (each == layer) return rows;
  }
  Fail("layer {} has no Engram", layer);
}

Tensor EngramAddresses(const Scope& scope, const Pass& pass, int64_t layer, const EngramOptions& o) {
  const int64_t sizes = std::ssize(o.least_rows);
  const auto make = [=](std::span<const int32_t> classes) { return Products(o, layer, classes); };
  const Tensor products =
      scope.Buffer("hashes", {{"", 1 + o.vocabulary}, {"", (sizes + 1) * kBytes}}, Initializer::Table(make));
  const Tensor powers = Integers({8}, {1, 2, 4, 8, 16, 32, 64, 128});

  // Numbers that are odd where the product has a one.
  const auto shifted = [&](const Tensor& rows, int64_t place) {
    const Tensor bytes = Cast(Slice(Take(products, rows), 3, place * kBytes, (place + 1) * kBytes), kI32);
    return Reshape(ExpandDims(bytes, 4) / powers, {rows.size(0), rows.size(1), 1, kBits});
  };
  const Tensor own = ExpandDims(pass.tokens + 1, 2);
  const Tensors earlier = Earlier(scope, pass, own, sizes);
  const std::vector<int64_t> rows = EngramRows(o, layer);
  Tensor ones = shifted(own, 0);
  Tensors addresses;
  for (int64_t i = 0, first = 0; i < sizes; ++i) {
    ones = ones + shifted(earlier[i], i + 1);
    addresses.push_back(Addresses(Remainder(ones, 2), std::span(rows).subspan(i * o.heads, o.heads), first));
  }
  return Concat(addresses, 2);
}

}  // namespace weft

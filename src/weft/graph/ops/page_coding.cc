#include "weft/graph/ops/page_coding.h"

#include <cmath>
#include <numbers>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/narrow.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"

namespace weft {
namespace {

constexpr int kFp8Codes = 127;  // Of each sign.

Tensor CodeOfFp8(const Tensor& number) {
  const Tensor binade = Max(Binade(number), kE4M3.smallest_normal);
  const Tensor exponent = Round(Ln(binade / kE4M3.smallest_normal) / std::numbers::ln2);
  const Tensor magnitude = 8 * (exponent + Abs(number) / binade);
  return Select(Less(number, 0), -magnitude, magnitude);
}

Tensor Fp8OfCode(const Tensor& code) {
  const Array numbers(kF32, {2 * kFp8Codes + 1, 1});
  for (int i = 0; i <= kFp8Codes; ++i) {
    const double magnitude = i < 8 ? std::ldexp(i, -9) : std::ldexp(8 + i % 8, i / 8 - 10);
    numbers.Set(kFp8Codes - i, -magnitude);
    numbers.Set(kFp8Codes + i, magnitude);
  }
  return Reshape(Take(Literal(numbers), code + kFp8Codes), code.shape());
}

}  // namespace

Coded Encode(PageCoding coding, const Tensor& x, bool scale_each_head) {
  const int bits = CodeBits(coding);
  const NumberFormat format = coding == PageCoding::kFp8 ? kE4M3 : IntegerFormat(bits);
  Tensor largest = MaxOver(Abs(Cast(x, kF32)), -1);
  if (!scale_each_head) largest = Broadcast(MaxOver(largest, -2), largest.shape());
  const double bound = format.largest + (format.is_integer() ? 0.5 : 0);  // Clipping errs no more than rounding.
  const Tensor scales = Cast(largest / bound, kBF16);
  const Tensor numbers = Nearest(format, Cast(x, kF32) / Select(Equal(scales, 0), 1, Cast(scales, kF32)));
  Tensor codes = Cast(coding == PageCoding::kFp8 ? CodeOfFp8(numbers) : numbers, kI32);

  const int fields = 32 / bits;
  const int64_t count = (x.size(-1) + fields - 1) / fields;
  Type spare = codes.type();
  spare.shape.back() = count * fields - x.size(-1);
  if (spare.count() > 0) codes = Concat({codes, Full(spare, 0)}, -1);
  Tensor words = Slice(codes, -1, 0, count);
  for (int j = 1; j < fields; ++j) words = words + Slice(codes, -1, j * count, (j + 1) * count) * (1 << (j * bits));
  return {words, scales};
}

Tensor Decode(PageCoding coding, const Coded& coded, int64_t size) {
  const int base = 1 << CodeBits(coding);
  Tensors fields(32 / CodeBits(coding));
  Tensor rest = coded.words;
  for (Tensor& field : fields) {
    const Tensor remainder = Remainder(rest, base);
    field = remainder - remainder / (base / 2.0) * base;  // The one nearest to zero.
    rest = (rest - field) / base;
  }
  const Tensor codes = Slice(Concat(fields, -1), -1, 0, size);
  return (coding == PageCoding::kFp8 ? Fp8OfCode(codes) : Cast(codes, kF32)) * Cast(coded.scales, kF32);
}

}  // namespace weft

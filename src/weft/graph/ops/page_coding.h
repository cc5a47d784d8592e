#pragma once

#include "weft/graph/tensor.h"

// A quantized cache holds a head's numbers as signed codes, packed into int32 words, and a scale.
namespace weft {

enum class PageCoding : uint8_t { kPlain, kInt8, kInt4, kFp8 };

constexpr int CodeBits(PageCoding coding) { return coding == PageCoding::kInt4 ? 4 : 8; }

// Of a head's W words, word w is the sum over j of code (j W + w) times 2^(j bits). So a vector of words unpacks to
// whole vectors of numbers. The code of an fp8 number is the bits of its magnitude, with its sign.
struct Coded {
  Tensor words;   // int32 [..., heads, W]
  Tensor scales;  // bfloat16 [..., heads, 1]
};

// Of x [..., heads, size]. The largest magnitude in a head, or in all heads, gives the scale.
Coded Encode(PageCoding coding, const Tensor& x, bool scale_each_head);

// float32 [..., heads, size]
Tensor Decode(PageCoding coding, const Coded& coded, int64_t size);

}  // namespace weft

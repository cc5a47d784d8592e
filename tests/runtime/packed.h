#pragma once

#include "support/arrays.h"
#include "weft/runtime/cpu/pack_matrix.h"

namespace weft {

inline constexpr std::array kPackings{Packing::kFloat32, Packing::kFloat16, Packing::kBFloat16, Packing::kInt8,
                                      Packing::kInt4};

inline Arrays Pack(const Array& plain, Packing packing, bool transposed = false, bool gains = false) {
  const cpu::PlainMatrix from{
      {plain.data(), plain.dtype()}, plain.shape()[transposed ? 1 : 0], plain.shape()[transposed ? 0 : 1], transposed};
  Arrays parts;
  for (const Type& type : PackedTypes(packing, from.depth, from.columns)) parts.emplace_back(type.dtype, type.shape);
  if (gains) parts.emplace_back(kBF16, Shape{from.depth});
  ThreadPool pool(1);
  Require(cpu::PackMatrix(from, packing, parts, pool), "not finite");
  return parts;
}

}  // namespace weft

#pragma once

#include <span>

#include "weft/base/thread_pool.h"
#include "weft/runtime/cpu/kernels/elements.h"

namespace weft::cpu {

// A row-major matrix, to be read as it is or transposed.
struct Matrix {
  Elements elements;
  int64_t stride = 0;
  bool transposed = false;
  const int32_t* rows = nullptr;  // If given, where each of the stored rows lies.
};

// c [m, n] = a [m, k] * b [k, n] + addend. The addend is optional, and may be c.
struct Product {
  int64_t m, n, k;
  Matrix a, b, c, addend;
  DType round_operands = kF32;
  DType round_product = kF32;
  bool integers = false;  // The operands are bfloat16 that hold int8, and k is at most kMostIntegerDepth.
  int64_t batch = 1;      // Products, whose matrices follow each other without gaps.
};

// The same for every product.
int64_t MatmulWorkspace(int threads);

// Each element is summed in the order of k, so neither the blocking nor the thread count changes its bits.
void Multiply(const Product& product, std::byte* workspace, ThreadPool& pool);

// The batch shares out the rows that a's `rows` list: member i has those from starts[i] to starts[i + 1]. They are its
// m, or its k if a is transposed. Rows of the result from starts[batch] to starts[batch + 1] get products of zero.
void MultiplyGroups(const Product& product, std::span<const int32_t> starts, std::byte* workspace, ThreadPool& pool);

}  // namespace weft::cpu

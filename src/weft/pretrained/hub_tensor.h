#pragma once

#include <functional>

#include "weft/base/pieces.h"
#include "weft/base/thread_pool.h"

namespace weft {

// One of transformers' tensors, as a matrix whose columns are runs of columns of our weights. A vector is one row,
// and fused experts are a matrix each, which follow each other in our weights.
struct HubTensor {
  struct Band {
    std::string weight;
    int64_t start = 0;   // The index in the weight of its first element.
    int64_t stride = 0;  // From one of its rows to the next, in the weight.
    int64_t first_column = 0, columns = 0;
    int64_t column_step = 1;  // Between its columns in their tensor.

    // How their form follows from ours.
    double gain = 1, shift = 0;
    std::string row_gains;         // A weight that has a further gain for each row. Only export can apply it.
    int64_t interleaved_head = 0;  // The size of heads in which we pair neighbours, where they pair halves.
    bool they_interleave = false;  // Or the other way round.
  };

  Shape shape() const;

  // Whether export does arithmetic on it, and so would round.
  bool Computed() const;

  // Each is the other's inverse. Import asks `read` for the box of their tensor that each piece needs.
  using ReadBox = std::function<Array(const Shape& offset, const Shape& shape)>;
  void Import(const ReadBox& read, const NamedPieces& into, ThreadPool& pool) const;
  Array Export(const NamedArrays& ours, DType dtype, ThreadPool& pool) const;

  int64_t rows = 0, columns = 0;
  int64_t planes = 0;  // The size of a first axis that counts matrices, if there is one.
  bool vector = false;
  bool scalar = false;
  Shape window;            // Of a convolution: the axes that its rows are stored as.
  bool depthwise = false;  // An axis of size 1 lies between the two.
  bool learned = true;     // Else it is kept in float32.
  bool transposed = false;
  std::vector<Band> bands;
};

}  // namespace weft

#pragma once

#include <functional>
#include <map>

#include "weft/base/thread_pool.h"
#include "weft/config/config.h"
#include "weft/nn/weights.h"

namespace weft {

// One of transformers' tensors, as a matrix whose columns are runs of columns of our weights. A vector is one row.
struct HubTensor {
  struct Band {
    std::string weight;
    int64_t start = 0;   // The index in the weight of its first element.
    int64_t stride = 0;  // From one of its rows to the next, in the weight.
    int64_t first_column = 0, columns = 0;

    // How their form follows from ours.
    double gain = 1, shift = 0;
    int64_t interleaved_head = 0;  // The size of heads in which we pair neighbours, where they pair halves.
  };

  Shape shape() const;

  // Whether export does arithmetic on it, and so would round.
  bool Computed() const;

  // Each is the other's inverse. Import asks `read` for the box of their tensor that each piece needs.
  using ReadBox = std::function<Array(const Shape& offset, const Shape& shape)>;
  void Import(const ReadBox& read, const NamedPieces& into, ThreadPool& pool) const;
  Array Export(const NamedArrays& ours, DType dtype, ThreadPool& pool) const;

  int64_t rows = 0, columns = 0;
  bool vector = false;
  bool transposed = false;
  std::vector<Band> bands;
};

// By transformers' names.
using WeightMap = std::map<std::string, HubTensor>;

inline constexpr std::string_view kHubHead = "lm_head.weight";

// For one model, in our form and in theirs. Throws unless the family's links cover each of our weights exactly.
WeightMap MapWeights(const Config& ours, const Config& theirs);

}  // namespace weft

#pragma once

#include "weft/graph/tensor.h"

namespace weft {

// `length` tokens that follow the first `start` (a scalar) in a cache of `capacity`.
class Paging {
 public:
  Tensor start;
  int64_t length;
  int64_t capacity;
};

}  // namespace weft

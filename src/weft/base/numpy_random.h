#pragma once

#include <cstdint>

namespace weft {

// The stream of NumPy's default_rng(seed), for constants that another program draws from it.
class NumpyRandom {
 public:
  explicit NumpyRandom(uint64_t seed);

  // As integers(bound), for a bound above 2^32.
  uint64_t Below(uint64_t bound);

 private:
  using Wide = __uint128_t;

  uint64_t Next();

  Wide state_ = 0, increment_ = 0;
};

}  // namespace weft

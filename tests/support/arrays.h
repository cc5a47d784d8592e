#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <functional>

#include "weft/base/random.h"
#include "weft/runtime/conformance.h"
#include "weft/runtime/cpu/cpu_backend.h"

namespace weft {

inline Arrays Compute(const Arrays& arguments, const Traced& body, int threads = 1) {
  return Evaluate(*MakeCpuBackend(threads), TraceOn(arguments, body), arguments);
}

inline std::vector<double> Values(const Array& array) {
  std::vector<double> values(array.count());
  for (int64_t i = 0; i < array.count(); ++i) values[i] = array.At(i);
  return values;
}

inline Array Transposed(const Array& x) {
  const int64_t rows = x.shape()[0];
  const int64_t columns = x.shape()[1];
  return Tabulate(x.dtype(), {columns, rows}, [&](int64_t i) { return x.At(i % rows * columns + i / rows); });
}

// The norm of the difference is at most `tolerance` times the norm of what is expected.
inline testing::AssertionResult Close(const Array& actual, const Array& expected, double tolerance) {
  if (actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << Describe(actual.dtype(), actual.shape()) << " is not "
                                       << Describe(expected.dtype(), expected.shape());
  }
  double difference = 0;
  double size = 0;
  for (int64_t i = 0; i < actual.count(); ++i) {
    difference += std::pow(actual.At(i) - expected.At(i), 2);
    size += std::pow(expected.At(i), 2);
  }
  if (std::sqrt(difference) <= tolerance * std::sqrt(size)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the relative error is " << std::sqrt(difference / size);
}

inline bool SameBits(const Array& a, const Array& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && std::memcmp(a.data(), b.data(), a.bytes()) == 0;
}

}  // namespace weft

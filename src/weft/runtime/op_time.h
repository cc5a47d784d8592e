#pragma once

#include <cstdint>
#include <string>

namespace weft {

// The time that all ops with one label have taken.
struct OpTime {
  std::string label;
  int64_t calls = 0;
  double seconds = 0;
  double flops = 0;
  int64_t tasks = 0, places = 0;  // As ThreadPool counts them.
};

}  // namespace weft

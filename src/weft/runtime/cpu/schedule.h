#pragma once

#include "weft/runtime/backend.h"
#include "weft/runtime/cpu/kernel.h"
#include "weft/runtime/cpu/memory_plan.h"

namespace weft::cpu {

// The kernels of a lowered function in order, and the buffers that they read and write.
struct Schedule {
  struct Buffer {
    Lifetime life;
    int external = -1;  // Which of the parameters and then the results it is; -1 in the arena.
  };

  struct Step {
    std::string label;
    Kernel kernel;
    std::vector<int> in, out;
    int workspace = 0;
    const Node* node = nullptr;  // None for a copy.
  };

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
};

// A value is written straight to its result, or over an input that nothing reads later, wherever that is safe.
// Otherwise it is copied: a donation is always correct, and usually free.
Schedule MakeSchedule(const Function& function, const std::vector<Donation>& donations, int threads);

}  // namespace weft::cpu

#pragma once

#include "weft/inference/engine.h"

namespace weft {

// How many of `devices` read prompts and how many generate, by prefill_slice and generate_slice.
std::pair<int, int> SlicesOf(const Config& config, int devices);

// The devices that those two name together, or 0 unless both are set.
int DevicesOfSlices(const Config& config);

// One engine of two with the same model. The first reads prompts, on a thread of its own, and hands their pages to the
// second. So no prompt holds up a request that is generating.
std::unique_ptr<Engine> MakeSplitEngine(std::unique_ptr<Engine> reader, std::unique_ptr<Engine> generator);

}  // namespace weft

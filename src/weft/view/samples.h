#pragma once

#include "weft/base/files.h"
#include "weft/view/history.h"

namespace weft::view {

// What the model wrote: in a run's completions.jsonl, at steps spread over the run, and in the output of `weft decode`
// that was left as samples.jsonl or samples.txt. Each step and file gives at most `most`.
std::vector<Sample> ReadSamples(const Path& folder, size_t most);

}  // namespace weft::view

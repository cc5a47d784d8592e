#pragma once

#include "weft/pretrained/pretrained.h"

namespace weft {

// Writes the model into a new or empty folder, whose items/ MaxText takes as load_parameters_path. The dtype is chosen
// as Export chooses it.
void ExportOrbax(Config config, const Pretrained& model, const Path& folder);

}  // namespace weft

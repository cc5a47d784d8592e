#pragma once

#include "weft/pretrained/pretrained.h"

namespace weft {

// `format` is as --format takes it.
void ExportAs(std::string_view format, Config config, const Pretrained& model, const Path& destination);

}  // namespace weft

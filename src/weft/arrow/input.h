#pragma once

#include <arrow/io/type_fwd.h>

#include <memory>

#include "weft/base/files.h"

namespace weft {

// A file on a disk or in a store, for Arrow's readers.
std::shared_ptr<arrow::io::RandomAccessFile> OpenForArrow(const Path& path);

}  // namespace weft

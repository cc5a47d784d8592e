#include <arrow/io/file.h>

#include "weft/arrow/input.h"

namespace weft {

std::shared_ptr<arrow::io::RandomAccessFile> OpenForArrow(const Path& path) {
  return arrow::io::ReadableFile::Open(path.string()).ValueOrDie();
}

}  // namespace weft

#pragma once

#include <arrow/type_fwd.h>

namespace weft {

// Memory for decoding, with limits, so that a small file cannot unpack into all there is. It is never destroyed, since
// one of Arrow's threads may be the last to hold a reader.
arrow::MemoryPool* BoundedPool();

}  // namespace weft

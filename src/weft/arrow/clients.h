#pragma once

#include <arrow/filesystem/type_fwd.h>
#include <arrow/result.h>

#include <memory>
#include <string>

namespace weft {

// The client of a bucket, set up from the environment as the clouds' own tools are. `scheme` is "s3://" or "gs://".
arrow::Result<std::shared_ptr<arrow::fs::FileSystem>> ClientFor(const std::string& scheme, const std::string& bucket);

}  // namespace weft

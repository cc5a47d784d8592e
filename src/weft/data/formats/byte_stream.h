#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "weft/base/decompressor.h"
#include "weft/base/files.h"

namespace weft {

// A file's bytes in order, unpacked if it is gzip or zstd.
class ByteStream {
 public:
  // From an offset other than 0, nothing is unpacked.
  explicit ByteStream(const Path& path, int64_t offset = 0);

  // The next bytes, which are fewer only at the end. They are valid until the next call.
  std::string_view Peek(size_t count);
  std::string_view Take(size_t count);

  const Path& path() const { return file_.path(); }
  bool compressed() const { return decompressor_ != nullptr; }
  double share_read() const { return static_cast<double>(offset_) / static_cast<double>(size_ + 1); }

 private:
  bool ReadBlock(std::string& bytes);
  bool UnpackBlock();

  File file_;
  int64_t size_ = file_.size();
  int64_t offset_;
  int64_t block_bytes_;
  std::unique_ptr<Decompressor> decompressor_;
  std::string packed_;
  std::string_view still_packed_;
  std::string bytes_;
  size_t taken_ = 0;  // Of `bytes_`.
};

}  // namespace weft

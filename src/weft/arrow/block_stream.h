#pragma once

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>

#include <algorithm>
#include <utility>

namespace weft {

// Reads a file in order and in large blocks. Arrow's BufferedInputStream would too, but it allocates and clears all
// that is asked of it, which for a forged length is all memory.
class BlockStream final : public arrow::io::InputStream {
 public:
  static constexpr int64_t kBlockBytes = 4 << 20;

  BlockStream(arrow::io::RandomAccessFile& file, int64_t size) : file_(file), size_(size) {}

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override {
    count = std::clamp<int64_t>(count, 0, size_ - offset_);
    if (offset_ + count > block_offset_ + block_->size()) {
      block_offset_ = offset_;
      ARROW_ASSIGN_OR_RAISE(block_, file_.ReadAt(offset_, std::min(std::max(count, kBlockBytes), size_ - offset_)));
    }
    return arrow::SliceBufferSafe(block_, std::exchange(offset_, offset_ + count) - block_offset_, count);
  }

  arrow::Result<int64_t> Read(int64_t count, void* into) override {
    ARROW_ASSIGN_OR_RAISE(const auto bytes, Read(count));
    std::copy_n(bytes->data(), bytes->size(), static_cast<uint8_t*>(into));
    return bytes->size();
  }

  arrow::Result<int64_t> Tell() const override { return offset_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  arrow::io::RandomAccessFile& file_;
  int64_t size_;
  int64_t offset_ = 0;
  std::shared_ptr<arrow::Buffer> block_ = arrow::Buffer::FromString("");
  int64_t block_offset_ = 0;
};

}  // namespace weft

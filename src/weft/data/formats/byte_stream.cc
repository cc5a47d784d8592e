#include "weft/data/formats/byte_stream.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/text.h"
#include "weft/data/formats/tfrecord.h"

namespace weft {

ByteStream::ByteStream(const Path& path, int64_t offset)
    : file_(path, File::Mode::kRead), offset_(offset), block_bytes_(TextReader::kBlockBytes) {
  ReadBlock(bytes_);
  // A TFRecord starts with a length, which may spell any magic number.
  if (offset == 0 && !IsTfRecord(bytes_)) decompressor_ = Decompressor::For(bytes_);
  if (decompressor_) {
    packed_.swap(bytes_);
    still_packed_ = packed_;
  }
  if (IsUrl(path)) block_bytes_ = 8 << 20;  // The first is small, since it may be all that is wanted.
}

bool ByteStream::ReadBlock(std::string& bytes) {
  const size_t kept = bytes.size();
  bytes.resize(kept + std::clamp<int64_t>(size_ - offset_, 0, block_bytes_));
  const int64_t count = file_.ReadAt(offset_, std::as_writable_bytes(std::span(bytes).subspan(kept)));
  Require(kept + count == bytes.size(), "{} shrank while it was read", path().string());
  offset_ += count;
  return count > 0;
}

bool ByteStream::UnpackBlock() {
  if (still_packed_.empty()) {
    packed_.clear();
    ReadBlock(packed_);
    still_packed_ = packed_;
  }
  const size_t kept = bytes_.size();
  // A member starts with little room, or a file of many small ones would spend its time clearing it.
  bytes_.resize(kept + (decompressor_->whole() ? 1 << 12 : TextReader::kBlockBytes));
  try {
    bytes_.resize(kept + decompressor_->Unpack(still_packed_, std::span(bytes_).subspan(kept)));
    const bool more = bytes_.size() > kept || !packed_.empty();
    Require(more || decompressor_->whole(), "it is cut short");
    return more;
  } catch (const Error& error) {
    Fail("cannot unpack {}: {}. Get the file again, or leave it out", path().string(), error.what());
  }
}

std::string_view ByteStream::Peek(size_t count) {
  while (bytes_.size() - taken_ < count) {
    bytes_.erase(0, std::exchange(taken_, 0));
    if (!(decompressor_ ? UnpackBlock() : ReadBlock(bytes_))) break;
  }
  return std::string_view(bytes_).substr(taken_, count);
}

std::string_view ByteStream::Take(size_t count) {
  const std::string_view bytes = Peek(count);
  taken_ += bytes.size();
  return bytes;
}

}  // namespace weft

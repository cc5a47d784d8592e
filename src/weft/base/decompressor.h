#pragma once

#include <memory>
#include <span>
#include <string_view>

namespace weft {

// Unpacks a stream of gzip members or of zstd frames.
class Decompressor {
 public:
  // Null if a file that starts with `head` is neither.
  static std::unique_ptr<Decompressor> For(std::string_view head);
  static std::unique_ptr<Decompressor> ForZstd();
  virtual ~Decompressor() = default;

  // Takes what it can from the front of `in`, and returns how many bytes it put in `out`. Throws if they are damaged.
  virtual size_t Unpack(std::string_view& in, std::span<char> out) = 0;

  // Whether the stream may end here.
  bool whole() const { return whole_; }

 protected:
  bool whole_ = false;
};

}  // namespace weft

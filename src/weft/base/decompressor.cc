#include "weft/base/decompressor.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/wire.h"

namespace weft {
namespace {

class Gzip final : public Decompressor {
 public:
  Gzip() { Require(inflateInit2(&stream_, 16 + MAX_WBITS) == Z_OK, "zlib does not start"); }
  ~Gzip() override { inflateEnd(&stream_); }

  size_t Unpack(std::string_view& in, std::span<char> out) override {
    if (whole_) {
      in.remove_prefix(std::min(in.find_first_not_of('\0'), in.size()));  // Padding, which gzip itself allows.
      if (in.empty()) return 0;
      inflateReset(&stream_);
    }
    stream_.next_in = reinterpret_cast<const Bytef*>(in.data());
    stream_.avail_in = in.size();
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = out.size();
    const int status = inflate(&stream_, Z_NO_FLUSH);
    whole_ = status == Z_STREAM_END;
    if (!whole_ && status != Z_OK && status != Z_BUF_ERROR) {
      Fail("gzip: {}", stream_.msg != nullptr ? stream_.msg : zError(status));
    }
    in.remove_prefix(in.size() - stream_.avail_in);
    return out.size() - stream_.avail_out;
  }

 private:
  z_stream stream_{};
};

class Zstd final : public Decompressor {
 public:
  size_t Unpack(std::string_view& in, std::span<char> out) override {
    if (whole_ && in.empty()) return 0;
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const size_t status = ZSTD_decompressStream(stream_.get(), &to, &from);
    if (ZSTD_isError(status) != 0) Fail("zstd: {}", ZSTD_getErrorName(status));
    whole_ = status == 0;
    in.remove_prefix(from.pos);
    return to.pos;
  }

 private:
  std::unique_ptr<ZSTD_DStream, decltype(&ZSTD_freeDStream)> stream_{ZSTD_createDStream(), ZSTD_freeDStream};
};

}  // namespace

std::unique_ptr<Decompressor> Decompressor::ForZstd() { return std::make_unique<Zstd>(); }

std::unique_ptr<Decompressor> Decompressor::For(std::string_view head) {
  if (head.starts_with("\x1f\x8b\x08")) return std::make_unique<Gzip>();
  const uint64_t magic = LittleEndian(head.substr(0, 4));
  if (magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START) {
    return ForZstd();
  }
  return nullptr;
}

}  // namespace weft

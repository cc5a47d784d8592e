#include <png.h>

#include <algorithm>
#include <csetjmp>

#include "weft/base/error.h"
#include "weft/media/formats/formats.h"

namespace weft {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Leave, [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {
    Require(info_ != nullptr, "libpng did not start");
  }
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  StoredImage Read(Detail detail) {
    Call([&] {
      png_set_read_fn(png_, this, Supply);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // Image has its own.
      // Texts and profiles are not inflated: they change no pixel, and may be huge.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT, BytesOf("eXIf"), 1);
      png_read_info(png_, info_);
    });
    StoredImage stored{Image({png_get_image_height(png_, info_), png_get_image_width(png_, info_)}, detail)};
    png_uint_32 length = 0;
    if (png_bytep exif = nullptr; png_get_eXIf_1(png_, info_, &length, &exif) != 0) {
      stored.exif.assign(exif, exif + length);
    }
    if (detail == Detail::kWhole) Call([&] { ReadPixels(stored.image); });
    return stored;
  }

 private:
  [[noreturn]] static void Leave(png_structp png, const char* message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void Supply(png_structp png, png_bytep into, size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "it ends early");
    std::copy_n(rest.begin(), count, into);
    rest.remove_prefix(count);
  }

  // The library leaves by a jump, so `calls` must own nothing.
  template <class Calls>
  void Call(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) Fail("it is a damaged PNG file ({})", message_);
    calls();
  }

  void ReadPixels(Image& image) {
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t row = 0; row < image.size.height; ++row) png_read_row(png_, image.At(row, 0), nullptr);
    }
  }

  std::string_view rest_;
  std::string message_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

StoredImage ReadPng(std::string_view bytes, Detail detail) { return PngReader(bytes).Read(detail); }

}  // namespace weft

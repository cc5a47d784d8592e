#include <array>
#include <csetjmp>
#include <cstdio>

// libjpeg's headers need FILE first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "weft/base/error.h"
#include "weft/media/formats/formats.h"

namespace weft {
namespace {

constexpr int kMostScans = 256;  // A few bytes make a scan, which is a pass over the whole image.

class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = Leave;
    // Other warnings are of untidy files that still have all their pixels.
    errors_.emit_message = [](j_common_ptr jpeg, int level) {
      const int code = jpeg->err->msg_code;
      if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE)) Leave(jpeg);
    };
    progress_.progress_monitor = [](j_common_ptr jpeg) {
      if (Of(jpeg).jpeg_.input_scan_number > kMostScans) ERREXIT(jpeg, JERR_BAD_PROGRESSION);
    };
  }
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  StoredImage Read(std::string_view bytes, Detail detail) {
    Call([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, BytesOf(bytes), bytes.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&jpeg_, TRUE);
    });
    StoredImage stored{Image({jpeg_.image_height, jpeg_.image_width}, detail)};
    for (auto* marker = jpeg_.marker_list; marker != nullptr && stored.exif.empty(); marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kExifHeader)) stored.exif = data;
    }
    if (detail == Detail::kWhole) ReadPixels(stored.image);
    return stored;
  }

 private:
  static JpegReader& Of(j_common_ptr jpeg) { return *static_cast<JpegReader*>(jpeg->client_data); }

  [[noreturn]] static void Leave(j_common_ptr jpeg) {
    jpeg->err->format_message(jpeg, Of(jpeg).message_.data());
    std::longjmp(Of(jpeg).jump_, 1);
  }

  // The library leaves by a jump, so `calls` must own nothing.
  template <class Calls>
  void Call(const Calls& calls) {
    if (setjmp(jump_) != 0) Fail("it is a damaged JPEG file ({})", message_.data());
    calls();
  }

  void ReadPixels(Image& image) {
    const bool inks = jpeg_.out_color_space == JCS_CMYK;
    if (!inks) jpeg_.out_color_space = JCS_RGB;
    Call([&] { jpeg_start_decompress(&jpeg_); });
    std::vector<uint8_t> line(4 * image.size.width);
    for (int64_t row = 0; row < image.size.height; ++row) {
      uint8_t* into = inks ? line.data() : image.At(row, 0);
      Call([&] { jpeg_read_scanlines(&jpeg_, &into, 1); });
      for (int64_t column = 0; inks && column < image.size.width; ++column) {
        const uint8_t* light = &line[4 * column];  // Inks are stored inverted, as Adobe has it.
        for (int i = 0; i < 3; ++i) image.At(row, column)[i] = (light[i] * light[3] + 127) / 255;
      }
    }
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf jump_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

}  // namespace

StoredImage ReadJpeg(std::string_view bytes, Detail detail) { return JpegReader().Read(bytes, detail); }

}  // namespace weft

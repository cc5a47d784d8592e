#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <utility>

#include "weft/base/error.h"
#include "weft/media/formats/formats.h"

namespace weft {
namespace {

constexpr int64_t kMostGifFrames = 1 << 14;
constexpr int64_t kMostGifPixels = int64_t{1} << 31;  // Of all frames, since each is drawn over the one before.

// A frame at a time, since the library's own reader would keep them all.
class GifReader {
 public:
  GifReader(std::string_view bytes, Detail detail) : rest_(bytes) {
    int fault = 0;
    gif_.reset(DGifOpen(this, Supply, &fault));
    if (gif_ == nullptr) Damaged(fault);
    canvas_ = Image({gif_->SHeight, gif_->SWidth}, detail);
  }

  Image& canvas() { return canvas_; }

  // In hundredths of a second. Browsers show a frame that asks for less than 2 for 10.
  int64_t delay() const { return control_.DelayTime < 2 ? 10 : control_.DelayTime; }

  // Goes to the next frame, which is then to be drawn or skipped. False if there is none.
  bool Next() {
    control_ = {.TransparentColor = NO_TRANSPARENT_COLOR};
    while (true) {
      GifRecordType record{};
      Check(DGifGetRecordType(gif_.get(), &record));
      if (record == TERMINATE_RECORD_TYPE) break;
      if (record == EXTENSION_RECORD_TYPE) {
        ReadExtension();
        continue;
      }
      Check(DGifGetImageDesc(gif_.get()));
      const GifImageDesc& frame = gif_->Image;
      Require(frame.Width > 0 && frame.Height > 0 && frame.Left + frame.Width <= gif_->SWidth &&
                  frame.Top + frame.Height <= gif_->SHeight,
              "it is a damaged GIF file (a frame lies outside it)");
      Require(gif_->ImageCount <= kMostGifFrames && gif_->ImageCount * canvas_.size.area() <= kMostGifPixels,
              "a GIF may have {} frames, and {} pixels in all of them", kMostGifFrames, kMostGifPixels);
      return true;
    }
    Require(gif_->ImageCount > 0, "it is a GIF file with no frame");
    return false;
  }

  void Skip() {
    int code_size = 0;
    GifByteType* block = nullptr;
    Check(DGifGetCode(gif_.get(), &code_size, &block));
    while (block != nullptr) Check(DGifGetCodeNext(gif_.get(), &block));
  }

  void Draw() {
    const GifImageDesc& frame = gif_->Image;
    const int clear = control_.TransparentColor;
    if (gif_->ImageCount == 1) Fill(canvas_, {0, 0, gif_->SWidth, gif_->SHeight}, std::max(clear, 0));
    if (!next_ground_.pixels.empty()) canvas_ = std::exchange(next_ground_, {});
    if (control_.DisposalMode == DISPOSE_PREVIOUS) next_ground_ = canvas_;

    std::vector<GifPixelType> line(frame.Width);
    for (const int row : RowsAsStored(frame)) {
      Check(DGifGetLine(gif_.get(), line.data(), frame.Width));
      for (int column = 0; column < frame.Width; ++column) {
        if (line[column] != clear) Paint(canvas_.At(frame.Top + row, frame.Left + column), line[column]);
      }
    }
    if (control_.DisposalMode == DISPOSE_BACKGROUND) {
      next_ground_ = canvas_;
      Fill(next_ground_, frame, clear >= 0 ? clear : gif_->SBackGroundColor);
    }
  }

 private:
  struct Closer {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int Supply(GifFileType* gif, GifByteType* into, int count) {
    std::string_view& rest = static_cast<GifReader*>(gif->UserData)->rest_;
    const size_t given = rest.copy(reinterpret_cast<char*>(into), count);
    rest.remove_prefix(given);
    return static_cast<int>(given);
  }

  static std::vector<int> RowsAsStored(const GifImageDesc& frame) {
    using Passes = std::vector<std::array<int, 2>>;
    std::vector<int> rows;
    for (const auto [first, step] : frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
      for (int row = first; row < frame.Height; row += step) rows.push_back(row);
    }
    return rows;
  }

  [[noreturn]] static void Damaged(int fault) {
    const char* cause = GifErrorString(fault);
    Fail("it is a damaged GIF file ({})", cause == nullptr ? "for no known cause" : cause);
  }

  void Check(int result) const {
    if (result == GIF_ERROR) Damaged(gif_->Error);
  }

  void ReadExtension() {
    int code = 0;
    GifByteType* block = nullptr;
    Check(DGifGetExtension(gif_.get(), &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr) DGifExtensionToGCB(block[0], block + 1, &control_);
    while (block != nullptr) Check(DGifGetExtensionNext(gif_.get(), &block));
  }

  void Paint(uint8_t* pixel, int index) const {
    const ColorMapObject* palette = gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    const GifColorType colour =
        palette != nullptr && index < palette->ColorCount ? palette->Colors[index] : GifColorType{};
    pixel[0] = colour.Red;
    pixel[1] = colour.Green;
    pixel[2] = colour.Blue;
  }

  void Fill(Image& image, const GifImageDesc& area, int index) const {
    for (int row = 0; row < area.Height; ++row) {
      for (int column = 0; column < area.Width; ++column) Paint(image.At(area.Top + row, area.Left + column), index);
    }
  }

  std::string_view rest_;
  std::unique_ptr<GifFileType, Closer> gif_;
  GraphicsControlBlock control_{};
  Image canvas_;
  Image next_ground_;  // What the next frame is drawn on, if that is not the canvas.
};

}  // namespace

Image ReadGif(std::string_view bytes, Detail detail) {
  GifReader gif(bytes, detail);
  gif.Next();
  if (detail == Detail::kWhole) gif.Draw();
  return std::move(gif.canvas());
}

// Its frames last for different times. The video has one for each tick, which is the longest time that divides them
// all.
Video OpenGif(std::string bytes) {
  GifReader scan(bytes, Detail::kCounted);
  int64_t tick = 0;
  int64_t duration = 0;
  for (; scan.Next(); scan.Skip()) {
    tick = std::gcd(tick, scan.delay());
    duration += scan.delay();
  }
  Video video{.size = scan.canvas().size, .frames = duration / tick, .rate = 100 / static_cast<double>(tick)};
  video.read = [bytes = std::move(bytes), tick](std::span<const int64_t> indices, const Video::Sink& sink) {
    GifReader gif(bytes, Detail::kWhole);
    int64_t shown_until = 0;
    for (const int64_t index : indices) {
      for (; shown_until <= index * tick; shown_until += gif.delay()) {
        Require(gif.Next(), "it is a damaged GIF file (it ends early)");
        gif.Draw();
      }
      sink(gif.canvas());
    }
  };
  return video;
}

}  // namespace weft

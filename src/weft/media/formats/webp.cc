#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "weft/base/error.h"
#include "weft/media/formats/formats.h"

namespace weft {

StoredImage ReadWebp(std::string_view bytes, Detail detail) {
  const WebPData data{BytesOf(bytes), bytes.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data), WebPDemuxDelete);
  Require(chunks != nullptr, "it is a damaged WebP file");
  StoredImage stored{Image(
      {WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT), WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH)}, detail)};
  if (WebPChunkIterator exif; WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    stored.exif.assign(exif.chunk.bytes, exif.chunk.bytes + exif.chunk.size);
    WebPDemuxReleaseChunkIterator(&exif);
  }
  if (detail == Detail::kCounted) return stored;

  // It reads a still image too.
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> frames(WebPAnimDecoderNew(&data, nullptr),
                                                                                  WebPAnimDecoderDelete);
  uint8_t* rgba = nullptr;
  int time = 0;
  Require(frames != nullptr && WebPAnimDecoderGetNext(frames.get(), &rgba, &time) != 0, "it is a damaged WebP file");
  for (int64_t i = 0; i < stored.image.size.area(); ++i) std::copy_n(rgba + 4 * i, 3, stored.image.At(0, i));
  return stored;
}

}  // namespace weft

#include "weft/media/image.h"

#include <libexif/exif-data.h>
#include <libexif/exif-utils.h>

#include <algorithm>
#include <memory>

#include "weft/base/error.h"
#include "weft/media/formats/formats.h"

namespace weft {
namespace {

StoredImage ReadStored(std::string_view bytes, Detail detail) {
  if (bytes.starts_with("\xff\xd8\xff")) return ReadJpeg(bytes, detail);
  if (bytes.starts_with("\x89PNG")) return ReadPng(bytes, detail);
  if (bytes.starts_with("RIFF") && bytes.size() >= 12 && bytes.substr(8, 4) == "WEBP") return ReadWebp(bytes, detail);
  if (IsGif(bytes)) return {ReadGif(bytes, detail)};
  Require(!bytes.empty(), "it is empty");
  Fail("it is not a JPEG, PNG, WebP or GIF file. Convert it to one of those");
}

// From 1, which is upright, to 8.
int OrientationOf(std::string exif) {
  if (exif.empty()) return 1;
  if (!exif.starts_with(kExifHeader)) exif.insert(0, kExifHeader);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(exif_data_new(), exif_data_unref);
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), BytesOf(exif), exif.size());
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  int64_t value = 1;
  if (entry->format == EXIF_FORMAT_SHORT && entry->size >= 2) value = exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG && entry->size >= 4) value = exif_get_long(entry->data, order);
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

Image Upright(const Image& stored, int orientation, Detail detail) {
  const auto [height, width] = stored.size;
  const bool transposed = orientation >= 5;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  Image image(transposed ? ImageSize{width, height} : stored.size, detail);
  for (int64_t row = 0; row < height && detail == Detail::kWhole; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      std::copy_n(stored.At(from_bottom ? height - 1 - row : row, from_right ? width - 1 - column : column),
                  Image::kChannels, transposed ? image.At(column, row) : image.At(row, column));
    }
  }
  return image;
}

}  // namespace

Image::Image(ImageSize sides, Detail detail) : size(sides) {
  Require(std::min(size.height, size.width) > 0, "it has no pixels");
  Require(std::max(size.height, size.width) <= kMostImageSide && size.area() <= kMostImagePixels,
          "{} by {} pixels are more than the limit, which is {} in all and {} along a side", size.width, size.height,
          kMostImagePixels, kMostImageSide);
  if (detail == Detail::kWhole) pixels.resize(size.area() * kChannels);
}

Image DecodeImage(std::string_view bytes, Detail detail) {
  StoredImage stored = ReadStored(bytes, detail);
  const int orientation = OrientationOf(std::move(stored.exif));
  if (orientation == 1) return std::move(stored.image);
  return Upright(stored.image, orientation, detail);
}

}  // namespace weft

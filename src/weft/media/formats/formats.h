#pragma once

#include <string>
#include <string_view>

#include "weft/media/image.h"
#include "weft/media/video.h"

// A file for each library. Each throws an Error for bytes that are damaged or cut short.
namespace weft {

constexpr std::string_view kExifHeader("Exif\0\0", 6);

struct StoredImage {
  Image image;
  std::string exif;  // With its header or without.
};

StoredImage ReadJpeg(std::string_view bytes, Detail detail);
StoredImage ReadPng(std::string_view bytes, Detail detail);
StoredImage ReadWebp(std::string_view bytes, Detail detail);

inline bool IsGif(std::string_view bytes) { return bytes.starts_with("GIF8"); }
Image ReadGif(std::string_view bytes, Detail detail);
Video OpenGif(std::string bytes);

inline const uint8_t* BytesOf(std::string_view text) { return reinterpret_cast<const uint8_t*>(text.data()); }

}  // namespace weft

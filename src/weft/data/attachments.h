#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

// The images and sounds of an example, as the cache keeps them: their files' own bytes, which are far fewer than their
// pixels.
namespace weft {

using ByKind = std::array<int64_t, 2>;  // Of images, and of sounds.

struct AttachedFile {
  int32_t kind = 0;            // Its place in a ByKind.
  int32_t first = 0, end = 0;  // The tokens that stand for it, which are never parted.
  int32_t pieces = 0;          // What it takes of an encoder's input.
  int32_t bytes = 0;
};

struct Attachments {
  std::vector<AttachedFile> items;
  std::vector<float> marks;  // A few for each token, if there are items.
  std::string bytes;         // Of the items, one after another.

  // For each that came from a file of its own, the path and then its Stamp, each ended by a NUL.
  std::string sources;
};

// Those of a segment of a row. Items that were cut off are last among their kind, and have no pieces.
struct PlacedAttachments : Attachments {
  int64_t place = 0, inputs = 0;
};

}  // namespace weft

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/array.h"

namespace weft::orbax {

struct ElementType {
  std::string_view name;  // As NumPy and zarr 3 spell it.
  std::string_view code;  // As zarr 2 does.
  int64_t bytes;
  DType dtype;                        // The nearest that Weft has.
  double (*read)(const char* bytes);  // Null if that is the same type.
};

enum class Codec : uint8_t { kZstd, kChecksum };

// What an array's metadata says, in either version of zarr (https://zarr-specs.readthedocs.io).
struct ZarrLayout {
  ElementType type{};
  Shape shape;
  Shape chunk;                // The box that is encoded as one. At the array's edges it is padded.
  std::vector<Codec> codecs;  // In the order that they were applied.
  std::optional<double> fill;

  // A key holds a box of this shape: one chunk, or a shard of them with an index.
  Shape stored;
  bool sharded = false;
  bool index_first = false;
  bool index_checked = false;

  bool keys_start_with_c = false;
  std::string separator;

  std::string KeyOf(const Shape& place) const;
};

// From a .zarray or a zarr.json. It refuses by name what Orbax does not write.
ZarrLayout ParseZarrLayout(std::string_view json);

// A zarr.json for chunks that are stored as they are in memory.
std::string PlainZarrJson(std::string_view type, const Shape& shape, const Shape& chunk, bool checked);

// A .zarray for the same.
std::string PlainZarray(std::string_view type, const Shape& shape, const Shape& chunk);

}  // namespace weft::orbax

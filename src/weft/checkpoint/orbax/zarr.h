#pragma once

#include <functional>
#include <vector>

#include "weft/base/pieces.h"
#include "weft/checkpoint/orbax/store.h"
#include "weft/checkpoint/orbax/zarr_layout.h"

namespace weft::orbax {

// The array whose keys start with `name`/ in a store, which must outlive it.
class ZarrArray {
 public:
  // With `whole`, a chunk that is absent was lost. Otherwise it may have been left out for holding only the fill value.
  ZarrArray(const Store& store, std::string name, bool whole);

  const ZarrLayout& layout() const { return layout_; }

  // Reads once each chunk that shares an element with one of the pieces, and no other, and copies to the pieces what
  // they share. With `swapped`, the pieces have the array's first two axes the other way round.
  void ReadInto(const std::vector<Piece>& pieces, bool swapped = false) const;

 private:
  void ReadStored(const Shape& place, const std::vector<Shape>& chunks,
                  const std::function<void(const Piece&)>& take) const;
  Array Decode(const std::optional<Value>& value) const;

  const Store& store_;
  std::string name_;
  bool whole_;
  ZarrLayout layout_;
};

inline constexpr int64_t kChunkBytes = 32 << 20;

// Gives `put` each key of the array with its value, the metadata last. In version 3 the chunks carry checksums.
void EncodeZarr(const Array& array, bool version3, const std::function<void(const std::string&, std::string_view)>& put,
                int64_t chunk_bytes = kChunkBytes);

// The same as the files of a new folder.
void WriteZarr(const Path& folder, const Array& array, bool version3, int64_t chunk_bytes = kChunkBytes);

// A copy of the array with its first two axes exchanged.
Array SwapFirstAxes(const Array& array);

}  // namespace weft::orbax

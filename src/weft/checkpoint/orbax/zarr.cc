#include "weft/checkpoint/orbax/zarr.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "weft/base/error.h"
#include "weft/base/memory.h"
#include "weft/checkpoint/orbax/bytes.h"

namespace weft::orbax {
namespace {

constexpr int64_t kMostLayoutBytes = 1 << 20;
constexpr int64_t kIndexEntryBytes = 16;
constexpr uint64_t kAbsent = UINT64_MAX;

// The places, in a grid of such cells, of those that share an element with a box.
std::vector<Shape> CellsOf(const Shape& offset, const Shape& shape, const Shape& cell) {
  if (Count(shape) == 0) return {};
  std::vector<Shape> places(1);
  for (size_t axis = 0; axis < cell.size(); ++axis) {
    for (const Shape& outer : std::exchange(places, {})) {
      for (int64_t i = offset[axis] / cell[axis]; i * cell[axis] < offset[axis] + shape[axis]; ++i) {
        places.emplace_back(outer).push_back(i);
      }
    }
  }
  return places;
}

Shape CornerOf(Shape place, const Shape& cell) {
  for (size_t axis = 0; axis < cell.size(); ++axis) place[axis] *= cell[axis];
  return place;
}

Shape Swapped(Shape shape) {
  std::swap(shape[0], shape[1]);
  return shape;
}

// A row has the same elements in the same order, whichever of the two axes comes first.
void CopySwapped(const Piece& from, const Piece& to) {
  const int64_t begin = std::max(from.offset[0], to.offset[1]);
  const int64_t end = std::min(from.offset[0] + from.array.shape()[0], to.offset[1] + to.array.shape()[1]);
  Shape offset = Swapped(from.offset);
  for (offset[1] = begin; offset[1] < end; ++offset[1]) {
    const Array row = from.array.Rows(offset[1] - from.offset[0], offset[1] - from.offset[0] + 1);
    CopyOverlap({row.Reshaped(Swapped(row.shape())), offset}, to);
  }
}

void SetChecked(const Array& array, int64_t index, double value) {
  Require(IsFloat(array.dtype()) || (value >= INT32_MIN && value <= INT32_MAX), "{} does not fit in 32 bits", value);
  array.Set(index, value);
}

}  // namespace

ZarrArray::ZarrArray(const Store& store, std::string name, bool whole)
    : store_(store), name_(std::move(name)), whole_(whole) {
  std::optional<Value> metadata = store.Find(name_ + "/zarr.json");
  if (!metadata) metadata = store.Find(name_ + "/.zarray");
  Require(metadata.has_value(), "it has neither a zarr.json nor a .zarray");
  layout_ = ParseZarrLayout(metadata->Read(kMostLayoutBytes));
}

Array ZarrArray::Decode(const std::optional<Value>& value) const {
  const ElementType& type = layout_.type;
  const int64_t size = Count(layout_.chunk) * type.bytes;
  if (size > TotalMemory() / 2) Fail("it has {}, which is over half of this machine's memory", DescribeBytes(size));
  if (!value) {
    if (whole_ || !layout_.fill) Fail("it is missing");
    Array chunk(type.dtype, layout_.chunk);
    for (int64_t i = 0; *layout_.fill != 0 && i < chunk.count(); ++i) SetChecked(chunk, i, *layout_.fill);
    return chunk;
  }
  const int64_t limit = size + size / 64 + 1024;  // What does not compress grows a little.
  std::string bytes = value->Read(limit);
  for (auto codec = layout_.codecs.rbegin(); codec != layout_.codecs.rend(); ++codec) {
    if (*codec == Codec::kZstd) bytes = Unzstd(bytes, limit);
    if (*codec == Codec::kChecksum) bytes.resize(WithoutChecksum(bytes).size());
  }
  Require(std::ssize(bytes) == size, "it has {} bytes, and should have {}", bytes.size(), size);
  Array chunk(type.dtype, layout_.chunk);
  if (type.read == nullptr) {
    std::memcpy(chunk.data(), bytes.data(), size);
  } else {
    for (int64_t i = 0; i < chunk.count(); ++i) SetChecked(chunk, i, type.read(bytes.data() + i * type.bytes));
  }
  return chunk;
}

void ZarrArray::ReadStored(const Shape& place, const std::vector<Shape>& chunks,
                           const std::function<void(const Piece&)>& take) const {
  const std::optional<Value> stored = store_.Find(name_ + "/" + layout_.KeyOf(place));
  if (!stored || !layout_.sharded) {
    for (const Shape& chunk : chunks) take({Decode(stored), CornerOf(chunk, layout_.chunk)});
    return;
  }
  const int64_t size =
      Count(layout_.stored) / Count(layout_.chunk) * kIndexEntryBytes + (layout_.index_checked ? 4 : 0);
  const std::string index = stored->Part(layout_.index_first ? 0 : stored->size - size, size).Read(size);
  if (layout_.index_checked) WithoutChecksum(index);
  for (const Shape& chunk : chunks) {
    int64_t number = 0;
    for (size_t axis = 0; axis < chunk.size(); ++axis) {
      const int64_t across = layout_.stored[axis] / layout_.chunk[axis];
      number = number * across + chunk[axis] % across;
    }
    Wire entry = WireOver(std::string_view(index).substr(number * kIndexEntryBytes));
    const uint64_t start = LittleEndian(entry.Take(8));
    const uint64_t count = LittleEndian(entry.Take(8));
    const bool absent = start == kAbsent && count == kAbsent;
    take({Decode(absent ? std::nullopt : std::optional(stored->Part(start, count))), CornerOf(chunk, layout_.chunk)});
  }
}

void ZarrArray::ReadInto(const std::vector<Piece>& pieces, bool swapped) const {
  std::set<Shape> chunks;
  for (const auto& [array, offset, primary] : pieces) {
    const Shape shape = swapped ? Swapped(array.shape()) : array.shape();
    for (Shape& chunk : CellsOf(swapped ? Swapped(offset) : offset, shape, layout_.chunk))
      chunks.insert(std::move(chunk));
  }
  std::map<Shape, std::vector<Shape>> by_key;
  for (const Shape& chunk : chunks) {
    by_key[CellsOf(CornerOf(chunk, layout_.chunk), layout_.chunk, layout_.stored)[0]].push_back(chunk);
  }
  for (const auto& [place, held] : by_key) {
    try {
      ReadStored(place, held, [&](const Piece& chunk) {
        for (const Piece& piece : pieces) (swapped ? CopySwapped : CopyOverlap)(chunk, piece);
      });
    } catch (const Error& error) {
      Fail("cannot read its chunk {}: {}", layout_.KeyOf(place), error.what());
    }
  }
}

void EncodeZarr(const Array& array, bool version3, const std::function<void(const std::string&, std::string_view)>& put,
                int64_t chunk_bytes) {
  const Shape origin(array.shape().size());
  Shape chunk = array.shape();
  while (Count(chunk) * SizeOf(array.dtype()) > chunk_bytes) {
    int64_t& longest = *std::ranges::max_element(chunk);
    longest = (longest + 1) / 2;
  }
  const std::string json = version3 ? PlainZarrJson(Name(array.dtype()), array.shape(), chunk, /*checked=*/true)
                                    : PlainZarray(Name(array.dtype()), array.shape(), chunk);
  const ZarrLayout layout = ParseZarrLayout(json);
  for (const Shape& place : CellsOf(origin, array.shape(), chunk)) {
    const Piece part{Array(array.dtype(), chunk), CornerOf(place, chunk)};
    CopyOverlap({array, origin}, part);
    std::string bytes(reinterpret_cast<const char*>(part.array.data()), part.array.bytes());
    if (version3) bytes += ChecksumOf(bytes);
    put(layout.KeyOf(place), bytes);
  }
  put(version3 ? "zarr.json" : ".zarray", json);
}

void WriteZarr(const Path& folder, const Array& array, bool version3, int64_t chunk_bytes) {
  MakeFolder(folder);
  const auto put = [&](const std::string& key, std::string_view bytes) {
    File file(folder / key, File::Mode::kCreate);
    file.Write(bytes);
    file.Sync();
  };
  EncodeZarr(array, version3, put, chunk_bytes);
  SyncFolder(folder);
}

Array SwapFirstAxes(const Array& array) {
  const Shape origin(array.shape().size());
  Array swapped(array.dtype(), Swapped(array.shape()));
  CopySwapped({array, origin}, {swapped, origin});
  return swapped;
}

}  // namespace weft::orbax

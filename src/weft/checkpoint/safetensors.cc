#include "weft/checkpoint/safetensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include <ranges>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/base/error.h"
#include "weft/base/shallow_json.h"

namespace weft {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian, and nothing here swaps bytes");

using Json = nlohmann::json;
using Entry = SafetensorsReader::Entry;

constexpr int64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 32 << 20;
constexpr int kMaxNesting = 3;  // The header, a tensor, its shape.
constexpr size_t kMaxRank = 16;
constexpr int64_t kPageBytes = 4096;
constexpr int64_t kSlabBytes = 1 << 20;
constexpr const char* kMetadata = "__metadata__";
constexpr std::array<std::pair<DType, std::string_view>, 4> kCodes{
    {{kF32, "F32"}, {kBF16, "BF16"}, {kF16, "F16"}, {kI32, "I32"}}};

std::string_view CodeOf(DType dtype) {
  for (const auto& [known, code] : kCodes) {
    if (known == dtype) return code;
  }
  Fail("safetensors cannot hold {}", Name(dtype));
}

std::optional<DType> ParseCode(const std::string& text) {
  for (const auto& [dtype, code] : kCodes) {
    if (code == text) return dtype;
  }
  return std::nullopt;
}

std::span<std::byte> BytesOf(const Array& array) { return {array.data(), static_cast<size_t>(array.bytes())}; }

std::string ReadHeader(const CheckedFile& file) {
  Require(file.size() >= kLengthBytes, "it has only {} bytes", file.size());
  uint64_t length = 0;
  file.Read(0, std::as_writable_bytes(std::span(&length, 1)));
  Require(length <= kMaxHeaderBytes, "its header claims {} bytes, and the limit is {}", length, kMaxHeaderBytes);
  Require(std::cmp_less_equal(length, file.size() - kLengthBytes), "it is cut short inside its header");
  std::string header(length, '\0');
  file.Read(kLengthBytes, std::as_writable_bytes(std::span(header)));
  return header;
}

std::vector<int64_t> ParseSizes(const Json& tensor, const char* key) {
  Require(tensor.contains(key) && tensor[key].is_array(), "it has no list '{}'", key);
  std::vector<int64_t> sizes;
  for (const Json& size : tensor[key]) {
    Require(size.is_number_unsigned() && size.get<uint64_t>() <= uint64_t{1} << 62, "{:.32} in '{}' is not a size",
            size.dump(), key);
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

Entry ParseEntry(const Json& tensor, int64_t data_start) {
  Require(tensor.contains("dtype") && tensor["dtype"].is_string(), "it has no dtype");
  const auto code = tensor["dtype"].get<std::string>();
  const Shape shape = ParseSizes(tensor, "shape");
  Require(shape.size() <= kMaxRank, "it has {} dimensions, and the limit is {}", shape.size(), kMaxRank);
  const std::vector<int64_t> range = ParseSizes(tensor, "data_offsets");
  Require(range.size() == 2, "its data_offsets are not a start and an end");
  const Entry entry{ParseCode(code), code, shape, data_start + range[0], range[1] - range[0]};
  const int64_t count = Count(shape);
  if (entry.dtype) {
    const int64_t bytes = count * SizeOf(*entry.dtype);
    Require(entry.bytes == bytes, "{} takes {} bytes, but its data_offsets span {}", entry.Describe(), bytes,
            entry.bytes);
  }
  Require(entry.bytes >= 0, "its data_offsets end before they start");
  return entry;
}

// Every byte after the header belongs to one tensor. This also catches a name given twice, whose first use is lost.
void RequireExactCover(const std::map<std::string, Entry>& entries, int64_t data_start, int64_t file_size) {
  std::multimap<std::pair<int64_t, int64_t>, std::string_view> by_offset;
  for (const auto& [name, entry] : entries) by_offset.emplace(std::pair(entry.offset, entry.bytes), name);
  int64_t end = data_start;
  for (const auto& [range, name] : by_offset) {
    const auto [offset, bytes] = range;
    Require(offset >= end, "tensor '{}' overlaps another", name);
    Require(offset == end, "{} bytes before tensor '{}' belong to no tensor", offset - end, name);
    Require(bytes <= file_size - offset, "it is cut short inside tensor '{}'", name);
    end += bytes;
  }
  Require(end == file_size, "its last {} bytes belong to no tensor", file_size - end);
}

std::map<std::string, Entry> ReadEntries(const CheckedFile& file) {
  const std::string text = ReadHeader(file);
  RequireShallow(text, kMaxNesting);
  const Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  Require(header.is_object(), "its header is not a JSON object");
  const int64_t data_start = kLengthBytes + std::ssize(text);
  std::map<std::string, Entry> entries;
  for (const auto& [name, tensor] : header.items()) {
    if (name == kMetadata) continue;
    try {
      entries[name] = ParseEntry(tensor, data_start);
    } catch (const Error& error) {
      Fail("tensor '{}': {}", name, error.what());
    }
  }
  RequireExactCover(entries, data_start, file.size());
  return entries;
}

// Reads `part` of a tensor, which is 1 long on the axes before `axis` and starts at byte `start`, a slab at a time.
void ReadSlabs(const CheckedFile& file, DType dtype, int64_t start, const Shape& offset, const Shape& part, size_t axis,
               const Piece& into) {
  const Shape& wanted = into.array.shape();
  bool whole_rows = true;
  for (size_t i = axis + 1; i < part.size(); ++i) {
    whole_rows = whole_rows && into.offset[i] <= offset[i] && offset[i] + part[i] <= into.offset[i] + wanted[i];
  }
  const int64_t row_bytes = Count(std::span(part).subspan(axis + 1)) * SizeOf(dtype);
  const bool by_rows = row_bytes <= (whole_rows ? kSlabBytes : kPageBytes);
  const int64_t end = std::min(offset[axis] + part[axis], into.offset[axis] + wanted[axis]);
  Shape at = offset;
  Shape slab = part;
  for (at[axis] = std::max(offset[axis], into.offset[axis]); at[axis] < end; at[axis] += slab[axis]) {
    slab[axis] = by_rows ? std::min(kSlabBytes / row_bytes, end - at[axis]) : 1;
    const int64_t slab_start = start + (at[axis] - offset[axis]) * row_bytes;
    if (by_rows) {
      const Array buffer(dtype, slab);
      file.Read(slab_start, BytesOf(buffer));
      CopyOverlap({buffer, at}, into);
    } else {
      ReadSlabs(file, dtype, slab_start, at, slab, axis + 1, into);
    }
  }
}

}  // namespace

Checksums WriteSafetensors(const Path& path, std::vector<TensorSpec> tensors, const MakeTensor& make) {
  // Wide elements go first, so that a reader which maps the file finds every tensor aligned.
  std::ranges::stable_sort(tensors, std::greater(), [](const TensorSpec& tensor) { return SizeOf(tensor.dtype); });

  Json header = {{kMetadata, {{"format", "pt"}}}};  // transformers 4 refuses a file without it.
  int64_t offset = 0;
  for (const TensorSpec& tensor : tensors) {
    Require(!header.contains(tensor.name), "cannot write {}: the name '{}' is taken", path.string(), tensor.name);
    const int64_t end = offset + tensor.bytes();
    header[tensor.name] = {{"dtype", CodeOf(tensor.dtype)}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  text.append(-text.size() % kLengthBytes, ' ');

  File file(path, File::Mode::kCreate);
  Checksums sums;
  const auto write = [&](std::span<const std::byte> bytes) {
    // A slab is still in the cache when it is written.
    for (size_t at = 0; at < bytes.size(); at += kSlabBytes) {
      const auto slab = bytes.subspan(at, std::min<size_t>(kSlabBytes, bytes.size() - at));
      sums.Extend(slab);
      file.Write(slab);
    }
  };
  const uint64_t length = text.size();
  write(std::as_bytes(std::span(&length, 1)));
  write(std::as_bytes(std::span(text)));
  for (const auto& [name, dtype, shape] : tensors) {
    const Array array = make(name);
    Require(array.data() != nullptr, "cannot write {}: tensor '{}' has no value", path.string(), name);
    Require(array.dtype() == dtype && array.shape() == shape, "cannot write {}: tensor '{}' is {}, expected as {}",
            path.string(), name, Describe(array.dtype(), array.shape()), Describe(dtype, shape));
    write(BytesOf(array));
  }
  file.Sync();
  return sums;
}

Checksums WriteSafetensors(const Path& path, const NamedArrays& arrays) {
  std::vector<TensorSpec> tensors;
  for (const auto& [name, array] : arrays) tensors.push_back({name, array.dtype(), array.shape()});
  return WriteSafetensors(path, std::move(tensors), [&](const std::string& name) { return arrays.at(name); });
}

std::string Entry::Describe() const {
  return dtype ? weft::Describe(*dtype, shape) : fmt::format("{:.16}[{}]", code, fmt::join(shape, ", "));
}

SafetensorsReader::SafetensorsReader(const Path& path, const std::optional<Checksums>& expected)
    : file_(path, expected) {
  if (!expected && !IsUrl(path)) mapped_.emplace(path);
  try {
    entries_ = ReadEntries(file_);
  } catch (const Damaged&) {
    throw;
  } catch (const Error& error) {
    Fail("cannot read {} as safetensors: {}", path.string(), error.what());
  }
}

const Entry& SafetensorsReader::Readable(const std::string& name) const {
  const auto found = entries_.find(name);
  Require(found != entries_.end(), "{} has no tensor '{}'", file_.path().string(), name);
  Require(found->second.dtype.has_value(), "{} has tensor '{}' as {}, and Weft reads only {}", file_.path().string(),
          name, found->second.Describe(), fmt::join(std::views::values(kCodes), ", "));
  return found->second;
}

Array SafetensorsReader::Read(const std::string& name) const {
  const Entry& entry = Readable(name);
  Array array(*entry.dtype, entry.shape);
  ReadInto(name, array);
  return array;
}

std::shared_ptr<const std::byte> SafetensorsReader::Map(const std::string& name) const {
  const Entry& entry = entries_.contains(name) ? entries_.at(name) : Readable(name);
  if (mapped_) return mapped_->Map(entry.offset, entry.bytes);
  const auto copy = std::make_shared<std::vector<std::byte>>(entry.bytes);
  file_.Read(entry.offset, *copy);
  return {copy, copy->data()};
}

void SafetensorsReader::ReadInto(const std::string& name, const Array& into) const {
  const std::string expected = Describe(into.dtype(), into.shape());
  Require(entries_.contains(name), "{} has no tensor '{}', expected as {}", file_.path().string(), name, expected);
  const Entry& entry = Readable(name);
  Require(entry.shape == into.shape() && IsFloat(*entry.dtype) == IsFloat(into.dtype()),
          "{} has tensor '{}' as {}, expected as {}", file_.path().string(), name, entry.Describe(), expected);
  const Shape origin(entry.shape.size());
  ReadOverlap(name, origin, {into, origin});
}

void SafetensorsReader::ReadOverlap(const std::string& name, const Shape& offset, const Piece& into) const {
  const Entry& entry = Readable(name);
  if (entry.dtype == into.array.dtype() && entry.shape == into.array.shape() && offset == into.offset) {
    file_.Read(entry.offset, BytesOf(into.array));
  } else if (entry.shape.empty()) {
    CopyOverlap({Read(name)}, into);
  } else if (entry.bytes > 0) {
    ReadSlabs(file_, *entry.dtype, entry.offset, offset, entry.shape, 0, into);
  }
}

NamedArrays ReadSafetensors(const Path& path) {
  const SafetensorsReader reader(path);
  NamedArrays arrays;
  for (const auto& [name, entry] : reader.entries()) arrays[name] = reader.Read(name);
  return arrays;
}

}  // namespace weft

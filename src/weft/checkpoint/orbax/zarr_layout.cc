#include "weft/checkpoint/orbax/zarr_layout.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/base/shallow_json.h"

namespace weft::orbax {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostAxes = 32;
constexpr int64_t kMostElements = int64_t{1} << 44;
constexpr int64_t kMostChunksInShard = 1 << 22;

template <class T>
double ReadAs(const char* bytes) {
  T value{};
  std::memcpy(&value, bytes, sizeof(T));
  return static_cast<double>(value);
}

constexpr auto kTypes = std::to_array<ElementType>({
    {"float32", "<f4", 4, kF32, nullptr},
    {"bfloat16", "bfloat16", 2, kBF16, nullptr},
    {"float16", "<f2", 2, kF16, nullptr},
    {"int32", "<i4", 4, kI32, nullptr},
    {"float64", "<f8", 8, kF32, ReadAs<double>},
    {"int64", "<i8", 8, kI32, ReadAs<int64_t>},
    {"uint32", "<u4", 4, kI32, ReadAs<uint32_t>},
    {"int8", "|i1", 1, kI32, ReadAs<int8_t>},
    {"uint8", "|u1", 1, kI32, ReadAs<uint8_t>},
    {"bool", "|b1", 1, kI32, ReadAs<uint8_t>},
});

ElementType TypeOf(const Json& json, std::string_view ElementType::* spelling) {
  const auto* found = std::ranges::find(kTypes, json.is_string() ? json.get<std::string>() : "", spelling);
  Require(found != kTypes.end(), "its elements are of type {}, which Weft does not read", json.dump());
  return *found;
}

Shape ShapeOf(const Json& json) {
  Require(json.is_array() && json.size() <= kMostAxes, "a shape in it is not a list of at most {} sizes", kMostAxes);
  Shape shape;
  Shape nonzero;
  for (const Json& size : json) {
    Require(size.is_number_unsigned(), "a shape in it has the size {}", size.dump());
    shape.push_back(size);
    nonzero.push_back(shape.back() == 0 ? 1 : shape.back());
  }
  Require(Count(nonzero) <= kMostElements, "the shape {} is too large", json.dump());
  return shape;
}

std::optional<double> FillOf(const Json& json) {
  if (json.is_boolean()) return json.get<bool>() ? 1 : 0;
  if (json.is_number()) return json.get<double>();
  return json == "NaN" ? std::optional(std::numeric_limits<double>::quiet_NaN()) : std::nullopt;
}

Json SettingsOf(const Json& json) { return json.value("configuration", Json::object()); }

// The first turns the elements into bytes, and the others work on those.
std::vector<Codec> CodecsOf(const Json& list) {
  Require(list.at(0).at("name") == "bytes", "it has the codec {}, which Weft does not read", list[0].at("name").dump());
  Require(SettingsOf(list[0]).value("endian", "little") == "little", "its elements are big-endian");
  Require(list.size() <= 3, "it has more than three codecs");
  std::vector<Codec> codecs;
  for (size_t i = 1; i < list.size(); ++i) {
    const Json& name = list[i].at("name");
    Require(name == "zstd" || name == "crc32c", "it has the codec {}, which Weft does not read", name.dump());
    codecs.push_back(name == "zstd" ? Codec::kZstd : Codec::kChecksum);
  }
  return codecs;
}

ZarrLayout Version2(const Json& json) {
  ZarrLayout layout{.type = TypeOf(json.at("dtype"), &ElementType::code), .chunk = ShapeOf(json.at("chunks"))};
  Require(json.at("order") == "C" && json.value("filters", Json()).empty(), "it has filters or Fortran's order");
  if (const Json& compressor = json.at("compressor"); !compressor.is_null()) {
    Require(compressor.at("id") == "zstd", "it has the compressor {}, which Weft does not read",
            compressor.at("id").dump());
    layout.codecs = {Codec::kZstd};
  }
  layout.stored = layout.chunk;
  layout.separator = json.value("dimension_separator", ".");
  return layout;
}

ZarrLayout Version3(const Json& json) {
  ZarrLayout layout{.type = TypeOf(json.at("data_type"), &ElementType::name)};
  Require(json.at("chunk_grid").at("name") == "regular" && json.value("storage_transformers", Json()).empty(),
          "it has an irregular grid or a storage transformer");
  layout.chunk = layout.stored = ShapeOf(SettingsOf(json.at("chunk_grid")).at("chunk_shape"));
  const Json& keys = json.at("chunk_key_encoding");
  layout.keys_start_with_c = keys.at("name") == "default";
  Require(layout.keys_start_with_c || keys.at("name") == "v2", "it has keys of the kind {}", keys.at("name").dump());
  layout.separator = SettingsOf(keys).value("separator", layout.keys_start_with_c ? "/" : ".");

  const Json& codecs = json.at("codecs");
  layout.sharded = codecs.size() == 1 && codecs.at(0).at("name") == "sharding_indexed";
  if (!layout.sharded) {
    layout.codecs = CodecsOf(codecs);
    return layout;
  }
  const Json shard = SettingsOf(codecs[0]);
  layout.chunk = ShapeOf(shard.at("chunk_shape"));
  layout.codecs = CodecsOf(shard.at("codecs"));
  layout.index_first = shard.value("index_location", "end") == "start";
  const std::vector<Codec> index = CodecsOf(shard.at("index_codecs"));
  layout.index_checked = index == std::vector{Codec::kChecksum};
  Require(index.empty() || layout.index_checked, "the index of its shards is compressed");
  return layout;
}

void CheckGrid(const ZarrLayout& layout) {
  Require(layout.separator == "." || layout.separator == "/", "its keys have the separator {:?}", layout.separator);
  bool fits = layout.chunk.size() == layout.shape.size() && layout.stored.size() == layout.shape.size();
  for (size_t axis = 0; fits && axis < layout.shape.size(); ++axis) {
    fits = layout.chunk[axis] > 0 && layout.stored[axis] > 0 && layout.stored[axis] % layout.chunk[axis] == 0;
  }
  Require(fits, "its chunks do not fit its shape");
  Require(Count(layout.stored) / Count(layout.chunk) <= kMostChunksInShard, "a shard of it has more than {} chunks",
          kMostChunksInShard);
}

}  // namespace

std::string ZarrLayout::KeyOf(const Shape& place) const {
  if (place.empty()) return keys_start_with_c ? "c" : "0";
  return fmt::format("{}{}", keys_start_with_c ? "c" + separator : "", fmt::join(place, separator));
}

ZarrLayout ParseZarrLayout(std::string_view json) {
  RequireShallow(json, kMostJsonNesting, "metadata");
  try {
    const Json metadata = Json::parse(json);
    const Json& version = metadata.at("zarr_format");
    Require(version == 2 || version == 3, "it is in version {} of zarr, and Weft reads 2 and 3", version.dump());
    ZarrLayout layout = version == 2 ? Version2(metadata) : Version3(metadata);
    layout.shape = ShapeOf(metadata.at("shape"));
    layout.fill = FillOf(metadata.value("fill_value", Json()));
    CheckGrid(layout);
    return layout;
  } catch (const Json::exception& error) {
    Fail("its metadata is damaged: {}", error.what());
  }
}

std::string PlainZarray(std::string_view type, const Shape& shape, const Shape& chunk) {
  return fmt::format(R"({{"zarr_format": 2, "dtype": {:?}, "shape": [{}], "chunks": [{}], "order": "C", )"
                     R"("compressor": null, "filters": null, "fill_value": null, "dimension_separator": "."}})",
                     TypeOf(std::string(type), &ElementType::name).code, fmt::join(shape, ", "),
                     fmt::join(chunk, ", "));
}

std::string PlainZarrJson(std::string_view type, const Shape& shape, const Shape& chunk, bool checked) {
  return fmt::format(R"({{"zarr_format": 3, "node_type": "array", "data_type": {:?}, "shape": [{}], "fill_value": 0, )"
                     R"("chunk_grid": {{"name": "regular", "configuration": {{"chunk_shape": [{}]}}}}, )"
                     R"("chunk_key_encoding": {{"name": "default", "configuration": {{"separator": "."}}}}, )"
                     R"("codecs": [{{"name": "bytes", "configuration": {{"endian": "little"}}}}{}]}})",
                     type, fmt::join(shape, ", "), fmt::join(chunk, ", "), checked ? R"(, {"name": "crc32c"})" : "");
}

}  // namespace weft::orbax

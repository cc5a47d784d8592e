#include "weft/checkpoint/piece_index.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/base/shallow_json.h"
#include "weft/hub/names.h"

namespace weft {
namespace {

using Json = nlohmann::json;

constexpr int kMostPieceIndexNesting = 5;  // The index, a tensor, its pieces, a piece, its shape.

Shape ParseShape(const Json& list) {
  const auto is_size = [](const Json& size) { return size.is_number_unsigned() && size <= uint64_t{1} << 60; };
  Require(list.is_array() && std::ranges::all_of(list, is_size), "{:.64} is not a list of sizes", list.dump());
  return list.get<Shape>();
}

bool IsInside(const Box& box, const Shape& whole) {
  if (box.offset.size() != whole.size() || box.shape.size() != whole.size()) return false;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (box.offset[axis] + box.shape[axis] > whole[axis]) return false;
  }
  return true;
}

}  // namespace

int64_t CountShared(const Box& a, const Box& b) {
  int64_t count = 1;
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    const int64_t end = std::min(a.offset[axis] + a.shape[axis], b.offset[axis] + b.shape[axis]);
    count *= std::max<int64_t>(end - std::max(a.offset[axis], b.offset[axis]), 0);
  }
  return count;
}

std::string ToJson(const PieceIndex& index) {
  Json json = Json::object();
  for (const auto& [name, tensor] : index) {
    Json pieces = Json::array();
    for (const auto& [file, key, box] : tensor.parts) {
      pieces.push_back({{"file", file}, {"key", key}, {"offset", box.offset}, {"shape", box.shape}});
    }
    json[name] = {{"dtype", std::string(Name(tensor.dtype))}, {"shape", tensor.shape}, {"pieces", std::move(pieces)}};
  }
  return json.dump() + "\n";
}

PieceIndex ParsePieceIndex(std::string_view json) try {
  RequireShallow(json, kMostPieceIndexNesting);
  const Json parsed = Json::parse(json);
  Require(parsed.is_object(), "it is not a JSON object");
  PieceIndex index;
  for (const auto& [name, entry] : parsed.items()) {
    StoredTensor& tensor =
        index[name] = {ParseDType(entry.at("dtype").get<std::string>()), ParseShape(entry.at("shape"))};
    Require(Count(tensor.shape) > 0, "tensor '{}' has no elements", name);
    for (const Json& piece : entry.at("pieces")) {
      const StoredTensor::Part part{piece.at("file").get<std::string>(),
                                    piece.at("key").get<std::string>(),
                                    {ParseShape(piece.at("offset")), ParseShape(piece.at("shape"))}};
      Require(StaysInside(part.file), "tensor '{}' is in {:?}, which points outside its folder", name, part.file);
      Require(IsInside(part.box, tensor.shape), "a piece of tensor '{}' lies outside it", name);
      tensor.parts.push_back(part);
    }
  }
  return index;
} catch (const Json::exception& error) {
  Fail("{}", error.what());
}

void RequireCovered(const std::string& name, const StoredTensor& tensor, const Box& box) {
  std::vector<const Box*> seen;
  int64_t covered = 0;
  for (const StoredTensor::Part& part : tensor.parts) {
    const int64_t shared = CountShared(part.box, box);
    if (shared == 0) continue;
    for (const Box* other : seen) Require(CountShared(*other, part.box) == 0, "pieces of tensor '{}' overlap", name);
    seen.push_back(&part.box);
    covered += shared;
  }
  Require(covered == Count(box.shape), "a piece of tensor '{}' is missing", name);
}

}  // namespace weft

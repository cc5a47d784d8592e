#include "weft/checkpoint/orbax/tree.h"

#include <fmt/ranges.h>

#include <chrono>
#include <nlohmann/json.hpp>
#include <ranges>

#include "weft/base/error.h"
#include "weft/base/shallow_json.h"
#include "weft/checkpoint/orbax/aggregate.h"
#include "weft/checkpoint/orbax/folder.h"
#include "weft/checkpoint/orbax/ocdbt.h"
#include "weft/checkpoint/orbax/ocdbt_writer.h"
#include "weft/hub/names.h"

namespace weft::orbax {
namespace {

using Json = nlohmann::json;

constexpr int64_t kMostTreeBytes = 256 << 20;
constexpr int64_t kMostAggregateBytes = 1 << 30;
constexpr int kDictionaryKey = 2;

struct Metadata {
  std::vector<TreePath> arrays;
  bool whole = false;
  bool ocdbt = false;
};

Metadata ParseMetadata(std::string_view text) {
  RequireShallow(text);
  try {
    const Json json = Json::parse(text);
    Metadata metadata{.whole = json.value("store_array_data_equal_to_fill_value", Json()) == true,
                      .ocdbt = json.value("use_ocdbt", Json()) == true};
    for (const Json& leaf : json.at("tree_metadata")) {
      const Json& type = leaf.at("value_metadata").at("value_type");
      if (type != "jax.Array" && type != "np.ndarray" && type != "scalar") continue;  // An empty branch, or a string.
      TreePath& path = metadata.arrays.emplace_back();
      for (const Json& key : leaf.at("key_metadata")) path.push_back(key.at("key"));
    }
    return metadata;
  } catch (const Json::exception& error) {
    Fail("{}", error.what());
  }
}

// Nothing if there is no such file.
template <class Parse>
auto ParseFile(const Path& path, int64_t limit, const Parse& parse) -> std::optional<decltype(parse(""))> {
  if (!Inspect(path).is_file()) return std::nullopt;
  const std::string bytes = ReadFile(path, limit);
  try {
    return parse(bytes);
  } catch (const Error& error) {
    Fail("{} is damaged: {}", path.string(), error.what());
  }
}

TreePath PathOf(const std::string& name) {
  TreePath path;
  for (const auto key : std::views::split(name, '/')) path.emplace_back(key.begin(), key.end());
  return path;
}

}  // namespace

Tree::Tree(Path folder) : folder_(std::move(folder)) {
  Aggregate aggregate = ParseFile(folder_ / kAggregateFile, kMostAggregateBytes, ParseAggregate).value_or(Aggregate());
  const Metadata metadata =
      ParseFile(folder_ / kTreeMetadata, kMostTreeBytes, ParseMetadata).value_or(Metadata{aggregate.arrays});
  whole_ = metadata.whole;
  for (const TreePath& path : metadata.arrays) {
    const std::string name = fmt::format("{}", fmt::join(path, "/"));
    stored_[name] = StoredName(path);
    Require(StaysInside(stored_[name]), "{} names an array {:?}, outside its folder", folder_.string(), name);
  }
  if (metadata.ocdbt || Inspect(folder_ / kOcdbtManifest).exists()) {
    store_.listed = ReadOcdbt(folder_);
  } else {
    store_.folder = folder_;
  }
  store_.listed.merge(aggregate.values);
}

std::vector<std::string> Tree::Names() const {
  const auto names = std::views::keys(stored_);
  return {names.begin(), names.end()};
}

template <class Use>
auto Tree::With(const std::string& name, const Use& use) const {
  Require(stored_.contains(name), "{} has no array '{}'", folder_.string(), name);
  try {
    return use(ZarrArray(store_, stored_.at(name), whole_));
  } catch (const Error& error) {
    Fail("array '{}' of {}: {}", name, folder_.string(), error.what());
  }
}

ZarrLayout Tree::LayoutOf(const std::string& name) const {
  return With(name, [](const ZarrArray& array) { return array.layout(); });
}

void Tree::ReadInto(const std::string& name, const std::vector<Piece>& pieces, bool swapped) const {
  With(name, [&](const ZarrArray& array) { array.ReadInto(pieces, swapped); });
}

void WriteCheckpoint(const Path& step, const std::vector<TensorSpec>& arrays, const MakeTensor& make,
                     std::string_view custom_metadata, Storage storage) {
  const Path items = step / kUsualItem;
  Json leaves = Json::object();
  std::optional<OcdbtWriter> database;
  if (storage.ocdbt) database.emplace(items);
  for (const TensorSpec& array : arrays) {
    const TreePath path = PathOf(array.name);
    const std::string name = StoredName(path);
    if (database) {
      const auto put = [&](const std::string& key, std::string_view bytes) { database->Put(name + "/" + key, bytes); };
      EncodeZarr(make(array.name), storage.zarr3, put);
    } else {
      WriteZarr(items / name, make(array.name), storage.zarr3);
    }
    Json& leaf = leaves[fmt::format("('{}'{})", fmt::join(path, "', '"), path.size() == 1 ? "," : "")];
    for (const std::string& key : path) leaf["key_metadata"].push_back({{"key", key}, {"key_type", kDictionaryKey}});
    leaf["value_metadata"] = {{"value_type", "jax.Array"}, {"skip_deserialize", false}, {"write_shape", array.shape}};
  }
  if (database) database->Finish();
  const Json tree{{"tree_metadata", leaves},
                  {"use_ocdbt", storage.ocdbt},
                  {"use_zarr3", storage.zarr3},
                  {"store_array_data_equal_to_fill_value", true}};
  const int64_t now = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  const Json about{{"item_handlers",
                    {{kUsualItem, "orbax.checkpoint._src.handlers.pytree_checkpoint_handler.PyTreeCheckpointHandler"}}},
                   {"init_timestamp_nsecs", now},
                   {"commit_timestamp_nsecs", now},
                   {"custom_metadata", Json::parse(custom_metadata)}};
  SyncFolder(items);
  WriteFile(step / kStepMetadata, about.dump());
  WriteFile(items / kTreeMetadata, tree.dump());
  for (const Path& folder : {items, step}) {
    WriteFile(folder / kCommitMark, "Written by weft export.\n");  // Orbax looks for it on Cloud Storage.
    SyncFolder(folder);
  }
}

}  // namespace weft::orbax

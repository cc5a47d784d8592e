#include "weft/checkpoint/orbax/folder.h"

#include <charconv>
#include <map>
#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/shallow_json.h"
#include "weft/checkpoint/orbax/aggregate.h"
#include "weft/checkpoint/orbax/ocdbt.h"

namespace weft::orbax {
namespace {

using Json = nlohmann::json;

constexpr int64_t kMostMetadataBytes = 16 << 20;

// TensorFlow too leaves a file named as the aggregate is, in text. Flax's starts with a map.
bool IsTree(const Path& folder) {
  if (Inspect(folder / kTreeMetadata).is_file()) return true;
  if (!Inspect(folder / kAggregateFile).is_file()) return false;
  std::byte first{};
  File(folder / kAggregateFile, File::Mode::kRead).ReadAt(0, {&first, 1});
  return first >= std::byte{0x80};
}

// MaxText has called its item `items` and `default`, and its post-training calls it `model_params`.
std::optional<Path> TreeAt(const Path& folder) {
  if (IsTree(folder)) return folder;
  for (const char* item : {kUsualItem, "model_params", "default", "state"}) {
    if (IsTree(folder / item)) return folder / item;
  }
  return std::nullopt;
}

// On a disk Orbax renames a step once it is whole. In a store it adds a mark, and notes the time.
bool IsFinished(const Path& tree) {
  if (tree.native().find(".orbax-checkpoint-tmp") != std::string::npos) return false;
  for (const Path& folder : {tree, tree.parent_path()}) {
    if (!Inspect(folder / kStepMetadata).is_file()) continue;
    if (Inspect(folder / kCommitMark).exists()) return true;
    const std::string text = ReadFile(folder / kStepMetadata, kMostMetadataBytes);
    RequireShallow(text, kMostJsonNesting, kStepMetadata);
    const Json about = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    Require(about.is_object(), "{} is damaged: it is not a JSON object", (folder / kStepMetadata).string());
    return about.value("commit_timestamp_nsecs", Json()).is_number();
  }
  return true;
}

std::optional<Path> NewestTree(const Path& checkpoints) {
  if (!Inspect(checkpoints).is_folder()) return std::nullopt;
  std::map<int64_t, Path, std::greater<>> steps;
  for (const FileInfo& entry : ListFolder(checkpoints)) {
    const std::string name = entry.path.filename();
    int64_t step = 0;
    const char* end = name.data() + name.size();
    if (entry.is_folder() && std::from_chars(name.data(), end, step).ptr == end) steps[step] = entry.path;
  }
  for (const auto& [step, folder] : steps) {
    if (Inspect(folder / "manifest.json").exists()) break;  // The run is Weft's.
    std::optional<Path> tree = TreeAt(folder);
    if (tree && IsFinished(*tree)) return tree;
    if (tree) Log("note: passing over {}, which MaxText has not finished writing", folder.string());
  }
  return std::nullopt;
}

}  // namespace

std::optional<Path> FindTree(const Path& user_path) {
  const Path path = user_path.has_filename() ? user_path : user_path.parent_path();
  if (std::optional<Path> tree = TreeAt(path)) {
    Require(IsFinished(*tree), "MaxText never finished writing {}. Name an earlier step", path.string());
    return tree;
  }
  Require(!Inspect(path / kStepMetadata).exists() && !Inspect(path / kOcdbtManifest).exists(),
          "{} is an Orbax checkpoint, but has no {}, nor {}/{}. Name the folder in it that holds the weights, or copy "
          "it again",
          path.string(), kTreeMetadata, kUsualItem, kTreeMetadata);
  std::optional<Path> tree = NewestTree(path / "checkpoints");
  return tree ? tree : NewestTree(path);
}

}  // namespace weft::orbax

#include "weft/checkpoint/weight_files.h"

#include <nlohmann/json.hpp>
#include <set>

#include "weft/base/error.h"
#include "weft/base/shallow_json.h"
#include "weft/hub/names.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr const char* kSingleFile = "model.safetensors";
constexpr const char* kIndexFile = "model.safetensors.index.json";
constexpr const char* kDraftSuffix = ".draft";
constexpr int64_t kMostIndexBytes = 64 << 20;

// As in transformers, the single file wins. Offline, the cache may know only of the index.
bool IsSharded(const Source& source) {
  try {
    if (source.Has(kSingleFile)) return false;
  } catch (const NotCached&) {
    const std::exception_ptr first = std::current_exception();
    try {
      return source.Has(kIndexFile);
    } catch (const NotCached&) {
      std::rethrow_exception(first);
    }
  }
  if (source.Has(kIndexFile)) return true;
  for (const char* pickle : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
    Require(!source.Has(pickle),
            "{} has its weights only as {}, a Python pickle, which Weft does not run. Load the model in transformers, "
            "and save_pretrained will write it as safetensors",
            source.name(), pickle);
  }
  Fail("{} has no weights: neither {} nor {}", source.name(), kSingleFile, kIndexFile);
}

std::vector<std::vector<TensorSpec>> Shard(const std::vector<TensorSpec>& tensors, int64_t shard_bytes) {
  std::vector<std::vector<TensorSpec>> shards(1);
  int64_t bytes = 0;
  for (const TensorSpec& tensor : tensors) {
    if (!shards.back().empty() && bytes + tensor.bytes() > shard_bytes) {
      shards.emplace_back();
      bytes = 0;
    }
    shards.back().push_back(tensor);
    bytes += tensor.bytes();
  }
  return shards;
}

// An old model.safetensors would be loaded in place of new shards. The index goes first, so that a kill leaves no mix.
void RemoveWeights(const Path& folder) {
  RemoveAll(folder / kIndexFile);
  RemoveAll(folder / kSingleFile);
  for (const FileInfo& file : ListFolder(folder)) {
    const std::string name = file.path.filename().string();
    const bool is_shard = name.starts_with("model-") && name.find("-of-") != name.npos;
    if (is_shard && name.ends_with(".safetensors")) RemoveAll(file.path);
  }
}

}  // namespace

WeightFiles::WeightFiles(const Source& source) : source_name_(source.name()) {
  if (IsSharded(source)) {
    OpenShards(source, source.Get(kIndexFile));
  } else {
    Open(source.Get(kSingleFile));
  }
}

const SafetensorsReader& WeightFiles::Open(const Path& shard) {
  const auto reader = std::make_shared<const SafetensorsReader>(shard);
  Require(!reader->entries().empty(), "{} has no tensors", shard.string());
  for (const auto& [name, entry] : reader->entries()) {
    Require(entries_.emplace(name, entry).second, "{} has tensor '{}' in two shards", source_name_, name);
    shards_[name] = reader;
  }
  return *reader;
}

void WeightFiles::OpenShards(const Source& source, const Path& index) {
  std::map<std::string, std::set<std::string>> tensors_by_file;
  try {
    for (const auto& [name, file] : ParseShardIndex(ReadFile(index, kMostIndexBytes))) {
      tensors_by_file[file].insert(name);
    }
  } catch (const Error& error) {
    Fail("cannot read {} as an index of shards: {}", index.string(), error.what());
  }
  for (const auto& [file, listed] : tensors_by_file) {
    const std::map<std::string, Entry>& held = Open(source.Get(file)).entries();
    for (const std::string& name : listed) {
      Require(held.contains(name), "{} puts tensor '{}' in {}, which lacks it", index.string(), name, file);
    }
    for (const auto& [name, entry] : held) {
      Require(listed.contains(name), "{} does not put tensor '{}' in {}, which has it", index.string(), name, file);
    }
  }
}

const SafetensorsReader& WeightFiles::ShardOf(const std::string& name) const {
  const auto found = shards_.find(name);
  Require(found != shards_.end(), "{} has no tensor '{}'", source_name_, name);
  return *found->second;
}

std::map<std::string, std::string> ParseShardIndex(std::string_view json) {
  RequireShallow(json);
  Json index = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  Require(index.is_object() && index["weight_map"].is_object(), "it is not a JSON object with a weight_map");
  std::map<std::string, std::string> files;
  for (const auto& [name, file] : index["weight_map"].items()) {
    Require(file.is_string(), "tensor '{}' has no file name", name);
    files[name] = file.get<std::string>();
    Require(StaysInside(files[name]), "tensor '{}' is in {:?}, which points outside its folder", name, files[name]);
  }
  return files;
}

void WriteWeightFiles(const Path& folder, const std::vector<TensorSpec>& tensors, const MakeTensor& make,
                      int64_t shard_bytes) {
  const std::vector<std::vector<TensorSpec>> shards = Shard(tensors, shard_bytes);
  std::vector<Path> files;
  Json weight_map = Json::object();
  int64_t bytes = 0;
  for (const std::vector<TensorSpec>& shard : shards) {
    const std::string file = shards.size() == 1
                                 ? kSingleFile
                                 : fmt::format("model-{:05}-of-{:05}.safetensors", files.size() + 1, shards.size());
    files.push_back(folder / file);
    for (const TensorSpec& tensor : shard) {
      Require(weight_map.emplace(tensor.name, file).second, "cannot write tensor '{}' twice", tensor.name);
      bytes += tensor.bytes();
    }
  }

  MakeFolder(folder);
  const auto draft_of = [](const Path& file) { return Path(file.string() + kDraftSuffix); };
  try {
    if (IsUrl(folder)) {  // It cannot rename, but an object appears only once it is whole.
      RemoveWeights(folder);
      for (size_t i = 0; i < shards.size(); ++i) WriteSafetensors(files[i], shards[i], make);
    } else {
      for (size_t i = 0; i < shards.size(); ++i) WriteSafetensors(draft_of(files[i]), shards[i], make);
      RemoveWeights(folder);
      for (const Path& file : files) fs::rename(draft_of(file), file);
    }
  } catch (const std::exception& error) {
    std::error_code ignored;
    for (const Path& file : files) fs::remove(draft_of(file), ignored);
    Fail("the weights were not written to {}: {}", folder.string(), error.what());
  }
  const Json index = {{"metadata", {{"total_size", bytes}}}, {"weight_map", weight_map}};
  if (shards.size() > 1) WriteFile(folder / kIndexFile, index.dump(2) + "\n");
  SyncFolder(folder);
}

}  // namespace weft

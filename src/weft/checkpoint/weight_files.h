#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/array.h"
#include "weft/base/files.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/hub/source.h"

namespace weft {

// The weights of a Hugging Face model: model.safetensors, or the shards that model.safetensors.index.json names.
// Only the headers stay in memory.
class WeightFiles {
 public:
  using Entry = SafetensorsReader::Entry;

  explicit WeightFiles(const Source& source);

  const std::map<std::string, Entry>& entries() const { return entries_; }

  // As SafetensorsReader's.
  Array Read(const std::string& name) const { return ShardOf(name).Read(name); }
  void ReadInto(const std::string& name, const Array& into) const { ShardOf(name).ReadInto(name, into); }
  void ReadOverlap(const std::string& name, const Shape& offset, const Piece& into) const {
    ShardOf(name).ReadOverlap(name, offset, into);
  }
  std::shared_ptr<const std::byte> Map(const std::string& name) const { return ShardOf(name).Map(name); }

 private:
  const SafetensorsReader& Open(const Path& shard);
  void OpenShards(const Source& source, const Path& index);
  const SafetensorsReader& ShardOf(const std::string& name) const;

  std::string source_name_;
  std::map<std::string, Entry> entries_;
  std::map<std::string, std::shared_ptr<const SafetensorsReader>> shards_;  // By tensor.
};

// The file of each tensor, from the text of a model.safetensors.index.json. Every file is inside the index's folder.
std::map<std::string, std::string> ParseShardIndex(std::string_view json);

// Writes weights that transformers loads, in files of at most `shard_bytes` unless one tensor is larger. Weights that
// the folder already has are replaced: on a disk, once all the new ones are written.
void WriteWeightFiles(const Path& folder, const std::vector<TensorSpec>& tensors, const MakeTensor& make,
                      int64_t shard_bytes = 5'000'000'000);

}  // namespace weft

#pragma once

#include <map>
#include <string>
#include <vector>

#include "weft/checkpoint/orbax/zarr.h"
#include "weft/checkpoint/safetensors.h"

namespace weft::orbax {

// The arrays of one item of an Orbax checkpoint. Their names are their keys, joined by slashes.
class Tree {
 public:
  explicit Tree(Path folder);
  Tree(const Tree&) = delete;
  Tree& operator=(const Tree&) = delete;

  const Path& folder() const { return folder_; }
  std::vector<std::string> Names() const;

  // These are as ZarrArray's, with errors that name the array. Threads may call them at once.
  ZarrLayout LayoutOf(const std::string& name) const;
  void ReadInto(const std::string& name, const std::vector<Piece>& pieces, bool swapped = false) const;

 private:
  template <class Use>
  auto With(const std::string& name, const Use& use) const;

  Path folder_;
  Store store_;
  std::map<std::string, std::string> stored_;  // The store's name for each array.
  bool whole_ = false;
};

struct Storage {
  bool ocdbt = false;
  bool zarr3 = true;
};

// Writes a step's folder with one item, `items`, and holds one array at a time. Until it returns, neither Orbax nor
// Weft takes the folder for a checkpoint. `custom_metadata` is a JSON object.
void WriteCheckpoint(const Path& step, const std::vector<TensorSpec>& arrays, const MakeTensor& make,
                     std::string_view custom_metadata, Storage storage);

}  // namespace weft::orbax

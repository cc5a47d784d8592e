#pragma once

#include <string>
#include <vector>

#include "weft/base/files.h"

namespace weft {

// What MaxText passes to `datasets.load_dataset`.
struct DatasetName {
  // hf_path: owner/name[@revision] on the hub, a folder, or a format: parquet, json, arrow, csv or text.
  std::string path;
  std::string config;              // hf_name. If empty, the data set's default.
  std::string data_dir;            // hf_data_dir.
  std::vector<std::string> files;  // hf_train_files or hf_eval_files: patterns. If any, they make the split "train".
  std::string split;               // train_split or hf_eval_split. If empty, "train".
  std::string token;               // hf_access_token. If empty, the environment's.
};

struct DatasetFiles {
  std::string format;       // "parquet", "json", "arrow", "csv" or "text", as `datasets` would read them.
  std::vector<Path> files;  // In the order that `datasets` reads them. Never empty. On a disk, or in a store.
};

// Finds a split's files. Those on the hub come from one commit, and are downloaded into the cache first.
DatasetFiles FindDataset(const DatasetName& name);

}  // namespace weft

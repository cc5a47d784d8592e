#pragma once

#include "weft/base/files.h"
#include "weft/view/history.h"

namespace weft::view {

// The keys of a run's config.yml, but for the secret ones.
std::map<std::string, Setting> ReadSettings(const Path& file);

struct KeyRow {
  enum class Kind : uint8_t {
    kSame,
    kDiffers,
    kPlace,    // It differs, but only names the run or where its files go.
    kPartial,  // Those runs that record it agree.
  };
  std::string key;
  Kind kind = Kind::kSame;
  std::vector<const Setting*> settings;  // Null for a run that does not record the key.
};

// Values are compared by meaning, as YAML or as Python prints them.
std::vector<KeyRow> CompareSettings(std::span<const History> runs);

}  // namespace weft::view

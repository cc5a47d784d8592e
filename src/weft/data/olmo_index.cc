#include "weft/data/olmo_index.h"

#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/base/shallow_json.h"
#include "weft/base/text.h"

namespace weft {

OlmoIndex OlmoIndex::Read(const Path& file, std::string_view from, std::string_view to) try {
  const std::string text = ReadText(file, 64 << 20);
  RequireShallow(text, 16, file.string());
  const auto json = nlohmann::json::parse(text);
  Require(json.at("format_version") == "1", "{} has format_version {}, and Weft reads \"1\"", file.string(),
          json.at("format_version").dump());
  const auto type = json.at("dtype").get<std::string>();
  Require(type == "uint16" || type == "uint32" || type == "int32",
          "{} has the dtype {:?}. Weft reads uint16 and uint32", file.string(), type);
  const auto count = [&](const nlohmann::json& parent, const char* name, uint64_t least, uint64_t most) {
    const nlohmann::json& value = parent.at(name);
    Require(value.is_number_unsigned() && value.get<uint64_t>() >= least && value.get<uint64_t>() <= most,
            "{} has the {} {}. Build the index again", file.string(), name, value.dump());
    return value.get<int64_t>();
  };
  OlmoIndex index{file, count(json, "sequence_length", 2, INT32_MAX), type == "uint16" ? 2 : 4};
  for (const nlohmann::json& entry : json.at("files")) {
    auto path = entry.at("path").get<std::string>();
    if (path.starts_with(from)) path.replace(0, from.size(), to);
    index.paths.emplace_back(path);
    index.tokens.push_back(count(entry, "n_tokens", 0, INT64_MAX));
  }
  Require(!index.paths.empty(), "{} lists no files. Build the index again", file.string());
  return index;
} catch (const nlohmann::json::exception& fault) {
  Fail("{} is no index of OLMo's shards: {}. Name the file that build_olmo_npy_index.py wrote", file.string(),
       fault.what());
}

Shards OlmoIndex::Open() const {
  for (const Path& path : paths) {
    Require(IsUrl(path) || Inspect(path).is_file(),
            "{} lists {:?}, which does not exist. olmo_path_remap_from and olmo_path_remap_to can say where it is now",
            file.string(), path.string());
  }
  Shards shards(paths, token_bytes);
  for (size_t i = 0; i < paths.size(); ++i) {
    const int64_t found = shards.files()[i].layout.tokens;
    Require(found == tokens[i], "{} has {} tokens, and {} says {}. Copy it again, or build the index again",
            paths[i].string(), found, file.string(), tokens[i]);
  }
  return shards;
}

}  // namespace weft

#include "weft/hub/card.h"

#include <yaml-cpp/yaml.h>

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr int64_t kMostBytes = 1 << 26;  // Of all names and patterns. YAML's aliases can repeat them without end.

class Parser {
 public:
  DatasetConfig Config(const YAML::Node& node) {
    Require(node.IsMap() && node["config_name"], "an entry of `configs` has no config_name");
    DatasetConfig config{.name = Text(node["config_name"])};
    if (node["data_dir"] && !node["data_dir"].IsNull()) config.data_dir = Text(node["data_dir"]);
    config.is_default = config.name == "default" || node["default"].as<bool>(false);
    for (const char* option :
         {"sep", "delimiter", "header", "names", "column_names", "skiprows", "nrows", "comment", "quotechar", "quoting",
          "escapechar", "field", "sample_by", "keep_linebreaks", "encoding", "filters"}) {
      if (node[option]) config.unknown_option = option;
    }
    const YAML::Node files = node["data_files"];
    if (!files || files.IsNull()) return config;
    if (!files.IsSequence() || files.size() == 0 || !files[0].IsMap()) {
      config.data_files["train"] = Texts(files);
      return config;
    }
    for (const YAML::Node& entry : files) {
      Require(entry.IsMap() && entry["split"] && entry["path"], "an entry of `data_files` lacks its split or its path");
      const std::string split = Text(entry["split"]);
      Require(config.data_files.emplace(split, Texts(entry["path"])).second, "`data_files` has split {} twice", split);
    }
    return config;
  }

 private:
  std::string Text(const YAML::Node& node) {
    Require(node.IsScalar(), "line {} of its YAML should have a name or a pattern", node.Mark().line + 1);
    bytes_ += std::ssize(node.Scalar()) + static_cast<int64_t>(sizeof(std::string));
    Require(bytes_ <= kMostBytes, "its `configs` are too large");
    return node.Scalar();
  }

  std::vector<std::string> Texts(const YAML::Node& node) {
    if (!node.IsSequence()) return {Text(node)};
    std::vector<std::string> texts;
    for (const YAML::Node& item : node) texts.push_back(Text(item));
    return texts;
  }

  int64_t bytes_ = 0;
};

}  // namespace

std::string_view FrontMatter(std::string_view readme) {
  const size_t start = readme.find_first_not_of(" \t\n");
  if (start == readme.npos || readme.substr(start, 3) != "---") return "";
  const size_t end = readme.find("\n---", start);
  return end == readme.npos ? "" : readme.substr(0, end + 1);
}

std::vector<DatasetConfig> ParseConfigs(std::string_view yaml) {
  try {
    const YAML::Node card = YAML::Load(std::string(yaml));
    std::vector<DatasetConfig> configs;
    if (!card.IsMap() || !card["configs"] || card["configs"].IsNull()) return configs;
    Require(card["configs"].IsSequence(), "its `configs` are not a list");
    Parser parser;
    for (const YAML::Node& node : card["configs"]) configs.push_back(parser.Config(node));
    return configs;
  } catch (const YAML::Exception& error) {
    Fail("line {} is not valid YAML: {}", error.mark.line + 1, error.msg);
  }
}

}  // namespace weft

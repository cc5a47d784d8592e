#include "weft/hub/splits.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>

#include "weft/base/error.h"
#include "weft/base/log.h"

namespace weft {
namespace {

using Names = std::vector<std::string>;

struct Extension {
  std::string_view letters;
  std::string_view format;  // Empty for what `datasets` reads and Weft does not.
};

// A tie goes to the earlier.
constexpr auto kExtensions = std::to_array<Extension>({
    {"parquet", "parquet"},
    {"arrow", "arrow"},
    {"jsonl", "json"},
    {"json", "json"},
    {"csv", "csv"},
    {"zip", ""},
    {"xml", ""},
    {"wav", ""},
    {"txt", "text"},
    {"tsv", "csv"},
    {"tar", ""},
    {"png", ""},
    {"pdf", ""},
    {"ndjson", "json"},
    {"mp4", ""},
    {"mp3", ""},
    {"lance", ""},
    {"jpg", ""},
    {"jpeg", ""},
    {"h5", ""},
    {"flac", ""},
});

bool Has(const std::string& name, const Extension& extension) {
  std::string file = Path(name).filename().string() + ".";
  std::ranges::transform(file, file.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return file.find(fmt::format(".{}.", extension.letters)) != file.npos;
}

// As in data/train-00000-of-00004.parquet.
SplitPatterns ShardedSplits(FileTree& tree, const std::string& folder) {
  const auto pattern = [&](std::string_view split) {
    return fmt::format("{0}data/{1}-{2}-of-{2}*.*", folder, split, "[0-9][0-9][0-9][0-9][0-9]");
  };
  SplitPatterns splits;
  for (const std::string& name : tree.Match(pattern("*"))) {
    const std::string file = Path(name).filename();
    const std::string split = file.substr(0, file.find('-'));
    splits[split] = {pattern(split)};
  }
  return splits;
}

// In each form, {0} is a word for the split and {1} what may stand beside it.
SplitPatterns NamedSplits(FileTree& tree, const std::string& folder, const Names& forms) {
  const SplitPatterns words{{"train", {"train", "training"}},
                            {"validation", {"validation", "valid", "dev", "val"}},
                            {"test", {"test", "testing", "eval", "evaluation"}}};
  SplitPatterns splits;
  for (const auto& [split, own] : words) {
    for (const std::string& word : own) {
      for (const std::string& form : forms) {
        const std::string pattern = folder + fmt::format(fmt::runtime(form), word, "[-._ 0-9]");
        if (!tree.Match(pattern).empty()) splits[split].push_back(pattern);
      }
    }
  }
  return splits;
}

}  // namespace

SplitPatterns GuessSplits(FileTree& tree, const std::string& folder) {
  SplitPatterns splits = ShardedSplits(tree, folder);
  for (const Names& forms : {Names{"**/{0}/**", "**/{0}{1}*/**", "**/*{1}{0}/**", "**/*{1}{0}{1}*/**"},
                             Names{"**/{0}{1}*", "**/*{1}{0}{1}*"}}) {
    if (splits.empty()) splits = NamedSplits(tree, folder, forms);
  }
  return splits.empty() ? SplitPatterns{{"train", {folder + "**"}}} : splits;
}

std::string KeepUsualFormat(Names& names) {
  const auto count = [&](const Extension& extension) {
    return std::ranges::count_if(names, [&](const std::string& name) { return Has(name, extension); });
  };
  const Extension& usual = *std::ranges::max_element(kExtensions, {}, count);
  Require(count(usual) > 0, "none of its files, such as {}, is Parquet, Arrow, JSON, CSV or text", names[0]);
  Require(!usual.format.empty(), "its files are .{}, and Weft reads Parquet, Arrow, JSON, CSV and text", usual.letters);
  const auto is_usual = [&](const std::string& name) {
    return std::ranges::any_of(kExtensions,
                               [&](const Extension& e) { return e.format == usual.format && Has(name, e); });
  };
  const auto others = std::ranges::stable_partition(names, is_usual);
  if (!others.empty()) {
    Log("note: leaving out what is not {}: {}{}", usual.format, others.front(),
        others.size() == 1 ? "" : fmt::format(" and {} more", others.size() - 1));
  }
  names.erase(others.begin(), others.end());
  return std::string(usual.format);
}

bool IsFormat(std::string_view name) {
  return !name.empty() && std::ranges::count(kExtensions, name, &Extension::format) > 0;
}

}  // namespace weft

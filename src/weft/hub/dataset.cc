#include "weft/hub/dataset.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <set>

#include "weft/base/error.h"
#include "weft/base/text.h"
#include "weft/hub/digest.h"
#include "weft/hub/splits.h"

namespace weft {
namespace {

using Names = std::vector<std::string>;

constexpr std::string_view kDatasetScheme = "hf://datasets/";
constexpr int64_t kMostCardBytes = 16 << 20;

HubSettings SettingsFor(const DatasetName& name) {
  HubSettings settings = HubSettings::FromEnvironment();
  if (!name.token.empty()) settings.SetToken(name.token);
  return settings;
}

std::string WithHome(const std::string& path) {
  const char* home = std::getenv("HOME");
  return home != nullptr && path.starts_with("~/") ? home + path.substr(1) : path;
}

std::string AsPrefix(const std::string& folder) {
  return folder.empty() || folder.ends_with('/') ? folder : folder + "/";
}

FileTree OnHub(const std::string& repository, const DatasetName& name) {
  return FileTree(std::make_unique<Repository>(ParseDatasetName(repository), SettingsFor(name)));
}

// A pattern that says itself where it starts.
struct Located {
  FileTree tree;
  std::string pattern;
};

Located Locate(const std::string& given, const DatasetName& name) {
  const std::string path = WithHome(given);
  const auto after = [&](size_t slash) { return slash == path.npos ? "" : path.substr(slash + 1); };
  if (path.starts_with(kDatasetScheme)) {
    const size_t start = kDatasetScheme.size();
    const size_t end = path.find('/', path.find('/', start) + 1);
    return {OnHub(path.substr(start, end - start), name), after(end)};
  }
  if (IsUrl(path)) {
    const size_t end = path.find('/', path.find("//") + 2);
    return {FileTree(path.substr(0, end)), after(end)};
  }
  Require<UsageError>(path.find("://") == path.npos, "a data file's URL starts with {}, gs://, s3:// or https://",
                      kDatasetScheme);
  return {FileTree(path.starts_with('/') ? "/" : "."), path};
}

bool IsOnWeb(std::string_view path) { return path.starts_with("https://") || path.starts_with("http://"); }

// It is known by its address alone, so it is fetched once.
Path FromWeb(const std::string& url, const DatasetName& name) {
  const HubSettings settings = SettingsFor(name);
  const HubName shelf{.repository = "weft/web", .is_dataset = true};
  const HubCache cache(settings.cache, shelf);
  const std::string key = Sha256OfText(url);
  const std::string file = Path(url.substr(0, url.find_first_of("?#"))).filename();
  Require<UsageError>(StaysInside(file), "an address at {} names no file", OriginOf(url));
  if (cache.About(key, file) != HubCache::Knowledge::kPresent) {
    Require(!settings.offline, "HF_HUB_OFFLINE is set, and the cache lacks {}", file);
    cache.Add(key, file, key, [&](const Path& partial) { HubClient(settings, shelf).Fetch(url, file, partial); });
  }
  return cache.PathOf(key, file);
}

// A file that several patterns match is read once.
Names MatchAll(FileTree& tree, const std::string& folder, const Names& patterns) {
  Names names;
  std::set<std::string> seen;
  for (const std::string& pattern : patterns) {
    const Names matched = tree.Match(folder + pattern);
    Require(!matched.empty() || pattern.find_first_of("*?[") != pattern.npos, "there is no file {}{}", folder, pattern);
    std::ranges::copy_if(matched, std::back_inserter(names),
                         [&](const auto& name) { return seen.insert(name).second; });
  }
  Require(!names.empty(), "no file matches {}{}", folder, fmt::join(patterns, " or "));
  return names;
}

const Names& PatternsOf(const SplitPatterns& splits, const DatasetName& name) {
  const std::string split = name.split.empty() ? "train" : name.split;
  Require<UsageError>(splits.contains(split), "it has no split {:?}, only {}. Set train_split or hf_eval_split", split,
                      fmt::join(std::views::keys(splits), ", "));
  return splits.at(split);
}

std::vector<DatasetConfig> ReadConfigs(FileTree& tree) {
  for (const std::string file : {".huggingface.yaml", "README.md"}) {
    if (tree.Match(file).empty()) continue;
    const std::string text = ReadText(tree.Get({file})[0], kMostCardBytes);
    try {
      std::vector<DatasetConfig> configs = ParseConfigs(file == "README.md" ? FrontMatter(text) : text);
      if (!configs.empty()) return configs;
    } catch (const Error& error) {
      Fail("cannot use its {}: {}", file, error.what());
    }
  }
  return {{.name = "default"}};
}

DatasetConfig ChooseConfig(const std::vector<DatasetConfig>& configs, const DatasetName& name) {
  const auto is_meant = [&](const DatasetConfig& config) {
    return name.config.empty() ? config.is_default || configs.size() == 1 : config.name == name.config;
  };
  if (std::ranges::count_if(configs, is_meant) == 1) return *std::ranges::find_if(configs, is_meant);
  if (name.config.empty() && (!name.files.empty() || !name.data_dir.empty())) return {};
  Fail<UsageError>("{}. Set hf_name to one of {}",
                   name.config.empty() ? "it has several configs" : fmt::format("it has no config {:?}", name.config),
                   fmt::join(std::views::transform(configs, &DatasetConfig::name), ", "));
}

DatasetFiles FindInDataset(const DatasetName& name) {
  const std::string path = WithHome(name.path);
  const bool on_hub = path.starts_with(kDatasetScheme);
  FileTree tree = !on_hub && Inspect(path).is_folder() ? FileTree(path)
                                                       : OnHub(path.substr(on_hub ? kDatasetScheme.size() : 0), name);
  const DatasetConfig config = ChooseConfig(ReadConfigs(tree), name);
  Require(config.unknown_option.empty(),
          "its card sets `{}`, which Weft cannot follow. To read the files without it, set hf_path to their format "
          "and hf_train_files to their place",
          config.unknown_option);

  Names names;
  if (!name.files.empty()) {
    names = MatchAll(tree, AsPrefix(name.data_dir), name.files);
  } else if (name.data_dir.empty() && !config.data_files.empty()) {
    names = MatchAll(tree, AsPrefix(config.data_dir), PatternsOf(config.data_files, name));
  } else {
    const std::string script = Path(path.substr(0, path.find('@'))).filename().string() + ".py";
    Require(tree.Match(script).empty(), "{} defines it, and Weft runs no script. Name its files in hf_train_files",
            script);
    const std::string folder = AsPrefix(name.data_dir.empty() ? config.data_dir : name.data_dir);
    names = MatchAll(tree, "", PatternsOf(GuessSplits(tree, folder), name));
  }
  std::string format = KeepUsualFormat(names);
  return {std::move(format), tree.Get(names)};
}

// Where hf_path is a format, every file that is named is taken to have it.
std::vector<Path> FindNamedFiles(const DatasetName& name) {
  if (name.files.empty()) {
    Require<UsageError>(!name.data_dir.empty(), "it is a format, so name the files in hf_train_files or hf_data_dir");
    auto [tree, folder] = Locate(name.data_dir, name);
    return tree.Get(MatchAll(tree, "", PatternsOf(GuessSplits(tree, AsPrefix(folder)), name)));
  }
  std::vector<Path> paths;
  for (const std::string& file : name.files) {
    const bool relative = file.find("://") == file.npos && !WithHome(file).starts_with('/');
    const std::string whole = relative ? AsPrefix(name.data_dir) + file : file;
    if (IsOnWeb(whole)) {
      paths.push_back(FromWeb(whole, name));
      continue;
    }
    auto [tree, pattern] = Locate(whole, name);
    const Names names = tree.Match(pattern);
    Require(!names.empty(), "no file matches {}", whole);
    std::ranges::copy(tree.Get(names), std::back_inserter(paths));
  }
  return paths;
}

}  // namespace

DatasetFiles FindDataset(const DatasetName& name) {
  try {
    return IsFormat(name.path) ? DatasetFiles{name.path, FindNamedFiles(name)} : FindInDataset(name);
  } catch (const UsageError& error) {
    Fail<UsageError>("cannot use hf_path={}: {}", name.path, error.what());
  } catch (const Error& error) {
    Fail("cannot use hf_path={}: {}", name.path, error.what());
  }
}

}  // namespace weft

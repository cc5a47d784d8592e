#include "weft/hub/file_tree.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "weft/base/error.h"

namespace weft {
namespace {

using Parts = std::vector<std::string>;

constexpr size_t kDeepest = 64;
constexpr std::array kNotData{"README.md",          "config.json",    "dataset_info.json",
                              "dataset_infos.json", "dummy_data.zip", "dataset_dict.json"};

Parts PartsOf(const std::string& path) {
  Parts parts;
  for (const auto part : std::views::split(path, '/')) {
    std::string text(part.begin(), part.end());
    if (!text.empty() && text != ".") parts.push_back(std::move(text));
  }
  return parts;
}

bool Matches(const Parts& pattern, const Parts& name) {
  std::vector<bool> reached(name.size() + 1);  // Whether the pattern so far matches that many parts of the name.
  reached[0] = true;
  for (const std::string& part : pattern) {
    if (part == "**") {
      std::fill(std::find(reached.begin(), reached.end(), true), reached.end(), true);
      continue;
    }
    for (size_t i = name.size(); i > 0; --i) {
      reached[i] = reached[i - 1] && (part == name[i - 1] || fnmatch(part.c_str(), name[i - 1].c_str(), 0) == 0);
    }
    reached[0] = false;
  }
  return reached.back();
}

std::pair<int64_t, int64_t> CountHiddenAndSpecial(const Parts& parts) {
  return {
      std::ranges::count_if(parts, [](const std::string& part) { return part.starts_with('.'); }),
      std::count_if(parts.begin(), parts.end() - 1, [](const std::string& part) { return part.starts_with("__"); })};
}

// A link to a folder is not followed, so no file is found twice.
void Walk(const Path& root, const Path& prefix, size_t depth, std::vector<std::string>& names) {
  for (const FileInfo& entry : ListFolder(prefix.empty() ? root : root / prefix)) {
    const Path name = prefix / entry.path.filename();
    if (entry.is_file()) names.push_back(name);
    if (entry.is_folder() && depth > 1 && (IsUrl(root) || !is_symlink(entry.path))) Walk(root, name, depth - 1, names);
  }
}

}  // namespace

FileTree::FileTree(std::unique_ptr<Repository> repository) : repository_(std::move(repository)) {
  for (const auto& [name, file] : repository_->List()) listed_.push_back(name);
}

const std::vector<std::string>& FileTree::Under(const Path& prefix, size_t depth) {
  if (repository_) return listed_;
  const auto [found, is_new] = walked_.try_emplace({prefix, depth});
  if (is_new && Inspect(prefix.empty() ? folder_ : folder_ / prefix).is_folder()) {
    Walk(folder_, prefix, depth, found->second);
    std::ranges::sort(found->second);
  }
  return found->second;
}

std::vector<std::string> FileTree::Match(const std::string& pattern) {
  Parts parts = PartsOf(pattern);
  Require<UsageError>(!parts.empty() && parts.size() <= kDeepest, "{:?} is not a pattern of files", pattern);
  for (const std::string& part : parts) {
    Require<UsageError>(part == "**" || part.find("**") == part.npos,
                        "in {:?}, ** must stand alone between slashes, as in data/**/*.parquet", pattern);
  }
  if (parts.back() == "**") parts.emplace_back("*");

  Path prefix;
  size_t fixed = 0;
  while (fixed + 1 < parts.size() && parts[fixed].find_first_of("*?[") == std::string::npos) prefix /= parts[fixed++];
  std::vector<std::string> names;
  for (const std::string& name : Under(prefix, std::ranges::count(parts, "**") > 0 ? kDeepest : parts.size() - fixed)) {
    const Parts own = PartsOf(name);
    if (own.back() != parts.back() && std::ranges::count(kNotData, own.back()) > 0) continue;
    if (Matches(parts, own) && CountHiddenAndSpecial(parts) == CountHiddenAndSpecial(own)) names.push_back(name);
  }
  return names;
}

std::vector<Path> FileTree::Get(const std::vector<std::string>& names) {
  if (repository_) return repository_->GetAll(names);
  std::vector<Path> paths;
  for (const std::string& name : names) paths.push_back(folder_ == "." ? Path(name) : folder_ / name);
  return paths;
}

}  // namespace weft

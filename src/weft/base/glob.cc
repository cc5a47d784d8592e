#include "weft/base/glob.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>

namespace weft {
namespace {

bool IsLink(const Path& path) {
  std::error_code ignored;
  return !IsUrl(path) && is_symlink(path, ignored);
}

// Adds what lies below `base` and matches the names from `name` to `end`.
void AddMatches(Path base, Path::iterator name, Path::iterator end, std::vector<FileInfo>& matches) {
  // In a store each look is a request, so there is none at the folders on the way.
  for (; name != end && (!HasWildcard(name->native()) || Inspect(base / *name).exists()); ++name) base /= *name;
  const Path folder = base.empty() ? "." : base;
  const FileInfo here = Inspect(folder);
  // With `**` last, the folder stands for all that is in it.
  if (name == end || (here.is_folder() && *name == "**" && std::next(name) == end)) {
    if (here.exists() || IsLink(folder)) matches.push_back(here);
    return;
  }
  if (!here.is_folder()) return;
  const auto rest = std::next(name);
  if (*name == "**") AddMatches(base, rest, end, matches);
  for (FileInfo& entry : ListFolder(folder)) {
    entry.path = base / entry.path.filename();
    if (fnmatch(name->c_str(), entry.path.filename().c_str(), FNM_PERIOD) != 0) continue;
    if (rest == end) {
      matches.push_back(entry);
    } else if (entry.is_folder()) {
      // `**` takes a link to a folder as its last step, so that a loop of links cannot hold it.
      AddMatches(entry.path, *name == "**" && !IsLink(entry.path) ? name : rest, end, matches);
    }
  }
}

}  // namespace

std::vector<FileInfo> Matches(std::string_view pattern) {
  const char* home = std::getenv("HOME");
  Path base;
  if (home != nullptr && pattern.starts_with("~/")) base = Path(home) / "";
  if (IsUrl(pattern)) base = pattern.substr(0, pattern.find("://") + 3);  // Its slashes would not survive as names.
  const Path names = pattern.substr(IsUrl(pattern) ? base.native().size() : base.empty() ? 0 : 2);
  std::vector<FileInfo> matches;
  if (!pattern.empty()) AddMatches(base, names.begin(), names.end(), matches);
  std::ranges::sort(matches, {}, &FileInfo::path);
  return matches;
}

std::vector<Path> Glob(std::string_view pattern) {
  std::vector<Path> paths;
  for (const FileInfo& match : Matches(pattern)) paths.push_back(match.path);
  return paths;
}

}  // namespace weft

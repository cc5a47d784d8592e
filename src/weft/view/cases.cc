#include "weft/view/cases.h"

#include <algorithm>
#include <functional>
#include <map>

#include "weft/base/error.h"
#include "weft/config/words.h"

namespace weft::view {
namespace {

constexpr size_t kMostRunsInCase = 64;
constexpr size_t kMostRuns = 1000;

bool IsHistoryFile(const FileInfo& entry) {
  return entry.is_file() && Contains(".log|.txt|.out|.json|.jsonl", Lower(entry.path.extension().string()));
}

// What Weft leaves in a run's folder, or MaxText with gcs_metrics. Metrics come first, which spares reading the log's.
std::vector<FileInfo> FilesOfRun(const Path& folder) {
  std::vector<FileInfo> files;
  if (Inspect(folder / "metrics").is_folder()) files = ListFolder(folder / "metrics");
  std::erase_if(files,
                [](const FileInfo& file) { return !file.path.filename().string().starts_with("metrics_step_"); });
  for (const char* name : {"metrics.jsonl", "log.txt"}) {
    if (const FileInfo file = Inspect(folder / name); file.is_file()) files.push_back(file);
  }
  return files;
}

// Files that differ only in their extension are one run's, and so are those of a folder inside.
std::map<std::string, Source> RunsIn(const Path& folder) {
  std::map<std::string, Source> runs;
  for (const FileInfo& entry : ListFolder(folder)) {
    const std::string name = (entry.is_folder() ? entry.path.filename() : entry.path.stem()).string();
    if (name.starts_with('.')) continue;
    std::vector<FileInfo> files = entry.is_folder() ? FilesOfRun(entry.path) : std::vector<FileInfo>();
    if (files.empty()) {
      files = entry.is_folder() ? ListFolder(entry.path) : std::vector{entry};
      std::erase_if(files, std::not_fn(IsHistoryFile));
    }
    if (files.empty()) continue;
    Source& run = runs.try_emplace(name, Source{name, entry.path, {}, entry.is_folder()}).first->second;
    run.files.insert(run.files.end(), files.begin(), files.end());
  }
  Require(!runs.empty(),
          "{} holds no run. A run is a folder with metrics.jsonl or log.txt, or a .log, .txt, .out, "
          ".json or .jsonl file",
          folder.string());
  return runs;
}

// The last `depth` parts of a path. At depth 0, a file's name is also without its extension.
std::string EndOf(const Source& source, size_t depth) {
  const Path whole = (IsUrl(source.path) ? source.path : absolute(source.path)).lexically_normal();
  std::vector<Path> parts;
  std::ranges::copy_if(whole.relative_path(), std::back_inserter(parts),
                       [](const Path& part) { return !part.empty(); });
  Path end;
  for (size_t i = parts.size() - std::min(parts.size(), std::max<size_t>(depth, 1)); i < parts.size(); ++i)
    end /= parts[i];
  return (depth == 0 && !source.is_folder ? end.stem() : end).string();
}

// Gives each the shortest end of its path that no other has.
void NameApart(std::span<Source> sources) {
  constexpr size_t kDeepest = 8;
  for (Source& source : sources) {
    size_t depth = 0;
    const auto alike = [&](const Source& other) {
      return EndOf(other, depth) == EndOf(source, depth) && EndOf(other, kDeepest) != EndOf(source, kDeepest);
    };
    while (std::ranges::any_of(sources, alike)) ++depth;
    source.name = EndOf(source, depth);
  }
}

// `sides` are folders of runs.
std::vector<Case> PairByName(std::vector<Source> sides) {
  NameApart(sides);
  std::map<std::string, std::vector<Source>> by_name;
  bool paired = false;
  for (size_t i = 0; i < sides.size(); ++i) {
    for (auto& [name, run] : RunsIn(sides[i].path)) {
      const auto [place, is_new] = by_name.try_emplace(name, sides);
      paired = paired || !is_new;
      run.name = sides[i].name;
      place->second[i] = std::move(run);
    }
  }
  Require(paired, "{} and {} have no run of the same name. To compare runs of other names, give the runs themselves",
          sides[0].path.string(), sides[1].path.string());
  Require(by_name.size() * sides.size() <= kMostRuns, "a report has at most {} runs, and these folders have {}",
          kMostRuns, by_name.size() * sides.size());
  std::vector<Case> cases;
  for (auto& [name, runs] : by_name) cases.push_back({name, std::move(runs)});
  return cases;
}

}  // namespace

std::vector<Case> FindCases(std::span<const Path> paths) {
  const auto require_few = [](size_t count) {
    Require(count <= kMostRunsInCase, "a report lays at most {} runs side by side, and these are {}. Name fewer",
            kMostRunsInCase, count);
  };
  require_few(paths.size());
  std::vector<Source> given;
  for (const Path& path : paths) {
    const FileInfo info = Inspect(path);
    Require(info.exists(), "{} does not exist. Name a run's folder, a log or a metrics file", path.string());
    Require(info.is_file() || info.is_folder(), "{} is a pipe or a device. Save it to a file first", path.string());
    given.push_back({"", path, info.is_file() ? std::vector{info} : FilesOfRun(path), info.is_folder(), true});
  }
  const auto holds_runs = [](const Source& source) { return source.files.empty(); };
  if (given.size() > 1 && std::ranges::all_of(given, holds_runs)) return PairByName(std::move(given));
  std::vector<Source> runs;
  for (const Source& source : given) {
    if (!holds_runs(source)) {
      runs.push_back(source);
      continue;
    }
    for (auto& [name, run] : RunsIn(source.path)) runs.push_back(std::move(run));
  }
  require_few(runs.size());
  NameApart(runs);
  return {{"", std::move(runs)}};
}

}  // namespace weft::view

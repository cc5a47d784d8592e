#include "weft/data/find_files.h"

#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "weft/base/error.h"
#include "weft/base/glob.h"
#include "weft/base/log.h"
#include "weft/data/formats/identify.h"

namespace weft {
namespace {

// The same for all names and links that lead to one file.
std::string KeyOf(const Path& path) {
  struct stat status{};
  if (IsUrl(path) || stat(path.c_str(), &status) != 0) return path.lexically_normal();
  return fmt::format("{} {}", status.st_dev, status.st_ino);
}

// Whether a folder or a part of the name, between hyphens or dots, is one of the words.
bool HasPart(const std::string& name, std::initializer_list<std::string_view> words) {
  std::string parts = "/" + name + "/";
  std::ranges::replace_if(parts, [](char letter) { return letter == '-' || letter == '.'; }, '/');
  return std::ranges::any_of(words, [&](auto word) { return parts.find(fmt::format("/{}/", word)) != parts.npos; });
}

class FileFinder {
 public:
  explicit FileFinder(const CorpusOptions& options) : options_(options) {
    if (!options.format.empty()) forced_ = FormatNamed(options.format);
    if (!options.output_folder.empty()) output_key_ = KeyOf(options.output_folder / "");
  }

  void AddPattern(const std::string& pattern) {
    const std::vector<FileInfo> matches = Matches(pattern);
    if (matches.empty()) {
      const bool relative = Path(pattern).is_relative() && !IsUrl(pattern);
      Fail("{} {}. Check the path{}", pattern, HasWildcard(pattern) ? "matches no files" : "does not exist",
           relative ? ", which is relative to " + std::filesystem::current_path().string() : "");
    }
    for (const FileInfo& match : matches) {
      if (match.is_folder()) {
        const size_t first = files.size();
        AddFolder(match.path);
        if (HasRecords(first)) TidyDataSet(match.path, first);
      } else if (!HasWildcard(pattern) || !PassesOverCompanion(match.path)) {
        AddNamed(match);
      }
    }
  }

  std::vector<DataFile> files;
  std::vector<std::string> passed_over;

 private:
  // What the user named must be readable.
  void AddNamed(const FileInfo& file) {
    const Identity identity = forced_ && file.is_file() ? Identity{forced_} : Identify(file, options_);
    Require(identity.format.has_value(), "{} is {}. {}", file.path.string(), identity.kind, identity.fix);
    if (IsNew(file.path)) files.push_back({file, *identity.format});
  }

  // What merely lies in a folder need not be.
  void AddFolder(const Path& folder) {
    if (!IsNew(folder / "")) return;
    for (const FileInfo& entry : ListFolder(folder)) {
      if (IsHidden(entry.path) || PassesOverCompanion(entry.path)) continue;
      if (entry.is_folder()) {
        if (KeyOf(entry.path / "") != output_key_) AddFolder(entry.path);
        continue;
      }
      Identity identity = Identify(entry, options_);
      if (identity.format == FileFormat::kPlainText && forced_ == FileFormat::kLines) identity.format = forced_;
      if (!identity.kind.empty()) {
        PassOver(entry.path, identity.kind);
      } else if (forced_ && identity.format != forced_) {
        PassOver(entry.path, "not " + options_.format);
      } else if (IsNew(entry.path)) {
        files.push_back({entry, *identity.format});
      }
    }
  }

  bool HasRecords(size_t first) const {
    return std::ranges::any_of(std::span(files).subspan(first),
                               [](const DataFile& file) { return file.format != FileFormat::kPlainText; });
  }

  // A published data set has a card, and often holds all of its splits in one folder.
  void TidyDataSet(const Path& folder, size_t first) {
    const auto card = std::ranges::find(files.begin() + first, files.end(), folder / "README.md", &DataFile::path);
    if (card != files.end()) {
      PassOver(card->path, kCompanion);
      files.erase(card);
    }
    const auto find = [&](std::initializer_list<std::string_view> splits) {
      return std::find_if(files.begin() + first, files.end(), [&](const DataFile& file) {
        return HasPart(file.path.native().substr(folder.native().size()), splits);
      });
    };
    const auto train = find({"train"}), held_out = find({"validation", "valid", "val", "test"});
    if (train != files.end() && held_out != files.end() && train != held_out) {
      Log("warning: {} seems to hold several splits, and all are read: {} as well as {}. A glob can name one",
          folder.string(), held_out->path.string(), train->path.string());
    }
  }

  bool PassesOverCompanion(const Path& path) {
    if (IsCompanion(path)) PassOver(path, kCompanion);
    return IsCompanion(path);
  }

  void PassOver(const Path& path, std::string_view kind) {
    passed_over.push_back(fmt::format("{} ({})", path.string(), kind));
  }

  bool IsNew(const Path& path) { return seen_.insert(KeyOf(path)).second; }

  static constexpr std::string_view kCompanion = "part of a data set's bookkeeping";

  const CorpusOptions& options_;
  std::optional<FileFormat> forced_;
  std::string output_key_;
  std::set<std::string> seen_;
};

}  // namespace

std::vector<DataFile> FindFiles(const CorpusOptions& options) {
  Require<UsageError>(!options.patterns.empty(), "there is no data. Name files, folders or globs in train_files");
  FileFinder finder(options);
  for (const std::string& pattern : options.patterns) finder.AddPattern(pattern);
  if (!finder.passed_over.empty()) Log("Passing over {}", Summarize(finder.passed_over));
  Require(!finder.files.empty(), "the corpus is empty: {} has no files of documents. Name data that has",
          Summarize(options.patterns));
  return std::move(finder.files);
}

std::string Summarize(const std::vector<std::string>& items) {
  constexpr size_t kMostShown = 10;
  if (items.size() <= kMostShown) return fmt::format("{}", fmt::join(items, ", "));
  return fmt::format("{} and {} more", fmt::join(std::span(items).first(kMostShown), ", "), items.size() - kMostShown);
}

}  // namespace weft

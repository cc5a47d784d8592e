#include "weft/data/corpus.h"

#include <fmt/ranges.h>
#include <sys/stat.h>

#include <set>
#include <utility>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/data/formats.h"
#include "weft/data/glob.h"

namespace weft {
namespace {

// Turns paths into a list of files that can be read, each once, whatever names and links lead to it.
class FileFinder {
 public:
  explicit FileFinder(const CorpusOptions& options) : options_(options) {}

  // What the user named must be readable. What merely lies in a folder need not be.
  void Add(const Path& path, bool named) {
    std::error_code ignored;
    if (is_directory(path, ignored)) {
      if ((!named && equivalent(path, options_.output_folder, ignored)) || !IsNew(path)) return;
      for (const Path& entry : ListFolder(path)) {
        if (!IsHidden(entry)) Add(entry, false);
      }
    } else if (const auto why = WhyUnreadable(path, options_)) {
      Require(!named, "{} is {}. {}", path.string(), why->kind, why->fix);
      passed_over.push_back(fmt::format("{} ({})", path.string(), why->kind));
    } else if (IsNew(path)) {
      files.push_back(path);
    }
  }

  std::vector<Path> files;
  std::vector<std::string> passed_over;

 private:
  bool IsNew(const Path& path) {
    struct stat status{};
    return stat(path.c_str(), &status) != 0 || seen_.emplace(status.st_dev, status.st_ino).second;
  }

  const CorpusOptions& options_;
  std::set<std::pair<dev_t, ino_t>> seen_;
};

// The first few, and how many more there are.
std::string Summarize(const std::vector<std::string>& items) {
  constexpr size_t kMostShown = 10;
  if (items.size() <= kMostShown) return fmt::format("{}", fmt::join(items, ", "));
  return fmt::format("{} and {} more", fmt::join(std::span(items).first(kMostShown), ", "), items.size() - kMostShown);
}

}  // namespace

Corpus::Corpus(CorpusOptions options) : options_(std::move(options)) {
  Require<UsageError>(!options_.patterns.empty(), "there is no data. Name files, folders or globs in train_files");
  FileFinder finder(options_);
  for (const std::string& pattern : options_.patterns) {
    const std::vector<Path> matches = Glob(pattern);
    if (matches.empty()) {
      Require(pattern.find("://") == std::string::npos, "{} is a URL, which is not supported. Copy it to a local disk",
              pattern);
      Fail("{} {}. Check the path{}", pattern,
           pattern.find_first_of("*?[") == std::string::npos ? "does not exist" : "matches no files",
           Path(pattern).is_relative() ? ", which is relative to " + std::filesystem::current_path().string() : "");
    }
    for (const Path& match : matches) finder.Add(match, true);
  }
  if (!finder.passed_over.empty()) {
    Log("Passing over what is neither plain text nor JSON Lines: {}", Summarize(finder.passed_over));
  }
  Require(!finder.files.empty(), "the corpus is empty: {} has no plain text or JSON Lines files. Name data that has",
          Summarize(options_.patterns));
  for (const Path& file : finder.files) {
    bytes_ +=
        files_.emplace_back(DataFile{Inspect(file), IsJsonLines(file) ? FileFormat::kJson : FileFormat::kPlainText})
            .size;
  }
}

std::string DataFile::Where(int64_t line) const { return fmt::format("{}:{}", path.string(), line); }

std::string_view RequireText(const Passage& passage) { return passage.text; }

void Corpus::Read(const DataFile& file, LeftOut& left_out, const Visit& visit) const {
  TextReader reader(file.path, options_.encoding);
  left_out.blank += ReadDocuments(file, reader, options_, visit);
}

void Corpus::Read(std::string_view activity, const std::function<void(const Passage&)>& visit) const {
  int64_t bytes_before = 0;
  int64_t shown = -1;
  int64_t blank = 0;
  for (const DataFile& file : files_) {
    TextReader reader(file.path, options_.encoding);
    blank += ReadDocuments(file, reader, options_, [&](const Passage& passage) {
      const int64_t percent = 100 * (bytes_before + reader.bytes_read()) / (bytes_ + 1);
      if (std::exchange(shown, percent) != percent) {
        ShowStatus(fmt::format("{}: {}% of {}", activity, percent, DescribeBytes(bytes_)));
      }
      visit(passage);
    });
    bytes_before += reader.bytes_read();
  }
  ShowStatus("");
  Require(shown >= 0, "the corpus is empty: there is no text in {}. Name data that has some",
          Summarize(options_.patterns));
  if (blank > 0) Log("{}: left out {} blank document{}", activity, blank, blank == 1 ? "" : "s");
}

}  // namespace weft

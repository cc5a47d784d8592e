#include "weft/hub/source.h"

#include "weft/hub/names.h"
#include "weft/hub/repository.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLfsPointerStart = "version https://git-lfs";

// A link that leads nowhere, or a folder that cannot be searched, is a fault and not an absence.
bool FolderHas(const Path& path) {
  if (IsUrl(path)) return Inspect(path).is_file();
  std::error_code failure;
  if (fs::symlink_status(path, failure).type() == fs::file_type::not_found) return false;
  if (fs::is_regular_file(path, failure)) return true;
  Fail("{}", failure ? failure.message() : "it is not a file");
}

void RefuseLfsPointer(const Path& path) {
  std::string start(kLfsPointerStart.size(), '\0');
  File(path, File::Mode::kRead).ReadAt(0, std::as_writable_bytes(std::span(start)));
  Require(start != kLfsPointerStart, "it is a Git LFS pointer, not the file itself. Run `git lfs pull` in that folder");
}

// Checks the file's name, and puts it and the source's at the head of any error.
template <class Action>
auto WithFile(const std::string& source, std::string_view file, const Action& action) {
  Require(StaysInside(file), "{:?} is not the name of a file inside {}", file, source);
  try {
    return action(std::string(file));
  } catch (const NotCached& error) {
    Fail<NotCached>("cannot get {} from {}: {}", file, source, error.what());
  } catch (const Error& error) {
    Fail("cannot get {} from {}: {}", file, source, error.what());
  }
}

}  // namespace

Source::Source(std::string_view name) : name_(name) {
  if (IsHub(name)) {
    repository_ = std::make_shared<Repository>(ParseHubName(name), HubSettings::FromEnvironment());
    return;
  }
  Require(Inspect(name_).is_folder(), "{} is not a folder. Name a model's folder, or hf://owner/name", name_);
}

bool Source::IsHub(std::string_view name) { return name.starts_with(kHubScheme); }

std::optional<Path> Source::Find(std::string_view file) const {
  return WithFile(name_, file, [&](const std::string& checked) -> std::optional<Path> {
    if (repository_) return repository_->Find(checked);
    Path path = Path(name_) / checked;
    if (!FolderHas(path)) return std::nullopt;
    RefuseLfsPointer(path);
    return path;
  });
}

Path Source::Get(std::string_view file) const {
  const std::optional<Path> path = Find(file);
  Require(path.has_value(), "{} has no {}", name_, file);
  return *path;
}

bool Source::Has(std::string_view file) const {
  return WithFile(name_, file, [&](const std::string& checked) {
    return repository_ ? repository_->Has(checked) : FolderHas(Path(name_) / checked);
  });
}

}  // namespace weft

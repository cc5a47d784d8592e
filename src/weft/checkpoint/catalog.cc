#include "weft/checkpoint/catalog.h"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/checkpoint/manifest.h"

namespace weft {
namespace {

constexpr const char* kDraft = ".draft";
constexpr const char* kRemoved = ".removed";
constexpr const char* kDamaged = ".damaged";
constexpr const char* kDraftText = "Unless this step has a manifest, it is being written or removed.\n";

std::optional<int64_t> ParseStep(const std::string& name) {
  int64_t step = -1;
  std::from_chars(name.data(), name.data() + name.size(), step);
  return step >= 0 && std::to_string(step) == name ? std::optional(step) : std::nullopt;
}

bool HasTensors(const Path& folder) {
  return Inspect(folder / "params.safetensors").exists() || Inspect(folder / "params.index.json").exists();
}

// False if the two are not on one disk.
bool Rename(const Path& from, const Path& to) {
  if (IsUrl(from) || IsUrl(to)) return false;
  std::error_code failure;
  std::filesystem::rename(from, to, failure);
  if (failure == std::errc::cross_device_link) return false;
  Require(!failure, "cannot rename {} to {}: {}", from.string(), to.string(), failure.message());
  SyncFolder(to.parent_path());
  return true;
}

void OrWarn(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    Log("warning: {}", error.what());
  }
}

}  // namespace

void RefuseOrbax(const Path& folder) {
  for (const char* mark : {"_CHECKPOINT_METADATA", "_METADATA", "items/_METADATA"}) {
    Require(!Inspect(folder / mark).exists(),
            "{} is MaxText's (Orbax). Weft does not resume from or write into those: start a new run from its weights "
            "with load_parameters_path={}",
            folder.string(), folder.string());
  }
}

Path Catalog::At(int64_t step, const char* suffix) const { return folder_ / fmt::format("{}{}", step, suffix); }

// A name that no leftover has, not even one that could not be removed.
Path Catalog::Unused(int64_t step, const char* suffix) const {
  while (Inspect(At(step, suffix)).exists()) step = step == INT64_MAX ? 0 : step + 1;
  return At(step, suffix);
}

std::map<int64_t, Path> Catalog::Published() const {
  std::map<int64_t, Path> published;
  if (!Inspect(folder_).is_folder()) return published;
  for (const FileInfo& entry : ListFolder(folder_)) {
    const std::optional<int64_t> step = ParseStep(entry.path.filename());
    if (!step) continue;
    if (!HasManifest(entry.path)) {
      RefuseOrbax(entry.path);
      if (Inspect(At(*step, kDraft)).is_file() || !HasTensors(entry.path)) continue;
    }
    published[*step] = entry.path;
  }
  return published;
}

bool Catalog::HasSetAside() const {
  const auto is_aside = [](const FileInfo& entry) { return entry.path.extension().native().starts_with(kDamaged); };
  return std::ranges::any_of(ListFolder(folder_), is_aside);
}

Path Catalog::OpenDraft(int64_t step) const {
  RemoveLeftovers();
  if (IsUrl(folder_)) {
    Vacate(step);
    WriteFile(At(step, kDraft), kDraftText);
    return At(step);
  }
  const bool is_new = !Inspect(folder_).exists();
  Path draft = Unused(step, kDraft);
  MakeFolder(draft);
  if (is_new) SyncFolder(folder_ / "..");
  return draft;
}

void Catalog::Publish(const Path& draft, int64_t step) const {
  if (IsUrl(folder_)) return OrWarn([&] { RemoveAll(At(step, kDraft)); });
  SyncFolder(draft);
  Vacate(step);
  Require(Rename(draft, At(step)), "cannot rename {}", draft.string());
}

void Catalog::Vacate(int64_t step) const {
  if (!Inspect(At(step)).exists()) return;
  if (HasManifest(At(step)) || ListFolder(At(step)).empty()) return Remove(step);
  Log("note: {} was in the way, and is now {}", At(step).string(), SetAside(step).string());
}

// A checkpoint loses its name before it loses any file, so that a kill leaves no part that passes for the whole.
void Catalog::Remove(int64_t step) const {
  if (IsUrl(folder_)) {
    WriteFile(At(step, kDraft), kDraftText);
    for (const Path& path : {At(step) / kManifestName, At(step), At(step, kDraft)}) RemoveAll(path);
    return;
  }
  const Path removed = Unused(step, kRemoved);
  Require(Rename(At(step), removed), "cannot rename {}", At(step).string());
  RemoveAll(removed);
}

Path Catalog::Move(int64_t step, const Path& wanted) const {
  Path to = wanted;
  for (int copy = 2; Inspect(to).exists(); ++copy) to = fmt::format("{}-{}", wanted.string(), copy);
  MakeFolder(to.parent_path());
  if (Rename(At(step), to)) return to;
  MakeFolder(to);
  std::vector<FileInfo> files = ListFolder(At(step));
  std::ranges::stable_partition(files, [](const FileInfo& file) { return file.path.filename() != kManifestName; });
  for (const FileInfo& file : files) CopyFile(file.path, to / file.path.filename());
  SyncFolder(to);
  SyncFolder(to.parent_path());
  Remove(step);
  return to;
}

Path Catalog::SetAside(int64_t step) const { return Move(step, At(step, kDamaged)); }

void Catalog::RetireBefore(int64_t step, const Retention& retention) const {
  if (retention.newest == 0) return;
  OrWarn([&] {
    const std::map<int64_t, Path> published = Published();
    int64_t kept = 1;
    for (const auto& [old, folder] : std::views::reverse(published)) {
      if (old >= step || ++kept <= retention.newest || (retention.period > 0 && old % retention.period == 0)) continue;
      OrWarn([&] {
        if (retention.move_to.empty()) return Remove(old);
        Move(old, retention.move_to / folder.filename());
      });
    }
  });
}

void Catalog::RemoveLeftovers() const {
  OrWarn([&] {
    for (const FileInfo& entry : ListFolder(folder_)) {
      const std::optional<int64_t> step = ParseStep(entry.path.stem());
      if (!step || (entry.path.extension() != kDraft && entry.path.extension() != kRemoved)) continue;
      OrWarn([&] {
        if (entry.is_file() && !HasManifest(At(*step))) RemoveAll(At(*step));
        RemoveAll(entry.path);
      });
    }
  });
}

}  // namespace weft

#include "weft/checkpoint/checkpoint.h"

#include <fcntl.h>

#include <charconv>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/checkpoint/piece_files.h"
#include "weft/cluster/agree.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr const char* kParams = "params";
constexpr const char* kOptimizer = "optimizer";
constexpr const char* kDraftSuffix = ".draft";
constexpr const char* kRemovedSuffix = ".removed";

bool Exists(const Path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// Empty if there is no such folder.
std::vector<Path> List(const Path& folder) {
  std::error_code failure;
  const fs::directory_iterator entries(folder, failure);
  Require(!failure || failure == std::errc::no_such_file_or_directory || failure == std::errc::not_a_directory,
          "cannot read the folder {}: {}", folder.string(), failure.message());
  return {begin(entries), end(entries)};
}

std::optional<int64_t> ParseStep(const std::string& name) {
  int64_t step = -1;
  std::from_chars(name.data(), name.data() + name.size(), step);
  return step >= 0 && std::to_string(step) == name ? std::optional(step) : std::nullopt;
}

void RefuseOrbax(const Path& folder) {
  for (const char* mark : {"_CHECKPOINT_METADATA", "_METADATA", "items/_METADATA"}) {
    Require(!Exists(folder / mark),
            "{} is an Orbax checkpoint, as MaxText writes. Weft neither reads nor overwrites those: name a folder "
            "that Weft wrote, or a new run_name",
            folder.string());
  }
}

std::map<int64_t, Path> Published(const Path& checkpoints) {
  std::map<int64_t, Path> published;
  for (const Path& folder : List(checkpoints)) {
    const std::optional<int64_t> step = ParseStep(folder.filename().string());
    if (!step) continue;
    RefuseOrbax(folder);
    if (HasManifest(folder)) published[*step] = folder;
  }
  return published;
}

void Sync(const Path& path) { File(path, File::Mode::kRead).Sync(); }

void SyncTree(const Path& folder) {
  for (const auto& entry : fs::recursive_directory_iterator(folder)) Sync(entry.path());
  Sync(folder);
}

// What a killed save or removal left behind, and what this save has set aside.
void RemoveLeftovers(const Path& checkpoints) {
  for (const Path& folder : List(checkpoints)) {
    const Path suffix = folder.extension();
    if ((suffix != kDraftSuffix && suffix != kRemovedSuffix) || !ParseStep(folder.stem().string())) continue;
    std::error_code failure;
    fs::remove_all(folder, failure);
    if (failure) Log("Warning: cannot remove {}: {}", folder.string(), failure.message());
  }
}

// A name that no leftover has, not even one that could not be removed.
Path Unused(const Path& checkpoints, int64_t step, const char* suffix) {
  auto number = static_cast<uint64_t>(step);
  while (Exists(checkpoints / fmt::format("{}{}", number, suffix))) ++number;
  return checkpoints / fmt::format("{}{}", number, suffix);
}

void Publish(const Path& draft, const Path& checkpoints, int64_t step) {
  const Path folder = checkpoints / std::to_string(step);
  if (Exists(folder)) {
#ifdef RENAME_EXCHANGE
    if (renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, folder.c_str(), RENAME_EXCHANGE) == 0) return;
#endif
    fs::rename(folder, Unused(checkpoints, step, kRemovedSuffix));
  }
  fs::rename(draft, folder);
}

// A checkpoint loses its name before it loses any file, so that a kill leaves no part that passes for the whole.
void SetAsideOlder(const Path& checkpoints, const std::map<int64_t, Path>& earlier, int64_t step, int64_t keep) {
  int64_t kept = 1;
  for (auto it = std::reverse_iterator(earlier.lower_bound(step)); it != earlier.rend(); ++it) {
    if (++kept <= keep) continue;
    std::error_code failure;
    fs::rename(it->second, Unused(checkpoints, it->first, kRemovedSuffix), failure);
    if (failure) Log("Warning: cannot remove {}: {}", it->second.string(), failure.message());
  }
  Sync(checkpoints);
}

}  // namespace

void SaveCheckpoint(const Path& checkpoints, const Manifest& manifest, const NamedPieces& params,
                    const NamedPieces& optimizer, const std::function<void(const Path& folder)>& write_extras,
                    int64_t keep) {
  Require(manifest.step >= 0, "cannot save a checkpoint before the first step is complete");
  const bool first = cluster::IsFirst();
  const std::map<int64_t, Path> earlier = first ? Published(checkpoints) : std::map<int64_t, Path>();
  try {
    Path draft;
    cluster::Together([&] {
      if (!first) return;
      RemoveLeftovers(checkpoints);
      MakeFolder(draft = Unused(checkpoints, manifest.step, kDraftSuffix));
    });
    draft = checkpoints / cluster::Broadcast(draft.filename().string());
    Manifest complete = manifest;
    complete.files = WritePieces(draft, kParams, params);
    complete.files.merge(WritePieces(draft, kOptimizer, optimizer));
    // Every process has flushed its files by now, so one rename commits them all.
    cluster::Together([&] {
      if (!first) return;
      if (write_extras) write_extras(draft);
      for (const FileInfo& file : ListFolder(draft)) {
        const std::string name = file.path.filename();
        if (!complete.files.contains(name)) complete.files[name] = Checksums::Of(ReadFile(file.path, file.size));
      }
      WriteManifest(draft, complete);
      SyncTree(draft);
      Publish(draft, checkpoints, manifest.step);
      Sync(checkpoints);
      if (earlier.empty()) Sync(checkpoints / "..");  // The folder itself may be new.
    });
  } catch (const std::exception& error) {
    if (first) RemoveLeftovers(checkpoints);
    Fail("the checkpoint of step {} was not saved: {}{}", manifest.step, error.what(),
         earlier.empty() ? "" : fmt::format(". {} is whole", earlier.rbegin()->second.string()));
  }
  if (!first) return;
  if (keep > 0) SetAsideOlder(checkpoints, earlier, manifest.step, keep);
  RemoveLeftovers(checkpoints);
}

std::optional<Path> LatestCheckpoint(const Path& checkpoints) {
  const std::map<int64_t, Path> published = Published(checkpoints);
  if (published.empty()) return std::nullopt;
  return published.rbegin()->second;
}

Path FindCheckpoint(const Path& user_path) {
  Path path = user_path.has_filename() ? user_path : user_path.parent_path();
  if (path.filename() == "items" && HasManifest(path.parent_path())) path = path.parent_path();
  Require(Exists(path), "there is no checkpoint at {}: the path does not exist", user_path.string());
  if (HasManifest(path)) return path;
  RefuseOrbax(path);
  for (const Path& checkpoints : {path / "checkpoints", path}) {
    if (const std::optional<Path> latest = LatestCheckpoint(checkpoints)) return *latest;
  }
  Fail(
      "there is no checkpoint in {}. Name the folder of a run that has saved one (see enable_checkpointing), or its "
      "checkpoints/<step>",
      user_path.string());
}

void VerifyExtras(const Path& checkpoint) {
  for (const auto& [name, sums] : ReadManifest(checkpoint).files) {
    if (name.ends_with(".safetensors")) continue;
    const CheckedFile file(checkpoint / name, sums);
    std::vector<std::byte> bytes(sums.bytes);
    file.Read(0, bytes);
  }
}

void LoadParams(const Path& checkpoint, const NamedPieces& into) {
  ReadPieces(checkpoint, kParams, ReadManifest(checkpoint).files, into);
}

void LoadOptimizer(const Path& checkpoint, const NamedPieces& into) {
  ReadPieces(checkpoint, kOptimizer, ReadManifest(checkpoint).files, into);
}

}  // namespace weft

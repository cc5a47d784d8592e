#include "weft/checkpoint/checkpoint.h"

#include <map>
#include <string>

#include "weft/base/error.h"
#include "weft/checkpoint/piece_files.h"
#include "weft/cluster/agree.h"

namespace weft {
namespace {

constexpr const char* kParams = "params";
constexpr const char* kOptimizer = "optimizer";

void AddExtras(const Path& draft, const SaveOptions& options, NamedChecksums& files) {
  if (!options.write_extras) return;
  options.write_extras(draft);
  for (const FileInfo& file : ListFolder(draft)) {
    const std::string name = file.path.filename();
    if (files.contains(name)) continue;
    files[name] = Checksums::Of(ReadFile(file.path, file.size));
    File(file.path, File::Mode::kRead).Sync();
  }
}

void Discard(const Catalog& catalog, const SaveOptions& options) try {
  options.confirm();
  catalog.RemoveLeftovers();
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the save's own fault is reported, and the next clears up.
}

}  // namespace

void SaveCheckpoint(const Path& checkpoints, Manifest manifest, const NamedPieces& params, const NamedPieces& optimizer,
                    const SaveOptions& options) {
  Require(manifest.step >= 0, "cannot save a checkpoint before the first step is complete");
  const Catalog catalog(checkpoints);
  const bool publishes = options.each_its_own || cluster::IsFirst();
  std::optional<Path> earlier;
  try {
    Path draft;
    cluster::Together([&] {
      if (!publishes) return;
      options.confirm();
      earlier = LatestCheckpoint(checkpoints);
      draft = catalog.OpenDraft(manifest.step);
    });
    if (options.each_its_own) {
      cluster::Together([&] {
        manifest.files = WriteOwnPieces(draft, kParams, params);
        manifest.files.merge(WriteOwnPieces(draft, kOptimizer, optimizer));
      });
    } else {
      draft = checkpoints / cluster::Broadcast(draft.filename().string());
      manifest.files = WritePieces(draft, kParams, params);
      manifest.files.merge(WritePieces(draft, kOptimizer, optimizer));
    }
    // Every process has synced its files by now.
    cluster::Together([&] {
      if (!publishes) return;
      AddExtras(draft, options, manifest.files);
      options.confirm();
      WriteManifest(draft, manifest);
      catalog.Publish(draft, manifest.step);
    });
  } catch (const Error& error) {
    // All wait for this, as the first to throw ends the others.
    cluster::Together([&] {
      if (publishes) Discard(catalog, options);
    });
    Fail("the checkpoint of step {} was not saved: {}{}", manifest.step, error.what(),
         cluster::Broadcast(earlier ? fmt::format(". {} is whole", earlier->string()) : ""));
  }
  if (publishes) catalog.RetireBefore(manifest.step, options.retention);
}

std::optional<Path> LatestCheckpoint(const Path& checkpoints) {
  const std::map<int64_t, Path> published = Catalog(checkpoints).Published();
  if (published.empty()) return std::nullopt;
  return published.rbegin()->second;
}

Path FindCheckpoint(const Path& user_path) {
  Path path = user_path.has_filename() ? user_path : user_path.parent_path();
  if (path.filename() == "items" && HasManifest(path.parent_path())) path = path.parent_path();
  Require(Inspect(path).exists(), "there is no checkpoint at {}: the path does not exist", user_path.string());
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

void LoadParams(const Path& checkpoint, const NamedPieces& into) {
  ReadPieces(checkpoint, kParams, ReadManifest(checkpoint).files, into);
}

void LoadOptimizer(const Path& checkpoint, const NamedPieces& into) {
  ReadPieces(checkpoint, kOptimizer, ReadManifest(checkpoint).files, into);
}

}  // namespace weft

#include "weft/hub/cache.h"

#include <chrono>
#include <memory>
#include <thread>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/memory.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using enum HubCache::Knowledge;

constexpr int64_t kMostRefBytes = 64;
constexpr int64_t kMostListingBytes = 256 << 20;

// Empty if the file cannot be read: what the cache has lost, the hub is asked for.
std::string ReadIfAble(const Path& path, int64_t limit) {
  try {
    return ReadFile(path, limit);
  } catch (const Error&) {
    return "";
  }
}

void WriteIfAble(const Path& path, std::string_view text) {
  try {
    MakeFolder(path.parent_path());
    WriteFile(path, text);
  } catch (const Error& error) {
    Log("note: the hub cache is not up to date: {}", error.what());
  }
}

// The file is opened for each try, since huggingface_hub may remove one that it lets go of.
std::unique_ptr<File> Lock(const Path& path, const std::string& file) {
  MakeFolder(path.parent_path());
  for (int tries = 0;; ++tries) {
    auto lock = std::make_unique<File>(path, File::Mode::kAppend);
    if (lock->TryLock()) return lock;
    if (tries == 10) Log("Waiting for another process that is downloading {}", file);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

void Link(const Path& blob, const Path& link) {
  MakeFolder(link.parent_path());
  if (IsFile(link)) return;
  std::error_code failure;
  fs::remove(link, failure);  // It may lead to a blob that is gone.
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link, failure);
  if (failure) fs::rename(blob, link, failure);  // Where there are no links, the snapshot holds the file itself.
  Require(!failure, "cannot write {}: {}", link.string(), failure.message());
}

}  // namespace

HubCache::HubCache(const Path& root, const HubName& name) {
  std::string own = (name.is_dataset ? "datasets--" : "models--") + name.repository;
  if (const size_t slash = own.find('/'); slash != own.npos) own.replace(slash, 1, "--");
  folder_ = root / own;
  locks_ = root / ".locks" / own;
}

Path HubCache::PathOf(const std::string& commit, const std::string& file) const {
  return folder_ / "snapshots" / commit / file;
}

// Other programs trust .no_exist for good, so a mirror's word is kept apart.
Path HubCache::MarkOf(const std::string& commit, const std::string& file, Knowledge how) const {
  return folder_ / (how == kAbsent ? ".no_exist" : ".no_exist_on_mirror") / commit / file;
}

std::optional<Listing> HubCache::ListingOf(const std::string& commit) const {
  return FromCachedJson(ReadIfAble(folder_ / "trees" / (commit + ".json"), kMostListingBytes));
}

void HubCache::NoteListing(const std::string& commit, const Listing& listing) const {
  WriteIfAble(folder_ / "trees" / (commit + ".json"), ToCachedJson(listing));
}

HubCache::Knowledge HubCache::About(const std::string& commit, const std::string& file) const {
  if (commit.empty()) return kNone;
  if (IsFile(PathOf(commit, file))) return kPresent;
  if (IsFile(MarkOf(commit, file, kAbsent))) return kAbsent;
  // `hf download` leaves a list of all the commit's files, and no marks.
  if (const std::optional<Listing> listing = ListingOf(commit); listing && !listing->contains(file)) return kAbsent;
  return IsFile(MarkOf(commit, file, kAbsentFromMirror)) ? kAbsentFromMirror : kNone;
}

bool HubCache::Holds(const std::string& sha256) const { return IsSha256(sha256) && IsFile(folder_ / "blobs" / sha256); }

void HubCache::RequireRoom(int64_t bytes) const {
  std::error_code failure;
  const auto room = static_cast<int64_t>(fs::space(folder_, failure).available);
  // Some network file systems report no room at all.
  Require(failure || room == 0 || room >= bytes,
          "it needs {}, and the disk of {} has {}. Free some disk space, or set HF_HOME to a folder on another disk",
          DescribeBytes(bytes), folder_.string(), DescribeBytes(room));
}

std::string HubCache::CommitOf(const std::string& revision) const {
  const std::string commit = ReadIfAble(folder_ / "refs" / revision, kMostRefBytes);
  return IsSha1(commit) ? commit : "";
}

void HubCache::NoteCommit(const std::string& revision, const std::string& commit) const {
  if (revision == commit || CommitOf(revision) == commit) return;
  std::error_code ignored;
  fs::create_directories(PathOf(commit, ""), ignored);  // A ref with no snapshot is taken for damage.
  WriteIfAble(folder_ / "refs" / revision, commit);
}

void HubCache::NoteAbsent(const std::string& commit, const std::string& file, Knowledge how) const {
  if (!IsFile(MarkOf(commit, file, how))) WriteIfAble(MarkOf(commit, file, how), "");
}

void HubCache::Add(const std::string& commit, const std::string& file, const std::string& hash,
                   const std::function<void(const Path& partial)>& download) const {
  const std::unique_ptr<File> lock = Lock(locks_ / (hash + ".lock"), file);
  const Path blob = folder_ / "blobs" / hash;
  if (!IsFile(blob) && !IsFile(PathOf(commit, file))) {
    const Path partial = blob.string() + ".incomplete";
    MakeFolder(blob.parent_path());
    download(partial);
    File(partial, File::Mode::kRead).Sync();  // A blob is never checked again, so a power cut must not leave half.
    std::error_code failure;
    fs::rename(partial, blob, failure);
    Require(!failure, "cannot write {}: {}", blob.string(), failure.message());
  }
  Link(blob, PathOf(commit, file));
}

}  // namespace weft

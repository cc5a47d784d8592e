#include "weft/hub/repository.h"

#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/hub/source.h"

namespace weft {
namespace {

using enum HubCache::Knowledge;

constexpr const char* kFileOfEveryModel = "config.json";

}  // namespace

Repository::Repository(HubName name, const HubSettings& settings)
    : name_(std::move(name)),
      offline_(settings.offline),
      cache_(settings.cache, name_),
      client_(settings, name_),
      commit_(IsSha1(name_.revision) ? name_.revision : "") {}

std::optional<Path> Repository::Find(const std::string& file) {
  const std::scoped_lock lock(mutex_);
  const Answer answer = LookUp(file);
  if (!answer.exists) return std::nullopt;
  if (answer.remote && cache_.About(commit_, file) != kPresent) Download(*answer.remote);
  return cache_.PathOf(commit_, file);
}

void Repository::Download(const RemoteFile& remote) {
  cache_.Add(commit_, remote.name, remote.hash, [&](const Path& partial) {
    cache_.RequireRoom(remote.bytes - Inspect(partial).size);
    client_.Download(remote, partial);
  });
}

void Repository::ChooseCommit() {
  const std::string cached = cache_.CommitOf(name_.revision);
  const bool usable = cache_.ListingOf(cached).has_value();
  commit_ = cached;
  if (offline_) return;
  try {
    commit_ = client_.CommitOf(name_.revision, /*patient=*/!usable);
  } catch (const Error& error) {
    if (!usable) throw;
    Log("note: using the cached commit {:.7} of {}, as {}", cached, name_.repository, error.what());
  }
}

const Listing& Repository::List() {
  const std::scoped_lock lock(mutex_);
  if (commit_.empty()) ChooseCommit();
  if (std::optional<Listing> cached = cache_.ListingOf(commit_)) {
    listing_ = std::move(*cached);
  } else {
    Require<NotCached>(!offline_, "HF_HUB_OFFLINE is set, and the cache has no list of its files. Run once without it");
    listing_ = client_.List(commit_);
    cache_.NoteListing(commit_, listing_);
  }
  cache_.NoteCommit(name_.revision, commit_);
  return listing_;
}

std::vector<Path> Repository::GetAll(const std::vector<std::string>& files) {
  const std::scoped_lock lock(mutex_);
  std::vector<Path> paths;
  std::vector<std::string> wanted;
  int64_t bytes = 0;
  for (const std::string& file : files) {
    const ListedFile& listed = listing_.at(file);
    paths.push_back(cache_.PathOf(commit_, file));
    if (Inspect(paths.back()).is_file()) continue;
    Require<NotCached>(!offline_, "HF_HUB_OFFLINE is set, and the cache lacks {}. Run once without it", file);
    wanted.push_back(file);
    if (!cache_.Holds(listed.sha256)) bytes += listed.bytes;
  }
  try {
    cache_.RequireRoom(bytes);
  } catch (const Error& error) {
    Fail("{}. Or take fewer files, with hf_name or hf_train_files", error.what());
  }
  if (wanted.size() > 1) {
    Log("Fetching {} files ({}) of {}@{}", wanted.size(), DescribeBytes(bytes), name_.repository, commit_);
  }
  for (const std::string& file : wanted) {
    try {
      const RemoteFile remote = client_.Ask(commit_, file, /*patient=*/true);
      Require(!remote.hash.empty() && remote.commit == commit_, "the hub lists it, but does not give it");
      Download(remote);
    } catch (const Error& error) {
      Fail("cannot get {}: {}", file, error.what());
    }
  }
  return paths;
}

bool Repository::Has(const std::string& file) {
  const std::scoped_lock lock(mutex_);
  return LookUp(file).exists;
}

Repository::Answer Repository::LookUp(const std::string& file) {
  const std::string commit = commit_.empty() ? cache_.CommitOf(name_.revision) : commit_;
  const HubCache::Knowledge known = cache_.About(commit, file);
  const bool settled = !commit_.empty() && known != kNone && (known != kAbsentFromMirror || fell_back_);
  if (!settled && !offline_) {
    try {
      return AskHub(file, /*patient=*/known == kNone);
    } catch (const Error& error) {
      if (known == kNone && dynamic_cast<const Unreachable*>(&error) != nullptr) {
        Fail<NotCached>("it is not in the cache, and {}", error.what());
      }
      if (known == kNone || (!commit_.empty() && commit_ != commit)) throw;
      Log("note: using the cached commit {:.7} of {}, as {}", commit, name_.repository, error.what());
      fell_back_ = true;
    }
  }
  Require<NotCached>(known != kNone,
                     "HF_HUB_OFFLINE is set, and the cache has neither the file nor word that there is none. Run once "
                     "without it, or name a local folder");
  commit_ = commit;
  return {.exists = known == kPresent};
}

Repository::Answer Repository::AskHub(const std::string& file, bool patient) {
  const RemoteFile remote = client_.Ask(commit_.empty() ? name_.revision : commit_, file, patient);
  if (remote.commit.empty() && !confirmed_) {
    // This 404 means a missing file only if the same place has another.
    Require(file != kFileOfEveryModel, "the hub has no such repository or revision, or it has no {}", file);
    AskHub(kFileOfEveryModel, patient);
    return AskHub(file, patient);
  }
  if (!remote.commit.empty()) {
    Require(commit_.empty() || commit_ == remote.commit, "the hub was asked for commit {}, and answered with {}",
            commit_, remote.commit);
    if (commit_.empty()) cache_.NoteCommit(name_.revision, remote.commit);
    commit_ = remote.commit;
    confirmed_ = true;
  }
  if (remote.hash.empty()) cache_.NoteAbsent(commit_, file, remote.commit.empty() ? kAbsentFromMirror : kAbsent);
  return {.exists = !remote.hash.empty(), .remote = remote};
}

}  // namespace weft

#include "weft/data/cache_entry.h"

#include <sys/stat.h>
#include <xxhash.h>

#include <chrono>
#include <thread>
#include <utility>

#include "weft/base/log.h"

namespace weft {
namespace {

// Raise it with any change to what an entry holds, or to the tokens that a file gives. No older entry is then found.
constexpr int64_t kVersion = 1;
constexpr int64_t kMostCheckedAtOnce = 256 << 20;
constexpr int64_t kMostManifestBytes = 1 << 16;
constexpr std::array<std::string_view, 2> kFileNames{"values", "ends"};

// A manifest is this, the two tails, the notes, and a checksum of them all.
struct Head {
  std::array<char, 8> magic{'w', 'e', 'f', 't', 'd', 'a', 't', 'a'};
  int64_t version = kVersion;
  int64_t finished = 0;
  std::array<int64_t, 2> bytes{};
};

uint64_t Hash(std::string_view bytes, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string Seal(std::string text, const Path& folder) {
  const uint64_t checksum = Hash(text, Hash(folder.filename().native()));
  return text.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
}

[[noreturn]] void GiveUp(const Path& folder, std::string_view cause) {
  std::error_code ignored;  // Where it cannot be removed, the damage is found again.
  std::filesystem::remove(folder / "manifest", ignored);
  Fail<DamagedCache>("the kept tokens are damaged: {}", cause);
}

}  // namespace

std::string CacheEntry::Name(std::string_view kind, std::string_view recipe) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(recipe.data(), recipe.size(), kVersion);
  return fmt::format("{}-{:016x}{:016x}", kind, hash.high64, hash.low64);
}

std::optional<CacheEntry::Extents> CacheEntry::ReadManifest() {
  const FileInfo file = Inspect(folder_ / "manifest");
  if (!file.exists()) return std::nullopt;
  const auto require = [&](bool sound) {
    if (!sound) GiveUp(folder_, file.path.string() + " is not as it was written");
  };
  require(file.size <= kMostManifestBytes);
  const std::string sealed = ReadFile(file.path, kMostManifestBytes);
  require(sealed.size() >= sizeof(Head) + sizeof(uint64_t));
  std::string text = sealed.substr(0, sealed.size() - sizeof(uint64_t));
  Head head;
  std::memcpy(&head, text.data(), sizeof head);
  require(Seal(text, folder_) == sealed && head.magic == Head().magic && head.version == kVersion);
  text.erase(0, sizeof head);
  Extents extents;
  for (size_t i = 0; i < extents.size(); ++i) {
    const int64_t tail = head.bytes[i] % BlockFile::kBlockBytes;
    require(head.bytes[i] >= 0 && tail <= std::ssize(text));
    extents[i] = {head.bytes[i] / BlockFile::kBlockBytes, text.substr(0, tail)};
    text.erase(0, tail);
  }
  note_bytes = text;
  finished_ = head.finished != 0;
  return extents;
}

std::unique_ptr<BlockFile> CacheEntry::OpenFile(std::string_view name, BlockFile::Extent extent) const {
  const Path path = folder_ / name;
  if (finished_ && !Inspect(path).is_file()) GiveUp(folder_, path.string() + " is missing");
  return std::make_unique<BlockFile>(path, Hash(name, Hash(folder_.filename().native())), std::move(extent), !finished_,
                                     [folder = folder_](const std::string& cause) { GiveUp(folder, cause); });
}

void CacheEntry::OpenFiles(Extents extents) {
  for (size_t i = 0; i < files_.size(); ++i) files_[i] = OpenFile(kFileNames[i], std::move(extents[i]));
}

std::shared_ptr<CacheEntry> CacheEntry::Open(const Path& folder) try {
  auto entry = std::make_shared<CacheEntry>(folder);
  std::optional<Extents> extents = entry->ReadManifest();
  if (!extents || !entry->finished_) return nullptr;
  entry->OpenFiles(std::move(*extents));
  for (const auto& file : entry->files_) {
    if (file->bytes() > kMostCheckedAtOnce) continue;
    for (BlockCursor<std::byte> cursor(*file); !cursor.Next(INT64_MAX).empty();) continue;
  }
  return entry;
} catch (const DamagedCache& fault) {
  Log("warning: {}. They are made again", fault.what());
  return nullptr;
}

std::shared_ptr<CacheEntry> CacheEntry::Take(const Path& folder) {
  auto entry = std::make_shared<CacheEntry>(folder);
  try {
    MakeFolder(folder);
    if (!entry->lock_.emplace(folder / "lock", File::Mode::kAppend).TryLock()) return nullptr;
  } catch (const Error& fault) {
    Fail("{}. data_cache_dir can name another folder for the data's tokens", fault.what());
  }
  if (std::optional<Extents> extents = entry->ReadManifest()) {
    entry->OpenFiles(std::move(*extents));
  } else {
    entry->Clear();
  }
  if (entry->finished_) entry->lock_.reset();
  return entry;
}

std::shared_ptr<CacheEntry> CacheEntry::Get(const Path& folder, const std::function<void(CacheEntry&)>& fill) {
  std::shared_ptr<CacheEntry> entry = Open(folder);
  for (bool said = false; entry == nullptr && (entry = Take(folder)) == nullptr; said = true) {
    if (!said) Log("Waiting for another process, which is writing {}", folder.string());
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  if (entry->finished_) return entry;
  try {
    fill(*entry);
    entry->Finish();
  } catch (const Error&) {
    if (!Inspect(folder / "manifest").exists()) RemoveAll(folder);  // There is nothing to go on from.
    throw;
  }
  return entry;
}

// The files are removed and not emptied, as a run may still be reading them.
void CacheEntry::Clear() {
  RemoveAll(folder_ / "manifest");
  for (const std::string_view name : kFileNames) RemoveAll(folder_ / name);
  note_bytes.clear();
  OpenFiles({});
}

void CacheEntry::Commit() {
  const Head head{.finished = finished_ ? 1 : 0, .bytes = {values().bytes(), ends().bytes()}};
  std::string text(reinterpret_cast<const char*>(&head), sizeof head);
  for (const auto& file : files_) text += file->Sync().tail;
  WriteFile(folder_ / "manifest", Seal(text + note_bytes, folder_));
}

void CacheEntry::Finish() {
  finished_ = true;
  Commit();
  lock_.reset();
}

std::unique_ptr<BlockFile> CacheEntry::Scratch() {
  std::unique_ptr<BlockFile> file = OpenFile("scratch", {});
  RemoveAll(folder_ / "scratch");
  return file;
}

// A copy can keep the size and the date of the file that it replaces, but not the time of the last change of status.
std::string Stamp(const FileInfo& file) {
  if (IsUrl(file.path)) return fmt::format("{:?} {} {}\n", file.path.string(), file.size, file.modified);
  struct stat status{};
  Require(stat(file.path.c_str(), &status) == 0, "{} is gone. Check the path", file.path.string());
#ifdef __APPLE__
  const timespec changed = status.st_ctimespec;
#else
  const timespec changed = status.st_ctim;
#endif
  return fmt::format("{:?} {} {} {}.{}\n", absolute(file.path).lexically_normal().string(), file.size, file.modified,
                     changed.tv_sec, changed.tv_nsec);
}

}  // namespace weft

#pragma once

#include <array>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "weft/base/error.h"
#include "weft/data/block_file.h"

namespace weft {

// When this is thrown the entry has been given up, so that whoever asks for it next makes it again.
class DamagedCache : public Error {
 public:
  using Error::Error;
};

// A result that took long to get, kept in a folder that is named after all that it follows from. It is a list of
// records and a few notes. The manifest, which is replaced in one step, says how much of the files counts.
class CacheEntry {
 public:
  // `recipe` must spell out all that the content follows from.
  static std::string Name(std::string_view kind, std::string_view recipe);

  // The finished entry. If there is none, `fill` goes on from the last Commit, if any, while other processes wait.
  static std::shared_ptr<CacheEntry> Get(const Path& folder, const std::function<void(CacheEntry&)>& fill);

  // Null unless the entry is finished and sound. A small one is checked whole, and a large one as it is read.
  static std::shared_ptr<CacheEntry> Open(const Path& folder);

  // The entry as it was last committed, for this process alone to fill. Null while another has it.
  static std::shared_ptr<CacheEntry> Take(const Path& folder);

  const Path& folder() const { return folder_; }
  bool finished() const { return finished_; }

  BlockFile& values() { return *files_[0]; }
  BlockFile& ends() { return *files_[1]; }  // Of each record in the values, as int64_t.
  const BlockFile& values() const { return *files_[0]; }
  const BlockFile& ends() const { return *files_[1]; }

  // Notes are a struct of numbers. Until some are set they are its defaults, as are fields that it has gained since.
  template <class Notes>
  Notes notes() const {
    Notes notes;
    note_bytes.copy(reinterpret_cast<char*>(&notes), sizeof notes);
    return notes;
  }
  template <class Notes>
  void Note(const Notes& notes) {
    static_assert(std::has_unique_object_representations_v<Notes>);
    note_bytes.assign(reinterpret_cast<const char*>(&notes), sizeof notes);
  }
  std::string note_bytes;

  // Has whoever asks for it next make it again.
  void Discard() const { RemoveAll(folder_ / "manifest"); }

  // Empties an entry that was taken.
  void Clear();
  // Makes all that was appended and noted outlast a kill.
  void Commit();
  // The same, and lets others have the entry.
  void Finish();

  // One more file, for what `fill` needs only while it runs. It has no name.
  std::unique_ptr<BlockFile> Scratch();

  explicit CacheEntry(Path folder) : folder_(std::move(folder)) {}
  CacheEntry(const CacheEntry&) = delete;
  CacheEntry& operator=(const CacheEntry&) = delete;

 private:
  using Extents = std::array<BlockFile::Extent, 2>;

  std::optional<Extents> ReadManifest();
  void OpenFiles(Extents extents);
  std::unique_ptr<BlockFile> OpenFile(std::string_view name, BlockFile::Extent extent) const;

  Path folder_;
  std::optional<File> lock_;
  std::array<std::unique_ptr<BlockFile>, 2> files_;
  bool finished_ = false;
};

// Names the files as they are now, for a recipe.
std::string Stamp(const FileInfo& file);

}  // namespace weft

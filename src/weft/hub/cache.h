#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "weft/base/files.h"
#include "weft/hub/listing.h"
#include "weft/hub/names.h"

namespace weft {

// One repository's part of the cache that huggingface_hub keeps. The caller has checked every name.
class HubCache {
 public:
  enum class Knowledge : uint8_t {
    kNone,
    kPresent,
    kAbsent,
    kAbsentFromMirror,  // A 404 that named no commit. Good enough only if there is nobody to ask.
  };

  HubCache(const Path& root, const HubName& name);

  Path PathOf(const std::string& commit, const std::string& file) const;
  Knowledge About(const std::string& commit, const std::string& file) const;

  // The commit that the revision last stood for, or empty.
  std::string CommitOf(const std::string& revision) const;

  std::optional<Listing> ListingOf(const std::string& commit) const;

  // Whether some commit has brought a file of this SHA-256.
  bool Holds(const std::string& sha256) const;

  // Throws unless the cache's disk has that much free.
  void RequireRoom(int64_t bytes) const;

  // These do nothing in a cache that cannot be written, which is still good for reading.
  void NoteCommit(const std::string& revision, const std::string& commit) const;
  void NoteAbsent(const std::string& commit, const std::string& file, Knowledge how) const;
  void NoteListing(const std::string& commit, const Listing& listing) const;

  // Puts the file at PathOf. Unless its contents are here already, `download` completes a partial file of them, in one
  // process at a time.
  void Add(const std::string& commit, const std::string& file, const std::string& hash,
           const std::function<void(const Path& partial)>& download) const;

 private:
  Path MarkOf(const std::string& commit, const std::string& file, Knowledge how) const;

  Path folder_;
  Path locks_;
};

}  // namespace weft

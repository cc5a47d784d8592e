#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "weft/base/files.h"
#include "weft/hub/http.h"
#include "weft/hub/listing.h"
#include "weft/hub/names.h"
#include "weft/hub/settings.h"

namespace weft {

// What the hub says of a file.
struct RemoteFile {
  std::string name;
  std::string commit;  // Empty after a mirror's bare 404, which may as well mean an unknown repository or revision.
  std::string hash;    // Empty if there is no such file.
  int64_t bytes = -1;  // -1 if the hub does not say.
};

// Speaks the hub's protocol, for one repository.
class HubClient {
 public:
  HubClient(const HubSettings& settings, HubName name);

  // Throws Unreachable if the hub does not answer, after a few more tries if `patient`.
  RemoteFile Ask(const std::string& revision, const std::string& file, bool patient);

  // Fills `partial`, going on from what it holds, and returns only if its hash is right.
  void Download(const RemoteFile& file, const Path& partial);

  // The same for a file anywhere on the web. It has no hash, so what an earlier run left is dropped.
  void Fetch(const std::string& url, const std::string& name, const Path& partial);

  // For a data set. They throw as Ask does.
  std::string CommitOf(const std::string& revision, bool patient);
  Listing List(const std::string& commit);

 private:
  struct Page {
    std::string text;
    std::string next;  // A URL, or empty.
  };

  Page GetPage(const std::string& url, const std::string& revision, bool patient);
  std::string UrlOf(const std::string& revision, const std::string& file) const;
  HttpReply Follow(HttpRequest request);
  [[noreturn]] void Refuse(const HttpReply& reply, const std::string& revision) const;
  void Retry(const std::function<void()>& attempt, const std::function<int64_t()>& progress) const;
  void Append(const std::string& url, const RemoteFile& file, const Path& partial);

  HubSettings settings_;
  HubName name_;
  Http http_;
};

}  // namespace weft

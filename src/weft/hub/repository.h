#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "weft/base/files.h"
#include "weft/hub/cache.h"
#include "weft/hub/client.h"
#include "weft/hub/names.h"
#include "weft/hub/settings.h"

namespace weft {

// One commit of a repository on the hub, chosen by the first answer. It decides when the cache will do.
class Repository {
 public:
  Repository(HubName name, const HubSettings& settings);

  // As Source's.
  std::optional<Path> Find(const std::string& file);
  bool Has(const std::string& file);

  // For a data set: all its files, and then the paths of some of them, downloaded if there is room for all.
  const Listing& List();
  std::vector<Path> GetAll(const std::vector<std::string>& files);

 private:
  struct Answer {
    bool exists;
    std::optional<RemoteFile> remote;  // If the cache may lack it.
  };

  Answer LookUp(const std::string& file);
  Answer AskHub(const std::string& file, bool patient);
  void ChooseCommit();
  void Download(const RemoteFile& remote);

  std::mutex mutex_;
  HubName name_;
  bool offline_;
  HubCache cache_;
  HubClient client_;
  Listing listing_;
  std::string commit_;      // Empty until it is chosen.
  bool confirmed_ = false;  // The hub has named that commit.
  bool fell_back_ = false;  // The hub has failed once, so it is not waited for again if the cache can answer.
};

}  // namespace weft

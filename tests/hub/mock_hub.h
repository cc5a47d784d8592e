#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "weft/base/files.h"

namespace weft {

// A hub on loopback with one repository, owner/model, which is also a data set. Change its fields only between
// requests.
class MockHub {
 public:
  struct Request {
    std::string method;
    std::string path;
    std::string authorization;
    std::string range;
  };

  // Given a path, it speaks TLS, and writes its self-signed certificate there.
  explicit MockHub(const Path& certificate = {});
  ~MockHub();

  std::string url() const;
  void Stop();

  std::map<std::string, std::string> refs;                            // Revision to commit.
  std::map<std::string, std::map<std::string, std::string>> commits;  // Commit to file to contents.
  std::string gate;                                                   // The token that it asks for, if any.
  std::string store;       // Where it redirects for *.safetensors, as the hub does for large files.
  std::string moved_to;    // Where it redirects every request, saying nothing of the file.
  std::string etag;        // Given in place of the true one.
  std::string next_pages;  // Where its links to further pages of a listing lead, if not to itself.
  bool is_mirror = false;  // Its 404s have no headers.
  bool ignores_range = false;
  bool corrupts = false;
  int retry_after = 0;       // Seconds, with a 429.
  std::deque<int> failures;  // The statuses of the next replies.
  std::deque<int64_t> cuts;  // The bytes after which the next bodies end.
  std::vector<Request> requests;

 private:
  struct Server;
  std::unique_ptr<Server> server_;
};

}  // namespace weft

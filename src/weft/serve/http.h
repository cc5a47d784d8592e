#pragma once

#include <memory>

#include "weft/serve/api.h"

namespace weft {

// Carries an Api over HTTP, with a thread for each connection.
class HttpServer {
 public:
  // Takes the config's host and port, or fails by saying why it cannot. Clients wait until Start.
  explicit HttpServer(const Config& config);
  ~HttpServer();

  int port() const;
  std::string url() const;

  // Returns at once. `api` must last until Stop has returned.
  void Start(Api& api);

  // Refuses new requests, gives the others drain_timeout_seconds, cancels what is left, and closes every connection.
  void Stop();

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace weft

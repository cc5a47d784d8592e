#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace weft {

// Answers GET requests with `get`, on a few threads of its own, for as long as it lives.
class PageServer {
 public:
  struct Request {
    std::string path;
    std::string query;  // What follows the ?, as it was sent.
    std::string host;   // The Host header.
  };
  struct Page {
    std::string body;
    std::string type = "text/plain; charset=utf-8";
    int status = 200;
  };

  // Takes the port, or any free one for 0. If it is taken, the error offers `other_port`, such as "--port NUMBER".
  PageServer(const std::string& host, int port, std::string_view other_port, std::function<Page(const Request&)> get);
  ~PageServer();

  int port() const;
  std::string url() const;  // With no slash at its end.

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace weft

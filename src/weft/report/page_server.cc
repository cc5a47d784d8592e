#include "weft/report/page_server.h"

#include "weft/report/listener.h"

namespace weft {

// One request a connection and a short time for it, so that no client keeps the program from ending.
class PageServer::Server final : public Listener {
 public:
  Server(const std::string& host, int port, std::string_view other_port, std::function<Page(const Request&)> get)
      : Listener(host, port, other_port) {
    new_task_queue = [] { return new httplib::ThreadPool(4); };
    set_read_timeout(2);
    set_write_timeout(2);
    set_payload_max_length(1);  // 0 would be no limit.
    Get(".*", [get = std::move(get)](const httplib::Request& request, httplib::Response& response) {
      const size_t mark = request.target.find('?');
      Page page = get({request.path, mark == std::string::npos ? "" : request.target.substr(mark + 1),
                       request.get_header_value("Host")});
      response.status = page.status;
      response.set_content(std::move(page.body), page.type);
    });
  }

 private:
  bool process_and_close_socket(socket_t socket) override {
    if (svr_sock_ != INVALID_SOCKET) AnswerOne(socket, /*last=*/true);
    close(socket);
    return true;
  }
};

PageServer::PageServer(const std::string& host, int port, std::string_view other_port,
                       std::function<Page(const Request&)> get)
    : server_(std::make_unique<Server>(host, port, other_port, std::move(get))) {
  server_->Listen();
}

PageServer::~PageServer() { server_->Close(); }

int PageServer::port() const { return server_->port(); }
std::string PageServer::url() const { return server_->url(); }

}  // namespace weft

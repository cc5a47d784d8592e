#include "weft/serve/http.h"

#include <poll.h>

#include <future>
#include <list>
#include <semaphore>
#include <set>

#include "weft/config/media_shapes.h"
#include "weft/report/listener.h"

namespace weft {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// Beyond one for each place in the queue. These are idle, still sending, or asking for /health.
constexpr int64_t kSpareConnections = 512;

constexpr int64_t kBytesWithMedia = 32 << 20;

// How long cancelled requests have to tell their clients so.
constexpr milliseconds kLastWords{1000};

milliseconds Milliseconds(double seconds) {
  return std::chrono::ceil<milliseconds>(std::chrono::duration<double>(seconds));
}

// httplib's own pool can leave a connection of a burst waiting behind a long stream. Past `most`, connections wait to
// be accepted.
class ThreadForEach final : public httplib::TaskQueue {
 public:
  explicit ThreadForEach(int64_t most) : room_(most) {}

  bool enqueue(std::function<void()> task) override {
    room_.acquire();
    threads_.remove_if(
        [](const auto& thread) { return thread.wait_for(milliseconds(0)) == std::future_status::ready; });
    try {
      threads_.push_back(std::async(std::launch::async, [this, task = std::move(task)] {
        task();
        room_.release();
      }));
      return true;
    } catch (const std::system_error&) {
      room_.release();
      return false;
    }
  }

  void shutdown() override { threads_.clear(); }

 private:
  std::counting_semaphore<> room_;
  std::list<std::future<void>> threads_;
};

// Of the request that this thread serves. httplib has no other way from its handlers to the connection.
thread_local struct {
  Clock::time_point deadline;  // For its last byte.
  bool failed = false;
} current;

Call CallOf(const httplib::Request& request) {
  return {request.method, request.path, request.body, request.get_header_value("Authorization"),
          request.is_connection_closed};
}

void Send(Reply reply, httplib::Response& response) {
  response.status = reply.status;
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  if (!reply.more) return response.set_content(std::move(reply.body), reply.type);
  // Between these calls httplib sees whether the client has left, and then drops `more`.
  response.set_chunked_content_provider(reply.type, [more = std::move(reply.more)](size_t, httplib::DataSink& sink) {
    const std::optional<std::string> bytes = more();
    if (!bytes) sink.done();
    return !bytes || bytes->empty() || sink.write(bytes->data(), bytes->size());
  });
}

// A body is JSON whatever it is called, as `curl -d` needs, and an answer is sent whole and plain.
void IgnoreNegotiation(httplib::Request& request) {
  request.headers.erase("Content-Type");
  request.headers.erase("Accept-Encoding");
  request.ranges.clear();
}

bool AwaitBytes(socket_t socket, Clock::time_point deadline) {
  pollfd wanted{.fd = socket, .events = POLLIN};
  while (true) {
    const int64_t left = std::chrono::ceil<milliseconds>(deadline - Clock::now()).count();
    const int ready = left > 0 ? poll(&wanted, 1, static_cast<int>(std::min<int64_t>(left, INT32_MAX))) : 0;
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

// Closing with bytes unread resets the connection, and a client that is still sending would lose the error.
void DiscardTheRest(socket_t socket) {
  shutdown(socket, SHUT_WR);
  std::array<char, 1 << 14> bytes{};
  while (AwaitBytes(socket, current.deadline) && recv(socket, bytes.data(), bytes.size(), 0) > 0) {
  }
}

}  // namespace

class HttpServer::Server final : public Listener {
 public:
  explicit Server(const Config& config)
      : Listener(config.host, static_cast<int>(config.port), "port=NUMBER, or port=0 for any free one"),
        timeout_(Milliseconds(config.client_timeout_seconds)),
        drain_timeout_(Milliseconds(config.drain_timeout_seconds)) {
    new_task_queue = [most = config.max_queued_requests + kSpareConnections] { return new ThreadForEach(most); };
    const bool media = HasEncoders(config) && !config.IsSet("max_request_bytes");
    set_payload_max_length(media ? kBytesWithMedia : config.max_request_bytes);
    set_read_timeout(timeout_);
    set_write_timeout(timeout_);
    set_keep_alive_timeout(std::chrono::floor<std::chrono::seconds>(timeout_).count());
  }

  void Start(Api& api) {
    api_ = &api;
    set_pre_routing_handler([&api](const httplib::Request& request, httplib::Response& response) {
      std::optional<Reply> reply = api.Screen(CallOf(request));
      if (!reply) return HandlerResponse::Unhandled;
      Send(std::move(*reply), response);
      return HandlerResponse::Handled;
    });
    Post(".*", [&api](const httplib::Request& request, httplib::Response& response) {
      Send(api.Complete(CallOf(request)), response);
    });
    set_error_handler([this](const httplib::Request& request, httplib::Response& response) {
      current.failed = true;
      if (response.body.empty()) Send(api_->Refuse(request.path, ErrorOf(response.status)), response);
      return HandlerResponse::Handled;
    });
    Listen();
  }

  void Stop() {
    if (!listens()) return;
    api_->Drain();
    std::unique_lock lock(mutex_);
    idle_.wait_for(lock, drain_timeout_, [&] { return busy_ == 0; });
    api_->CancelAll();
    idle_.wait_for(lock, kLastWords, [&] { return busy_ == 0; });
    stopped_ = true;
    for (const socket_t socket : sockets_) shutdown(socket, SHUT_RDWR);
    lock.unlock();
    Close();
  }

 private:
  // For a request that httplib has refused.
  ApiError ErrorOf(int status) const {
    if (status == 413) {
      return {413, fmt::format("the body has more than {} bytes", payload_max_length_), {}, "request_too_large"};
    }
    if (Clock::now() < current.deadline) {
      return {status, fmt::format("the request is not valid HTTP: {}", httplib::status_message(status))};
    }
    return {408, fmt::format("the request did not arrive within {} ms", timeout_.count()), {}, "request_timeout"};
  }

  bool process_and_close_socket(socket_t socket) override {
    bool open = Change([&] { return sockets_.insert(socket).second && !stopped_; });
    for (size_t left = keep_alive_max_count_; open && AwaitBytes(socket, Clock::now() + timeout_); --left) {
      Change([&] { return ++busy_; });
      open = ServeRequest(socket, left == 1);
      if (Change([&] { return --busy_; }) == 0) idle_.notify_all();
    }
    if (current.failed) DiscardTheRest(socket);
    Change([&] { return sockets_.erase(socket); });
    close(socket);
    return true;
  }

  // False if the connection is to end.
  bool ServeRequest(socket_t socket, bool last) {
    current.deadline = Clock::now() + timeout_ - milliseconds(1);  // httplib rounds its waits down.
    return AnswerOne(socket, last, IgnoreNegotiation) && !current.failed;
  }

  template <class Action>
  std::invoke_result_t<Action> Change(const Action& action) {
    const std::scoped_lock lock(mutex_);
    return action();
  }

  const milliseconds timeout_, drain_timeout_;
  Api* api_ = nullptr;

  std::mutex mutex_;
  std::condition_variable idle_;
  std::set<socket_t> sockets_;
  int busy_ = 0;  // Connections within a request.
  bool stopped_ = false;
};

HttpServer::HttpServer(const Config& config) : server_(std::make_unique<Server>(config)) {}
HttpServer::~HttpServer() { Stop(); }

int HttpServer::port() const { return server_->port(); }
std::string HttpServer::url() const { return server_->url(); }
void HttpServer::Start(Api& api) { server_->Start(api); }
void HttpServer::Stop() { server_->Stop(); }

}  // namespace weft

#include "weft/report/listener.h"

#include <cstring>

#include "weft/base/error.h"

namespace weft {

Listener::Listener(std::string host, int port, std::string_view other_port) : host_(std::move(host)) {
  Require<UsageError>(!host_.empty(), "host is empty. Give an address, such as 127.0.0.1");
  set_tcp_nodelay(true);
  // httplib's default, SO_REUSEPORT, would let two servers share a port without a word.
  set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
  int cause = 0;
  set_error_logger([&](const httplib::Error&, const httplib::Request*) { cause = errno; });
  port_ = port == 0 ? bind_to_any_port(host_) : bind_to_port(host_, port) ? port : -1;
  set_error_logger(nullptr);
  Require(port_ > 0, "cannot listen on port {} of {}: {}. Give another with {}", port, host_,
          cause == 0 ? "there is no such host" : std::strerror(cause),
          cause == EADDRINUSE || cause == EACCES ? other_port : "host=ADDRESS");
  ::listen(svr_sock_, SOMAXCONN);  // httplib's backlog is 5.
}

Listener::~Listener() { Close(); }

std::string Listener::url() const {
  return fmt::format("http://{}:{}", host_.find(':') == host_.npos ? host_ : "[" + host_ + "]", port_);
}

void Listener::Listen() {
  set_idle_interval(0, 200'000);  // On macOS, shutting a socket down does not wake a thread that accepts on it.
  thread_ = std::thread([this] { listen_after_bind(); });
  wait_until_ready();
}

// httplib's stop() closes the socket while its listener may be about to use it.
void Listener::Close() {
  const socket_t listening = svr_sock_.exchange(INVALID_SOCKET);
  if (listening == INVALID_SOCKET) return;
  shutdown(listening, SHUT_RDWR);
  if (thread_.joinable()) thread_.join();
  close(listening);
}

// httplib's own times each read, so a client could send a byte now and then for ever.
bool Listener::AnswerOne(socket_t socket, bool last, const std::function<void(httplib::Request&)>& prepare) {
  const auto answer = [&](httplib::Stream& stream) {
    bool closed = false;
    return process_request(stream, "", 0, "", 0, last, closed, prepare) && !closed && !last;
  };
  try {
    // This only wraps the socket in a stream, whose class a compiled httplib hides.
    return httplib::detail::process_client_socket(
        socket, read_timeout_sec_, read_timeout_usec_, write_timeout_sec_, write_timeout_usec_,
        read_timeout_sec_ * 1000 + read_timeout_usec_ / 1000, std::chrono::steady_clock::now(), answer);
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace weft

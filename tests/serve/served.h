#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "support/files.h"
#include "weft/serve/http.h"

namespace weft {

using nlohmann::json;

constexpr const char* kCompletions = "/v1/completions";
constexpr const char* kChat = "/v1/chat/completions";

struct Response {
  int status = 0;  // 0 if the server said nothing.
  std::string head, body;

  json Json() const { return json::parse(body); }

  // Each event's data. The last, if all went well, is [DONE].
  Strings Events() const {
    Strings events;
    for (size_t at = 0; at < body.size(); at = body.find("\n\n", at) + 2) {
      Require(body.compare(at, 6, "data: ") == 0 && body.find("\n\n", at) != body.npos, "not an event: {}", body);
      events.push_back(body.substr(at + 6, body.find("\n\n", at) - at - 6));
    }
    return events;
  }
};

// A bare socket to a test's own server, so that a test can be a bad client.
class Connection {
 public:
  explicit Connection(int port, int receive_buffer = 0) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    if (receive_buffer > 0) setsockopt(socket_, SOL_SOCKET, SO_RCVBUF, &receive_buffer, sizeof receive_buffer);
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    Require(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0, "cannot connect");
  }
  ~Connection() { close(socket_); }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  Connection& Send(std::string_view bytes) {
    send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return *this;
  }

  Connection& Ask(std::string_view method, std::string_view path, std::string_view body = "",
                  std::string_view headers = "") {
    return Send(fmt::format("{} {} HTTP/1.1\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}", method, path,
                            body.size(), headers, body));
  }

  bool HasNews() const {
    char byte = 0;
    return recv(socket_, &byte, 1, MSG_PEEK | MSG_DONTWAIT) >= 0;
  }

  // All that comes until the server closes.
  Response Read() const {
    std::string bytes;
    std::array<char, 1 << 14> block{};
    for (ssize_t count = 0; (count = recv(socket_, block.data(), block.size(), 0)) > 0;) {
      bytes.append(block.data(), count);
    }
    const size_t end = bytes.find("\r\n\r\n");
    if (end == bytes.npos) return {};
    Response response{std::stoi(bytes.substr(9, 3)), bytes.substr(0, end + 2)};
    if (response.head.find("chunked") == bytes.npos) response.body = bytes.substr(end + 4);
    for (size_t at = end + 4; response.head.find("chunked") != bytes.npos && at < bytes.size();) {
      const size_t size = std::stoul(bytes.substr(at, 16), nullptr, 16);
      at = bytes.find("\r\n", at) + 2;
      response.body += bytes.substr(at, size);
      at += size + 2;
    }
    return response;
  }

 private:
  int socket_;
};

inline Config ServeConfig(Strings keys) {
  keys.insert(keys.begin(), {"port=0", "served_model_name=tiny", "threads=1"});
  return LoadConfig("serve", keys);
}

// A server on a free port of the loopback address.
class Served {
 public:
  Served(const Config& config, Engine& engine) : api_(config, engine, [this] { failed = true; }), server_(config) {
    server_.Start(api_);
  }

  int port() const { return server_.port(); }
  void Stop() { server_.Stop(); }

  Response Get(std::string_view path, std::string_view headers = "") const {
    return Connection(port()).Ask("GET", path, "", headers).Read();
  }
  Response Post(std::string_view path, std::string_view body, std::string_view headers = "") const {
    return Connection(port()).Ask("POST", path, body, headers).Read();
  }
  json Ok(std::string_view path, const json& body) const {
    const Response response = Post(path, body.dump());
    Require(response.status == 200, "{}: {}", response.status, response.body);
    return response.Json();
  }

  // Waits until /metrics has this line.
  void Await(const std::string& line) const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
    while (Get("/metrics").body.find("\n" + line + "\n") == line.npos) {
      Require(std::chrono::steady_clock::now() < deadline, "no {} in\n{}", line, Get("/metrics").body);
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }

  std::atomic<bool> failed = false;

 private:
  Api api_;
  HttpServer server_;
};

}  // namespace weft

#pragma once

#include <httplib.h>

#include <string>
#include <string_view>
#include <thread>

namespace weft {

// What Weft's HTTP servers share: a port of their own, a thread that accepts, and a time limit on a whole request.
class Listener : public httplib::Server {
 public:
  // Takes the port, or any free one for 0, or fails by saying why it cannot. `other_port` says how to ask for another.
  // Clients wait until Listen.
  Listener(std::string host, int port, std::string_view other_port);
  ~Listener() override;

  int port() const { return port_; }
  std::string url() const;

  void Listen();  // Returns at once.
  bool listens() const { return thread_.joinable(); }
  void Close();  // Waits for the connections to end. A subclass that handles them must call it before it dies.

 protected:
  // Answers one request, which has the read timeout to arrive in full. False if the connection is to end.
  bool AnswerOne(socket_t socket, bool last, const std::function<void(httplib::Request&)>& prepare = {});

 private:
  std::string host_;
  int port_;
  std::thread thread_;
};

}  // namespace weft

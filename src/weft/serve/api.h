#pragma once

#include <atomic>

#include "weft/serve/driver.h"
#include "weft/serve/metrics.h"
#include "weft/serve/order.h"

namespace weft {

struct Call {
  std::string_view method, path, body;
  std::string authorization;
  std::function<bool()> client_left;
};

struct Reply {
  int status = 200;
  std::string body;
  std::string type = "application/json";
  std::vector<std::pair<std::string, std::string>> headers;

  // Set for a stream. It returns soon, with the next bytes, which may be none, or with nothing at the end.
  std::function<std::optional<std::string>()> more;
};

// OpenAI's API over an engine, apart from how its bytes travel. Thread-safe.
class Api {
 public:
  // `on_failure` is called if the engine fails for good.
  Api(const Config& config, Engine& engine, std::function<void()> on_failure);

  // The reply, if it does not depend on the body. Otherwise the body is to be read, and the call given to Complete.
  std::optional<Reply> Screen(const Call& call);
  Reply Complete(const Call& call);

  // The reply to a request that failed so, which is counted and logged.
  Reply Refuse(std::string_view path, const ApiError& error);

  // New completions get 503 from now on, and so does /health.
  void Drain() { draining_ = true; }

  // So do those under way.
  void CancelAll();

  // Throws if the engine has failed.
  void RequireSound() const;

  std::string MetricsText() const { return metrics_.Text(driver_.load()); }

 private:
  class Session;

  Reply Get(std::string_view route, std::string_view path) const;
  void RequireOpen() const;

  const Engine& engine_;
  const int64_t started_;
  const std::string key_;
  const OrderReader reader_;
  ServerMetrics metrics_;
  std::atomic<bool> draining_ = false;
  Driver driver_;
};

// From api_key or the environment. Empty if there is none.
std::string ApiKeyOf(const Config& config);

}  // namespace weft

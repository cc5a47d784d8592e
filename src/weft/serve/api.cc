#include "weft/serve/api.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <strings.h>

#include <algorithm>
#include <ctime>

#include "weft/base/log.h"
#include "weft/report/prometheus.h"
#include "weft/serve/answer.h"

namespace weft {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPatience{100};  // Between looks at whether a client is still there.
constexpr int kClientLeft = 499;                     // As nginx has it.

constexpr std::string_view kChat = "/v1/chat/completions", kCompletions = "/v1/completions", kModels = "/v1/models";
constexpr std::string_view kModel = "/v1/models/", kHealth = "/health", kMetrics = "/metrics", kOther = "other";

// Logs and metrics show this, and not the path, which is the client's text.
std::string_view RouteOf(std::string_view path) {
  for (const std::string_view route : {kChat, kCompletions, kModels, kHealth, kMetrics}) {
    if (path == route) return route;
  }
  return path.starts_with(kModel) ? kModel : kOther;
}

const char* MethodOf(std::string_view route) { return route == kChat || route == kCompletions ? "POST" : "GET"; }

// Digests are compared, so the time tells neither the key's length nor how much of it was right.
bool Carries(const std::string& authorization, std::string_view key) {
  constexpr std::string_view kScheme = "Bearer ";
  if (strncasecmp(authorization.c_str(), kScheme.data(), kScheme.size()) != 0) return false;
  const auto digest = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes{};
    Require(SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), bytes.data()) != nullptr,
            "OpenSSL has no SHA-256");
    return bytes;
  };
  const std::string_view given = std::string_view(authorization).substr(kScheme.size());
  return CRYPTO_memcmp(digest(given).data(), digest(key).data(), SHA256_DIGEST_LENGTH) == 0;
}

// The exception that is being handled.
ApiError CurrentError() {
  try {
    throw;
  } catch (const ApiError& error) {
    return error;
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

ApiError Stopping() { return {503, "the server is shutting down", {}, "shutting_down"}; }

Reply ReplyOf(const ApiError& error) { return {.status = error.status, .body = ErrorBody(error)}; }

}  // namespace

// An order on its way through the engine. However it ends, it is then counted and logged.
class Api::Session {
 public:
  Session(Api& api, std::string_view route, Order order, Clock::time_point start)
      : api_(api),
        route_(route),
        start_(start),
        ticket_(api.driver_, order.completions, order.stream),
        answer_(std::move(order), api.engine_.tokenizer()) {}

  ~Session() {
    const auto seconds = [&](Clock::time_point end) { return std::chrono::duration<double>(end - start_).count(); };
    const double took = seconds(Clock::now());
    api_.metrics_.CountRequest(route_, status_);
    if (status_ == 200) api_.metrics_.TimeCompletion(seconds(*ticket_.first_output()), took);
    Log("{} {}: {} + {} tokens in {:.2f} s", route_, status_, answer_.prompt_tokens(), answer_.new_tokens(), took);
  }

  Reply Whole(const std::function<bool()>& client_left) {
    try {
      while (!ticket_.done()) {
        if (client_left()) return ReplyOf(ApiError(kClientLeft, "the client has closed its side of the connection"));
        for (EngineOutput& output : ticket_.Take(kPatience)) answer_.Add(std::move(output));
      }
      Reply reply{.body = answer_.Body()};
      status_ = 200;
      return reply;
    } catch (const std::exception&) {
      return ReplyOf(Failed());
    }
  }

  std::optional<std::string> More() {
    if (status_ != kClientLeft) return std::nullopt;
    std::string events;
    try {
      for (const EngineOutput& output : ticket_.Take(kPatience)) events += answer_.Events(output);
      if (!ticket_.done()) return events;
      events += answer_.LastEvents();
      status_ = 200;
      return events;
    } catch (const std::exception&) {
      return events + Event(ErrorBody(Failed()));
    }
  }

 private:
  ApiError Failed() {
    const ApiError error = CurrentError();
    status_ = error.status;
    if (status_ == 500) Log("error: {:?}", error.what());
    return error;
  }

  Api& api_;
  std::string_view route_;
  Clock::time_point start_;
  Driver::Ticket ticket_;
  Answer answer_;
  int status_ = kClientLeft;  // Until it ends in another way.
};

Api::Api(const Config& config, Engine& engine, std::function<void()> on_failure)
    : engine_(engine),
      started_(std::time(nullptr)),
      key_(ApiKeyOf(config)),
      reader_(config, engine),
      driver_(engine, config.max_queued_requests, std::move(on_failure)) {}

std::optional<Reply> Api::Screen(const Call& call) {
  const std::string_view route = RouteOf(call.path);
  try {
    if (!key_.empty() && route != kHealth && route != kMetrics && !Carries(call.authorization, key_)) {
      throw ApiError(401, "the API key is missing or wrong. Send it as Authorization: Bearer KEY", {},
                     "invalid_api_key");
    }
    if (route == kOther) {
      throw ApiError(404,
                     fmt::format("there is no such path. This server has {}, {}, {}, {} and {}", kChat, kCompletions,
                                 kModels, kHealth, kMetrics),
                     {}, "unknown_url");
    }
    if ((call.method == "HEAD" ? "GET" : call.method) != MethodOf(route)) {
      throw ApiError(405, fmt::format("{} takes only {}", route, MethodOf(route)), {}, "method_not_allowed");
    }
    if (call.method == "POST") {
      RequireOpen();
      return std::nullopt;
    }
    Reply reply = Get(route, call.path);
    metrics_.CountRequest(route, reply.status);
    return reply;
  } catch (const std::exception&) {
    return Refuse(route, CurrentError());
  }
}

Reply Api::Complete(const Call& call) {
  const std::string_view route = RouteOf(call.path);
  const Clock::time_point start = Clock::now();
  try {
    Order order = route == kChat ? reader_.ReadChat(call.body) : reader_.ReadCompletion(call.body);
    const bool stream = order.stream;
    const auto session = std::make_shared<Session>(*this, route, std::move(order), start);
    if (!stream) return session->Whole(call.client_left);
    return {.type = "text/event-stream; charset=utf-8", .headers = {{"Cache-Control", "no-cache"}}, .more = [session] {
              return session->More();
            }};
  } catch (const std::exception&) {
    return Refuse(route, CurrentError());
  }
}

Reply Api::Refuse(std::string_view path, const ApiError& error) {
  const std::string_view route = RouteOf(path);
  metrics_.CountRequest(route, error.status);
  // A client's fault may quote its prompt, which does not belong in a log.
  Log("{} {}{}", route, error.status, error.status == 500 ? fmt::format(": {:?}", error.what()) : "");
  Reply reply = ReplyOf(error);
  if (error.status == 401) reply.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (error.status == 405) reply.headers.emplace_back("Allow", MethodOf(route));
  if (error.status == 429) reply.headers.emplace_back("Retry-After", "1");
  return reply;
}

void Api::CancelAll() { driver_.Close(Stopping()); }

void Api::RequireSound() const {
  const std::optional<ApiError> why = driver_.closed();
  if (why && why->status == 500) throw ApiError(*why);
}

Reply Api::Get(std::string_view route, std::string_view path) const {
  if (route == kMetrics) return {.body = MetricsText(), .type = kPrometheusType};
  const auto describe = [&](const std::string& model) { return ModelBody(model, started_, engine_.max_length()); };
  if (route == kModel) return {.body = describe(reader_.models()[reader_.RequireModel(path.substr(kModel.size()))])};
  if (route == kModels) {
    std::string list;
    for (const std::string& model : reader_.models()) list += (list.empty() ? "" : ",") + describe(model);
    return {.body = R"({"object":"list","data":[)" + list + "]}"};
  }
  RequireOpen();
  return {.body = R"({"status":"ok"})"};
}

void Api::RequireOpen() const {
  RequireSound();
  if (draining_) throw Stopping();
}

std::string ApiKeyOf(const Config& config) {
  const bool in_config = config.IsSet("api_key") || !config.api_key.empty();
  const char* variable = std::getenv("WEFT_API_KEY");
  if (!in_config && variable == nullptr) return {};
  // An empty one is most often a shell's unset variable, and must not open the server to all.
  const std::string key = in_config ? config.api_key : variable;
  Require<UsageError>(
      !key.empty() && std::ranges::all_of(key, [](char letter) { return letter > ' ' && letter <= '~'; }),
      "{} must be ASCII without spaces, and not empty. For no key, leave it out",
      in_config ? "api_key" : "WEFT_API_KEY");
  return key;
}

}  // namespace weft

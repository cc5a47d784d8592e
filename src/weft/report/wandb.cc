#include "weft/report/wandb.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <random>
#include <utility>

#include "weft/base/environment.h"
#include "weft/base/error.h"
#include "weft/base/log.h"

namespace weft {
namespace {

constexpr int kWandbFileVersion = 1;
constexpr int kClientPatienceSeconds = 60;

// The working folder is kept off the path, since W&B leaves a folder named wandb there.
constexpr const char* kStartClient =
    "import sys; sys.path = list(filter(None, sys.path)); from weft._wandb import main; main()";

std::string WandbId(const WandbOptions& options) {
  const Path file = options.folder / "wandb.json";
  if (options.resumed && Inspect(file).exists()) {
    nlohmann::json kept = nlohmann::json::parse(ReadFile(file, 1 << 10), nullptr, false);
    Require(kept.is_object() && kept["version"] == kWandbFileVersion && kept["id"].is_string(),
            "{} is damaged, or from a later Weft. Remove it, and W&B gets a new run", file.string());
    return kept["id"];
  }
  std::random_device random;
  std::string id = fmt::format("{:08x}{:08x}", random(), random());
  WriteFile(file, nlohmann::json{{"version", kWandbFileVersion}, {"id", id}}.dump() + '\n');
  return id;
}

}  // namespace

// Unlike a pipe's, its writes raise no signal and can time out.
class WandbWriter::Socket {
 public:
  Socket() {
    const int made = socketpair(AF_UNIX, SOCK_STREAM, 0, ends_.data());
    Require(made == 0, "cannot make a socket: {}", std::strerror(errno));
    for (const int end : ends_) fcntl(end, F_SETFD, FD_CLOEXEC);
    const timeval patience{.tv_sec = kClientPatienceSeconds};
    setsockopt(ends_[0], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  }
  ~Socket() {
    close(ends_[0]);
    CloseTheirs();
  }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  int theirs() const { return ends_[1]; }
  void CloseTheirs() {
    if (ends_[1] >= 0) close(std::exchange(ends_[1], -1));
  }

  bool Send(const nlohmann::json& message) const {
    const std::string line = message.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace) + '\n';
    for (std::string_view rest = line; !rest.empty();) {
      const ssize_t sent = send(ends_[0], rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) return false;
      rest.remove_prefix(std::max<ssize_t>(sent, 0));
    }
    return true;
  }

  std::optional<std::string> ReadLine() const {
    std::string line;
    for (char letter = 0;;) {
      const ssize_t count = read(ends_[0], &letter, 1);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return std::nullopt;
      if (letter == '\n') return line;
      line += letter;
    }
  }

 private:
  std::array<int, 2> ends_{};
};

WandbWriter::WandbWriter(const WandbOptions& options) : socket_(std::make_unique<Socket>()) {
  const std::string python = Variable({"WEFT_PYTHON"});
  Require<UsageError>(!python.empty(),
                      "enable_wandb needs Weft's Python package, with its extra `wandb`. Use that package's weft "
                      "command, or set WEFT_PYTHON to the Python that has it");
  client_.emplace(std::vector<std::string>{"/usr/bin/env", python, "-c", kStartClient}, socket_->theirs(),
                  socket_->theirs());
  socket_->CloseTheirs();
  socket_->Send({{"project", options.project},
                 {"name", options.name},
                 {"id", WandbId(options)},
                 {"folder", IsUrl(options.folder) ? "" : options.folder.string()},
                 {"config", options.config}});
  const std::string fault = socket_->ReadLine().value_or(python + " could not run Weft's package. See WEFT_PYTHON");
  Require<UsageError>(fault.empty(), "enable_wandb: {}", fault);
}

WandbWriter::~WandbWriter() {
  if (!socket_ || !socket_->Send({{"status", std::uncaught_exceptions() > 0 ? 1 : 0}})) return;
  socket_.reset();
  client_->Wait();
}

void WandbWriter::Write(int64_t step, const Metrics& metrics) {
  std::map<std::string, std::string> texts;  // JSON has no NaN.
  for (const auto& [tag, value] : metrics) texts[tag] = fmt::to_string(value);
  if (!socket_ || socket_->Send({{"step", step}, {"metrics", texts}})) return;
  socket_.reset();
  Log("warning: the client of Weights & Biases has stopped, and gets no metrics from step {} on", step);
}

}  // namespace weft

#include "weft/train/elastic.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <deque>
#include <functional>
#include <thread>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/process.h"
#include "weft/cluster/cluster.h"
#include "weft/report/metrics.h"
#include "weft/report/progress.h"
#include "weft/train/interrupt.h"

namespace weft {
namespace {

constexpr double kAnswerSeconds = 30;

// False if a signal came first.
bool WaitUntil(double seconds, const std::function<bool()>& done) {
  for (const Stopwatch clock; !done() && clock.seconds() < seconds && PendingInterrupt() == 0;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return PendingInterrupt() == 0;
}

struct Host {
  std::string name;
  int64_t ranks = 1;
};

Host ParseHost(const std::string& text) {
  const size_t colon = text.find(':');
  char* end = nullptr;
  const int64_t ranks = colon == text.npos ? 1 : std::strtol(&text[colon + 1], &end, 10);
  Require<UsageError>(colon > 0 && ranks > 0 && ranks <= 1 << 16 && (end == nullptr || *end == '\0'),
                      "elastic_hosts has {}. Write NAME or NAME:RANKS", text);
  return {text.substr(0, colon), ranks};
}

class Supervisor {
 public:
  Supervisor(const Config& config, std::span<const std::string> args) : config_(config) {
    for (const std::string& host : config.elastic_hosts) hosts_.push_back(ParseHost(host));
    fewest_ = config.elastic_min_slice_count < 0 ? std::ssize(hosts_) : config.elastic_min_slice_count;
    Require<UsageError>(hosts_.empty() || fewest_ <= std::ssize(hosts_),
                        "elastic_min_slice_count={} is more than the {} of elastic_hosts", fewest_, hosts_.size());
    for (const std::string& arg : args) {
      if (!arg.starts_with("elastic_enabled=")) train_.push_back(arg);
    }
    unsetenv("M_ELASTIC_ENABLED");
    train_.emplace_back("elastic_enabled=false");
    if (!config.IsSet("abort_on_hang")) train_.emplace_back("abort_on_hang=true");
  }

  int Run() {
    DeferInterrupts(false);
    std::optional<int64_t> failed_after;
    for (int64_t restarts = 0;; ++restarts) {
      const std::vector<Host> hosts = AwaitHosts();
      if (PendingInterrupt() != 0) break;
      const auto [status, last_step] = Attempt(hosts);
      if (status == 0 || status == 2) return status;  // A wrong config stays wrong.
      if (PendingInterrupt() != 0) break;
      const std::optional<int64_t> step = status == 1 ? last_step : std::nullopt;
      Require(!step || step != failed_after, "the run failed twice after step {}, so a restart would not help",
              step.value_or(0));
      failed_after = step;
      Require(restarts < config_.elastic_max_retries, "the run failed again, and elastic_max_retries={} are used up",
              config_.elastic_max_retries);
      Log("The run ended with status {}. Restart {} of at most {}", status, restarts + 1, config_.elastic_max_retries);
      if (!last_step) WaitUntil(std::min(std::exp2(restarts), 60.0), [] { return false; });
    }
    return 128 + PendingInterrupt();
  }

 private:
  // Only the launcher is read by the shell. The rest reaches the ranks word for word.
  std::vector<std::string> CommandOn(const std::vector<Host>& hosts, const std::vector<std::string>& words) const {
    std::vector<std::string> command, places;
    int64_t ranks = 0;
    for (const Host& host : hosts) {
      places.push_back(fmt::format("{}:{}", host.name, host.ranks));
      ranks += host.ranks;
    }
    if (ranks > 0) {
      command = {"/bin/sh", "-c", fmt::format("exec {} \"$@\"", config_.elastic_launcher), "sh"};
      command.insert(command.end(), {"--host", fmt::format("{}", fmt::join(places, ",")), "-n", std::to_string(ranks)});
    }
    command.push_back(program_);
    command.insert(command.end(), words.begin(), words.end());
    return command;
  }

  std::vector<Host> AwaitHosts() const {
    for (const Stopwatch clock;;) {
      std::deque<Process> probes;
      for (const Host& host : hosts_) probes.emplace_back(CommandOn({{host.name}}, {"--version"}), true);
      const auto ended = [](Process& probe) { return probe.Poll().has_value(); };
      if (!WaitUntil(kAnswerSeconds, [&] { return std::ranges::all_of(probes, ended); }) || hosts_.empty()) return {};
      std::vector<Host> present;
      std::vector<std::string> absent;
      for (size_t i = 0; i < hosts_.size(); ++i) {
        probes[i].Poll() == 0 ? present.push_back(hosts_[i]) : absent.push_back(hosts_[i].name);
      }
      const bool enough = std::ssize(present) >= fewest_;
      if (!absent.empty())
        Log("No answer from {}. {}", fmt::join(absent, ", "), enough ? "Going on without" : "Waiting");
      if (enough) return present;
      Require(
          clock.seconds() < config_.elastic_timeout_seconds,
          "only {} of elastic_hosts answered in elastic_timeout_seconds={}, and {} are needed. Try `{} --host {} -n 1 "
          "{} --version`, or lower elastic_min_slice_count",
          present.size(), config_.elastic_timeout_seconds, fewest_, config_.elastic_launcher, absent[0], program_);
      WaitUntil(std::min(5.0, config_.elastic_timeout_seconds), [] { return false; });
    }
  }

  // The status, and the last step if it took any.
  std::pair<int, std::optional<int64_t>> Attempt(const std::vector<Host>& hosts) const {
    const std::optional<LastRecord> before = FindLastRecord(config_.RunFolder() / "metrics.jsonl");
    Process run(CommandOn(hosts, train_));
    // SIGUSR1 is the one signal that mpirun passes on without killing the ranks.
    if (!WaitUntil(HUGE_VAL, [&] { return run.Poll().has_value(); })) run.Signal(SIGUSR1);
    const int status = run.Wait();
    const std::optional<LastRecord> after = FindLastRecord(config_.RunFolder() / "metrics.jsonl");
    return {status, after && after != before ? std::optional(after->step) : std::nullopt};
  }

  const Config& config_;
  std::string program_ = ProgramPath();
  std::vector<std::string> train_{"train"};
  std::vector<Host> hosts_;
  int64_t fewest_;
};

}  // namespace

int Supervise(const Config& config, std::span<const std::string> args) {
  Require<UsageError>(cluster::Size() == 1,
                      "with elastic_enabled, Weft starts the ranks itself, as it must outlive them. Leave out the "
                      "launcher, and name the machines in elastic_hosts, as in elastic_hosts=[a:4,b:4]");
  Require<UsageError>(config.enable_checkpointing, "elastic_enabled needs enable_checkpointing=true");
  return Supervisor(config, args).Run();
}

}  // namespace weft

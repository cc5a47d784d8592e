#include "weft/train/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <map>
#include <string_view>

#include "weft/cluster/agree.h"

namespace weft {
namespace {

std::atomic<int> pending{0};
std::atomic<bool> announces{false};
std::atomic<int64_t> first_milliseconds{0};

std::map<int, struct sigaction> displaced;

void OnSignal(int signal) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t milliseconds = now.tv_sec * 1000 + now.tv_nsec / 1000000;
  if (int none = 0; pending.compare_exchange_strong(none, signal)) {
    first_milliseconds = milliseconds;
    constexpr std::string_view kNotice = "\nStopping after this step. Ctrl-C again quits without saving.\n";
    [[maybe_unused]] const ssize_t written = announces ? write(STDERR_FILENO, kNotice.data(), kNotice.size()) : 0;
  } else if (signal == SIGINT && milliseconds - first_milliseconds > 1000) {  // Launchers pass one Ctrl-C on twice.
    _exit(128 + signal);
  }
}

}  // namespace

void DeferInterrupts(bool announce) {
  announces = announce && cluster::IsFirst();
  struct sigaction action{};
  action.sa_handler = OnSignal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) {
    struct sigaction before{};
    sigaction(signal, &action, &before);
    displaced.try_emplace(signal, before);
    if (signal == SIGHUP && before.sa_handler == SIG_IGN) sigaction(signal, &before, nullptr);  // Under nohup.
  }
}

void RestoreInterrupts() {
  for (const auto& [signal, action] : displaced) sigaction(signal, &action, nullptr);
  displaced.clear();
  pending = 0;
}

int PendingInterrupt() { return pending; }

}  // namespace weft

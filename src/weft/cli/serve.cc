#include <unistd.h>

#include <array>
#include <csignal>
#include <ranges>

#include "weft/base/log.h"
#include "weft/cli/commands.h"
#include "weft/cli/model_arguments.h"
#include "weft/pretrained/with_adapters.h"
#include "weft/report/prometheus.h"
#include "weft/serve/http.h"

namespace weft {
namespace {

// Writing to a pipe is one of the few things that a signal's handler may do on every system.
std::array<int, 2> stop_pipe;
void AskToStop() { [[maybe_unused]] const ssize_t written = write(stop_pipe[1], "", 1); }

// A second Ctrl-C ends the program at once. A second SIGTERM does not, since launchers often pass one on twice.
void StopOnSignals() {
  struct sigaction action{};
  action.sa_handler = [](int) { AskToStop(); };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  action.sa_flags |= SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

int ServeCommand(std::span<const std::string> args) {
  auto [config, model] = ReadModelArguments("serve", args);
  if (config.served_model_name.empty()) config.served_model_name = ModelSource(args, config);
  const bool open = ApiKeyOf(config).empty();
  HttpServer server(config);  // A port in use is reported before the weights are read.
  model = WithServedAdapters(std::move(model), config);
  const std::unique_ptr<Engine> engine = OpenEngine(config, *model);
  Require(pipe(stop_pipe.data()) == 0, "cannot make a pipe: too many files are open");
  Api api(config, *engine, AskToStop);
  StopOnSignals();
  if (open && !config.host.starts_with("127.") && config.host != "localhost" && config.host != "::1") {
    Log("warning: anybody who can reach {} may use this server. Set WEFT_API_KEY or api_key", config.host);
  }

  std::unique_ptr<PageServer> metrics;
  if (config.prometheus_port > 0)
    metrics = ServePrometheus(config.host, config.prometheus_port, [&api] { return api.MetricsText(); });
  server.Start(api);
  Log("Serving {} at {}/v1", config.served_model_name, server.url());
  for (const ServedAdapter& adapter : model->adapters() | std::views::drop(1)) {
    Log("  and the adapter {}, of rank {}", adapter.name, adapter.end - adapter.first);
  }
  for (char byte = 0; read(stop_pipe[0], &byte, 1) != 1;) {
  }
  Log("Stopping. Requests under way have {} s to end", config.drain_timeout_seconds);
  server.Stop();
  api.RequireSound();
  return 0;
}

}  // namespace weft

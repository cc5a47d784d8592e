#include "weft/serve/metrics.h"

#include "weft/report/prometheus.h"

namespace weft {

void ServerMetrics::Histogram::Add(double seconds) {
  for (size_t i = 0; i < kBounds.size(); ++i) within[i] += seconds <= kBounds[i] ? 1 : 0;
  ++count;
  sum += seconds;
}

std::string ServerMetrics::Histogram::Text(std::string_view name, std::string_view help) const {
  std::string text = PrometheusHeading(name, "histogram", help);
  for (size_t i = 0; i < kBounds.size(); ++i) {
    text += fmt::format("weft_{}_bucket{{le=\"{}\"}} {}\n", name, kBounds[i], within[i]);
  }
  return text +
         fmt::format("weft_{0}_bucket{{le=\"+Inf\"}} {1}\nweft_{0}_sum {2}\nweft_{0}_count {1}\n", name, count, sum);
}

void ServerMetrics::CountRequest(std::string_view route, int status) {
  const std::scoped_lock lock(mutex_);
  ++requests_[{route, status}];
}

void ServerMetrics::TimeCompletion(double first_token_seconds, double seconds) {
  const std::scoped_lock lock(mutex_);
  first_token_.Add(first_token_seconds);
  duration_.Add(seconds);
}

std::string ServerMetrics::Text(const Driver::Load& load) const {
  std::string text;
  const auto show = [&](std::string_view name, int64_t value, std::string_view help) {
    text += PrometheusHeading(name, name.ends_with("_total") ? "counter" : "gauge", help);
    text += fmt::format("weft_{} {}\n", name, value);
  };
  const EngineStats& engine = load.engine;
  show("completions_queued", load.places, "Completions that count against max_queued_requests.");
  show("completions_running", engine.running, "Completions that the engine works on.");
  show("completions_waiting", engine.waiting, "Completions that wait for their turn or for pages.");
  show("kv_pages_used", engine.used_pages, "Pages that completions hold.");
  show("kv_pages_cached", engine.cached_pages, "Pages that hold a prefix which nobody uses now.");
  show("kv_pages_free", engine.free_pages, "The other pages.");
  show("steps_total", engine.steps, "Runs of the model.");
  show("prompt_tokens_total", engine.prompt_tokens, "Tokens of prompts.");
  show("cached_prompt_tokens_total", engine.cached_prompt_tokens, "Those that the prefix cache had.");
  show("generated_tokens_total", engine.generated_tokens, "New tokens.");
  show("preemptions_total", engine.preemptions, "Times that a completion gave up its pages.");
  show("drafted_tokens_total", engine.drafted_tokens, "Tokens that speculation guessed.");
  show("accepted_tokens_total", engine.accepted_tokens, "Those that were right.");

  const std::scoped_lock lock(mutex_);
  text += PrometheusHeading("requests_total", "counter", "Requests by route and status; 499 is a client that left.");
  for (const auto& [labels, count] : requests_) {
    text += fmt::format("weft_requests_total{{route=\"{}\",status=\"{}\"}} {}\n", labels.first, labels.second, count);
  }
  return text +
         first_token_.Text("time_to_first_token_seconds", "From a request's arrival, for those that ended well.") +
         duration_.Text("request_duration_seconds", "The same, to its last token.");
}

}  // namespace weft

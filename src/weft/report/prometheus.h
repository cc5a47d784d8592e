#pragma once

#include <functional>
#include <memory>

#include "weft/report/metrics.h"
#include "weft/report/page_server.h"

// Prometheus's text format, in which every name starts with weft_.
namespace weft {

inline constexpr const char* kPrometheusType = "text/plain; version=0.0.4";

std::string PrometheusHeading(std::string_view name, std::string_view type, std::string_view help);

// A gauge for each metric: learning/loss is weft_learning_loss, and activ_mean/layer_003 is weft_activ_mean{layer="3"}.
std::string PrometheusGauges(const Metrics& metrics, std::string_view run_name);

// Serves `text` at /metrics of the config's prometheus_port, and logs where.
std::unique_ptr<PageServer> ServePrometheus(const std::string& host, int64_t port, std::function<std::string()> text);

}  // namespace weft

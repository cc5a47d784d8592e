#include "weft/report/prometheus.h"

#include <algorithm>
#include <cmath>

#include "weft/base/log.h"

namespace weft {
namespace {

std::string LabelText(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '\\' || c == '"' || c == '\n') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
  }
  return escaped;
}

std::string GaugeName(std::string tag) {
  std::ranges::replace_if(tag, [](unsigned char c) { return c >= 0x80 || std::isalnum(c) == 0; }, '_');
  return tag;
}

std::string SampleValue(double value) {
  if (std::isfinite(value)) return fmt::to_string(value);
  return std::isnan(value) ? "NaN" : value > 0 ? "+Inf" : "-Inf";
}

}  // namespace

std::string PrometheusHeading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP weft_{0} {1}\n# TYPE weft_{0} {2}\n", name, help, type);
}

std::string PrometheusGauges(const Metrics& metrics, std::string_view run_name) {
  constexpr std::string_view kLayer = "/layer_";
  std::map<std::string, std::string> gauges;
  for (const auto& [tag, value] : metrics) {
    const size_t layer = tag.starts_with("activ_") ? tag.find(kLayer) : tag.npos;
    const std::string name = GaugeName(tag.substr(0, layer));
    std::string labels = fmt::format("run_name=\"{}\"", LabelText(run_name));
    if (layer != tag.npos)
      labels += fmt::format(",layer=\"{}\"", std::strtol(&tag[layer + kLayer.size()], nullptr, 10));
    std::string& gauge = gauges[name];
    if (gauge.empty()) gauge = PrometheusHeading(name, "gauge", "The run's latest value.");
    gauge += fmt::format("weft_{}{{{}}} {}\n", name, labels, SampleValue(value));
  }
  std::string text;
  for (const auto& [name, gauge] : gauges) text += gauge;
  return text;
}

std::unique_ptr<PageServer> ServePrometheus(const std::string& host, int64_t port, std::function<std::string()> text) {
  const auto get = [text = std::move(text)](const PageServer::Request& request) -> PageServer::Page {
    if (request.path == "/metrics") return {text(), kPrometheusType};
    return {.body = "The metrics are at /metrics\n", .status = 404};
  };
  auto server = std::make_unique<PageServer>(host, static_cast<int>(port), "prometheus_port=NUMBER", get);
  Log("Metrics for Prometheus are at {}/metrics", server->url());
  return server;
}

}  // namespace weft

#include "weft/plan/describe.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "weft/base/memory.h"
#include "weft/config/overrides.h"
#include "weft/lora/adapted_model.h"
#include "weft/models/model.h"
#include "weft/report/table.h"
#include "weft/sharding/mesh_config.h"

namespace weft {
namespace {

using Json = nlohmann::ordered_json;

std::vector<std::pair<std::string, int64_t>> MemoryParts(const Plan& plan) {
  return {{"weights", plan.memory.weights},
          {"optimizer", plan.memory.optimizer},
          {"gradients", plan.memory.gradients},
          {"activations", plan.memory.activations},
          {"program", plan.program_bytes}};
}

std::string Gigabytes(int64_t bytes) { return fmt::format("{:.3f} GB", static_cast<double>(bytes) / 1e9); }

std::string Seconds(double seconds) {
  return seconds < 1 ? fmt::format("{:.1f} ms", 1e3 * seconds) : fmt::format("{:.2f} s", seconds);
}

Json ToJson(const Planner& planner, const Plan& plan) {
  const Config& c = plan.config;
  Json mesh = Json::object();
  for (const Mesh::Axis& axis : MeshOf(c).axes) {
    if (axis.ici * axis.dcn > 1) mesh[axis.name] = {{"ici", axis.ici}, {"dcn", axis.dcn}};
  }
  Json memory;
  for (const auto& [part, bytes] : MemoryParts(plan)) memory[part] = bytes;
  Json collectives = Json::array();
  for (const auto& [key, traffic] : plan.cost.traffic()) {
    collectives.push_back({{"collective", key.first},
                           {"axes", key.second},
                           {"calls", traffic.calls},
                           {"bytes", std::llround(traffic.bytes)},
                           {"estimated_seconds", traffic.seconds}});
  }
  return {{"hardware", planner.hardware()},
          {"devices", c.device_count},
          {"mesh", mesh},
          {"parameters", CountParameters(ModelWeights(c))},
          {"per_device_batch_size", c.per_device_batch_size},
          {"rows_per_step", c.StepRows()},
          {"max_target_length", c.max_target_length},
          {"remat_policy", c.remat_policy},
          {"memory", memory},
          {"state_bytes_per_device", plan.memory.state()},
          {"offloaded_state_bytes_per_device", plan.memory.offloaded},
          {"memory_bytes_per_device", plan.bytes()},
          {"available_bytes_per_device", plan.room + plan.program_bytes},
          {"tflops_per_device", CountFlops(c).total() / 1e12},
          {"executed_tflops_per_device", plan.cost.flops() / 1e12},
          {"collectives", collectives},
          {"estimated_compute_seconds", plan.cost.compute_seconds()},
          {"estimated_network_seconds", plan.cost.network_seconds()},
          {"estimated_step_seconds", plan.cost.seconds()},
          {"estimated_tokens_per_second_per_device", plan.tokens_per_second()},
          {"fits", plan.fits()}};
}

std::string MemoryTable(const Plan& plan) {
  TableRows rows{{"Memory on a device", ""}};
  const auto add = [&](const std::string& part, int64_t bytes) { rows.push_back({"  " + part, Gigabytes(bytes)}); };
  for (const auto& [part, bytes] : MemoryParts(plan)) {
    if (part != "program" || bytes > 0) add(part, bytes);
    if (part == "weights" && bytes >= 1 << 30)
      rows.back()[0] += fmt::format(" ({:.1f} GiB)", static_cast<double>(bytes) / (1 << 30));
    if (part == "optimizer") add("  (state, the two together)", plan.memory.state());
  }
  add("total", plan.bytes());
  if (plan.memory.offloaded > 0) add("state on its host", plan.memory.offloaded);
  return FormatTable(rows, 1);
}

std::string TrafficTable(const Cost& cost) {
  TableRows rows{{"Sent by a device in a step", "axes", "calls", "bytes", "time"}};
  for (const auto& [key, traffic] : cost.traffic()) {
    rows.push_back({"  " + key.first, key.second, fmt::format("{:.0f}", std::ceil(traffic.calls)),
                    DescribeBytes(std::llround(traffic.bytes)), Seconds(traffic.seconds)});
  }
  return rows.size() == 1 ? "" : FormatTable(rows, 2) + "\n";
}

std::string Verdict(const Plan& plan) {
  const char* next = plan.fits() ? " That is close for an estimate; `weft compile` gives XLA's own figure."
                                 : " Add --search to look for what does.";
  return fmt::format("It {}: {} of the {} that a device has free.{}\n", plan.fits() ? "fits" : "does not fit",
                     Gigabytes(plan.bytes()), Gigabytes(plan.room + plan.program_bytes),
                     plan.fits_safely() ? "" : next);
}

}  // namespace

std::string DescribePlan(const Planner& planner, const Plan& plan, Format format) {
  if (format == Format::kJson) return ToJson(planner, plan).dump(2) + "\n";
  const Config& c = plan.config;
  const Cost& cost = plan.cost;
  TableRows heading{{"Hardware", planner.hardware()},
                    {"Mesh", MeshOf(c).Describe()},
                    {"Parameters", WithCommas(CountParameters(ModelWeights(c)))},
                    {"Step", fmt::format("{} rows of {} tokens, with remat_policy={}", c.StepRows(),
                                         c.max_target_length, c.remat_policy)}};
  if (c.lora_rank > 0) heading.push_back({"LoRA", DescribeAdapter(c)});
  return fmt::format(
      "{}\n{}\n{}TFLOPs on a device in a step: {:.4g}, or {:.4g} with what is computed again.\n"
      "Step time, a roofline estimate: {} ({} computing, {} sending), or {} tokens/s on a device.\n{}",
      FormatTable(heading, 2), MemoryTable(plan), TrafficTable(cost), CountFlops(c).total() / 1e12, cost.flops() / 1e12,
      Seconds(cost.seconds()), Seconds(cost.compute_seconds()), Seconds(cost.network_seconds()),
      WithCommas(std::llround(plan.tokens_per_second())), Verdict(plan));
}

std::string DescribeSearch(const Planner& planner, const Config& config, const std::vector<Plan>& plans,
                           Format format) {
  // What the search chose is always spelled out, since training might choose otherwise.
  Config unsettled = config;
  if (!config.IsSet("remat_policy")) unsettled.remat_policy.clear();
  if (!config.IsSet("per_device_batch_size")) unsettled.per_device_batch_size = 0;
  Json list = Json::array();
  TableRows rows{{"overrides", "memory", "rows", "step", "tokens/s"}};
  for (const Plan& plan : plans) {
    const std::string overrides = Overrides(unsettled, plan.config);
    list.emplace_back(ToJson(planner, plan))["overrides"] = overrides;
    rows.push_back({overrides.empty() ? "(none)" : overrides, Gigabytes(plan.bytes()),
                    std::to_string(plan.config.StepRows()), Seconds(plan.cost.seconds()),
                    WithCommas(std::llround(plan.tokens_per_second()))});
  }
  if (format == Format::kJson) return Json{{"fits", !plans.empty()}, {"plans", list}}.dump(2) + "\n";
  if (plans.empty()) {
    return fmt::format(
        "Nothing that was tried is sure to fit on {}. Take more devices, leave more keys unset, shorten "
        "max_target_length, or "
        "keep less on a device (optimizer_memory_host_offload=true, weight_dtype=bfloat16).\n",
        planner.hardware());
  }
  return fmt::format(
      "What fits on {}, the fastest first. Memory and tokens/s are for a device; times are roofline estimates.\n\n{}\n"
      "Of these keys, only per_device_batch_size changes what the model learns.\n",
      planner.hardware(), FormatTable(rows, 1));
}

}  // namespace weft

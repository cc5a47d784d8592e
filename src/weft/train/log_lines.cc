#include "weft/train/log_lines.h"

#include <algorithm>

#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/base/version.h"
#include "weft/cluster/cluster.h"
#include "weft/lora/adapted_model.h"
#include "weft/models/model.h"
#include "weft/sharding/mesh_config.h"

namespace weft {
namespace {

// What a method or a model adds to MaxText's line: the metrics under `prefix` that lie in a group of their own.
std::string Further(const Metrics& metrics, std::string_view prefix, std::string_view sign) {
  std::string text;
  for (const auto& [full, value] : metrics) {
    const std::string_view name = std::string_view(full).substr(prefix.size());
    const std::string_view group = name.substr(0, name.find('/'));
    if (group == name || group == "learning" || group == "perf" || group == "optim") continue;
    if (group.starts_with("activ_")) continue;  // Three for each layer would be too many for a line.
    text += fmt::format(", {}{}{:.3f}", name, sign, value);
  }
  return text;
}

}  // namespace

void LogPlan(const Config& config, const TrainStep& step, const Backend& backend) {
  if (config.log_config) {
    const auto defaults = Config().Values();
    for (const auto& [key, value] : config.Values()) {
      if (value != defaults.at(key)) Log("Config param {}: {}", key, value);
    }
  }
  const int64_t parameters = CountParameters(ModelWeights(config));
  const StepFlops flops = CountFlops(config);
  Log("number parameters: {:.3f} billion ({})", static_cast<double>(parameters) / 1e9, parameters);
  if (config.lora_rank > 0) Log("LoRA trains {}", DescribeAdapter(config));
  if (config.lora_frozen_rank > 0)
    Log("The loaded adapters, of rank {}, stay frozen beside it", config.lora_frozen_rank);
  Log("Per train step:\n Total TFLOPs: {:.2f} \n split as {:.2f}% learnable weight flops and {:.2f}% attention flops",
      flops.total() / 1e12, 100 * flops.weights / flops.total(), 100 * flops.attention / flops.total());
  Log("System Information: Weft Version: {}", Version());
  Log("Device: {}", backend.Describe());
  if (config.device_count > 1) {
    Log("Mesh: {}, over {} devices in {} process{}, with {} rows a step", MeshOf(config).Describe(),
        config.device_count, cluster::Size(), cluster::Size() == 1 ? "" : "es", config.StepRows());
  }
  if (config.debug_sharding) LogLine(DescribeShardings(config, step.weights()));
  Log("Memory{}: {} for weights and optimizer state, {} for gradients and activations, with remat_policy={}",
      config.device_count > 1 ? " on each device" : "", DescribeBytes(step.state_bytes()),
      DescribeBytes(step.working_bytes()), config.remat_policy);
  // As MaxText words it, for whatever reads its logs.
  const auto state = static_cast<double>(step.state_bytes()), total = static_cast<double>(backend.total_bytes());
  Log("Using (GB) {:.2f} / {:.2f} ({:.6f}%) for that state, and {:.6f}% in a step", state / 0x1p30, total / 0x1p30,
      100 * state / total, 100 * (state + static_cast<double>(step.working_bytes())) / total);
}

void LogStep(int64_t step, const Metrics& m) {
  if (m.contains("rl/reward")) {
    return Log(
        "completed step: {}, seconds: {:.3f}, reward: {:.3f}, length: {:.1f}, finished: {:.0f}%, loss: {:.4f}, {}"
        "clipped: {:.1f}%, log_prob_gap: {:.1e}",
        step, m.at("perf/step_time_seconds"), m.at("rl/reward"), m.at("rl/completion_length"),
        100 * m.at("rl/finished"), m.at("learning/loss"),
        m.contains("rl/kl") ? fmt::format("kl: {:.4f}, ", m.at("rl/kl")) : "", 100 * m.at("rl/clipped"),
        m.at("rl/log_prob_gap"));
  }
  std::string side_losses;
  for (const std::string name : {"moe_lb_loss", "mtp_loss", "indexer_loss"}) {
    if (m.contains("learning/" + name)) side_losses += fmt::format(", {}: {:.6f}", name, m.at("learning/" + name));
  }
  Log("completed step: {}, seconds: {:.3f}, TFLOP/s/device: {:.3f}, Tokens/s/device: {:.3f}, total_weights: {:.0f}, "
      "loss: {:.3f}, lm_loss: {:.3f}, perplexity: {:.3f}{}{}",
      step, m.at("perf/step_time_seconds"), m.at("perf/per_device_tflops_per_sec"),
      m.at("perf/per_device_tokens_per_sec"), m.at("learning/total_weights"), m.at("learning/loss"),
      m.at("learning/lm_loss"), m.at("learning/perplexity"), side_losses, Further(m, "", ": "));
}

void LogProfiledStep(int64_t step, const Metrics& m) {
  Log("completed profiler activation/deactivation step: {}, total_weights: {:.0f}, loss: {:.3f}", step,
      m.at("learning/total_weights"), m.at("learning/loss"));
}

void LogEvaluation(int64_t step, const Metrics& m) {
  if (m.contains("eval/reward")) {
    std::string shares;
    for (const std::string name : {"accuracy", "partial_accuracy", "format_accuracy", "finished"}) {
      if (m.contains("eval/" + name)) shares += fmt::format(", {}={:.1f}%", name, 100 * m.at("eval/" + name));
    }
    return Log("Evaluated {:.0f} held-out prompts {}: reward={:.3f}{}", m.at("eval/prompts"),
               step < 0 ? "before training" : fmt::format("after step {}", step), m.at("eval/reward"), shares);
  }
  std::string more;
  for (const std::string name : {"avg_z_loss", "avg_mtp_acceptance_rate_percent"}) {
    if (m.contains("eval/" + name)) more += fmt::format(", {}={:.3f}", name, m.at("eval/" + name));
  }
  Log("Completed eval after train step {}, loss={:.3f}, perplexity={:.3f}, total_weights={:.0f}{}{}", step,
      m.at("eval/avg_loss"), m.at("eval/avg_perplexity"), m.at("eval/total_weights"), more, Further(m, "eval/", "="));
}

void LogProfile(std::vector<OpTime> times, int64_t steps) {
  std::ranges::sort(times, std::greater(), &OpTime::seconds);
  double total = 0;
  for (const OpTime& time : times) total += time.seconds;
  Log("Time by operation, for one step (the mean of {}). Products are rows x columns x depth. threads is the share of "
      "them that had a task.",
      steps);
  Log("{:<36}{:>8}{:>11}{:>8}{:>10}{:>9}", "operation", "calls", "ms", "share", "GFLOP/s", "threads");
  for (const OpTime& time : times) {
    Log("{:<36}{:>8}{:>11.2f}{:>7.1f}%{:>10}{:>9}", time.label, time.calls / steps,
        1e3 * time.seconds / static_cast<double>(steps), 100 * time.seconds / total,
        time.flops > 0 ? fmt::format("{:.0f}", time.flops / time.seconds / 1e9) : "",
        time.places > 0 ? fmt::format("{}%", 100 * time.tasks / time.places) : "");
  }
}

}  // namespace weft

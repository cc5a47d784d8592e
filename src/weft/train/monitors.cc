#include "weft/train/monitors.h"

#include <chrono>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/cluster/agree.h"
#include "weft/models/model.h"

namespace weft {

Path TensorBoardFolder(const Config& config) {
  return config.tensorboard_dir.empty() ? config.RunFolder() / "tensorboard" : Path(config.tensorboard_dir);
}

Monitors::Monitors(const Config& config, int64_t first_step, bool evaluates_first) {
  if (!cluster::IsFirst()) return;
  if (config.prometheus_port > 0) {
    latest_ = {{"steps_planned", config.TotalSteps()}, {"steps_completed", first_step}};
    port_ = ServePrometheus(config.host, config.prometheus_port, [this, name = config.run_name] {
      const std::scoped_lock lock(latest_mutex_);
      return PrometheusGauges(latest_, name);
    });
  }
  if (config.enable_wandb) {
    wandb_.emplace(WandbOptions{.project = config.wandb_project_name,
                                .name = config.wandb_run_name.empty() ? config.run_name : config.wandb_run_name,
                                .folder = config.RunFolder(),
                                .resumed = first_step > 0,
                                .config = config.Values()});
  }
  if (!config.enable_tensorboard) return;
  try {
    std::map<std::string, std::string> texts = config.Values();
    texts["num_model_parameters"] = std::to_string(CountParameters(ModelWeights(config)));
    events_.emplace(TensorBoardFolder(config) / config.run_name, first_step, evaluates_first);
    events_->WriteTexts(first_step, texts);
  } catch (const Error& error) {
    Fail("{}. Set another tensorboard_dir, or enable_tensorboard=false", error.what());
  }
}

void Monitors::Write(int64_t step, const Metrics& metrics) {
  UseEvents([&] { events_->Write(step, metrics); });
  if (wandb_) wandb_->Write(step, metrics);
  if (!port_) return;
  const std::scoped_lock lock(latest_mutex_);
  for (const auto& [tag, value] : metrics) latest_[tag] = value;
  latest_["steps_completed"] = static_cast<double>(step + 1);
  latest_["last_record_timestamp_seconds"] =
      std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

void Monitors::Sync() {
  UseEvents([&] { events_->Sync(); });
}

// The events are a copy of the metrics, and not worth a run.
void Monitors::UseEvents(const std::function<void()>& use) {
  if (!events_ || events_failed_) return;
  try {
    use();
  } catch (const Error& error) {
    if (!events_failed_.exchange(true)) Log("warning: {}. TensorBoard gets no more events", error.what());
  }
}

}  // namespace weft

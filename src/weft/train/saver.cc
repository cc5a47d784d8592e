#include "weft/train/saver.h"

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/cluster/agree.h"
#include "weft/train/fit.h"

namespace weft {
namespace {

bool NeedsSnapshot(const Config& config, Backend& backend) {
  if (!config.enable_checkpointing || !config.async_checkpointing) return false;
  const Buffer buffer = backend.Zeros({kF32});
  const Array first = buffer->Read();
  return buffer->Read().data() == first.data();
}

}  // namespace

void FitSnapshot(Config& config, const TrainStep& step, Backend& backend) {
  if (!NeedsSnapshot(config, backend)) return;
  if (!cluster::Any(2 * step.state_bytes() + step.working_bytes() > Room(backend))) return;
  config.async_checkpointing = false;
  Log("note: a copy of the state ({}) does not fit in memory, so training waits while a checkpoint is written",
      DescribeBytes(step.state_bytes()));
}

Saver::Saver(const Config& config, const RunFolder& folder, const TrainStep& step, Backend& backend,
             std::function<void(const Path&)> write_extras)
    : config_(config), folder_(folder), step_(step), write_extras_(std::move(write_extras)) {
  if (config.enable_continuous_checkpointing && config.max_num_checkpoints_to_keep == 0) {
    Log("warning: every continuous checkpoint is kept. Set max_num_checkpoints_to_keep, or they will fill the disk");
  }
  if (!NeedsSnapshot(config, backend)) return;
  snapshot_.emplace(step.state(), config.enable_emergency_checkpoint,
                    config.threads > 0 ? static_cast<int>(config.threads) : AvailableCores());
  writing_ = std::async(std::launch::async, [this] { snapshot_->Prepare(); });
}

Saver::~Saver() {
  try {
    Finish();
  } catch (const std::exception& error) {  // Another fault is already ending the run.
    Log("warning: {}", error.what());
  }
}

std::optional<Tier> Saver::Due(int64_t step) {
  if (!config_.enable_checkpointing) return {};
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) Finish();
  const bool continuous = config_.enable_continuous_checkpointing;
  if (step == 0 ? config_.save_checkpoint_on_start : !continuous && step % config_.checkpoint_period == 0) {
    owes_local_ = false;
    return Tier::kDurable;
  }
  // The others never make training wait for a save that is under way.
  owes_local_ = owes_local_ || (config_.enable_emergency_checkpoint && step % config_.local_checkpoint_period == 0);
  if ((!continuous && !owes_local_) || cluster::Any(writing_.valid())) return {};
  if (continuous && (!owes_local_ || last_ == Tier::kLocal)) return Tier::kDurable;
  owes_local_ = false;
  return Tier::kLocal;
}

void Saver::Save(Tier tier, const Manifest& manifest, bool in_background) {
  Finish();
  last_ = tier;
  TrainState state = step_.state();
  if (in_background && snapshot_) state = snapshot_->Take(state);
  writing_ = std::async(std::launch::async, [this, tier, manifest, state = std::move(state)]() mutable {
    cluster::UseSecondChannel();
    // The copy from a device goes as soon as it is written.
    folder_.Save(tier, config_, manifest, std::exchange(state, {}), write_extras_);
  });
  if (!in_background) Finish();
}

void Saver::Finish() {
  if (writing_.valid()) writing_.get();
}

}  // namespace weft

#pragma once

#include "weft/data/batch.h"
#include "weft/pretrained/pretrained.h"
#include "weft/runtime/backend.h"
#include "weft/train/run_folder.h"

namespace weft {

class Rollouts;
class RowBatches;

// What a run reads.
struct Inputs {
  std::unique_ptr<BatchSource> train;
  std::unique_ptr<BatchSource> eval;   // Null if the run does not evaluate.
  std::optional<Tokenizer> tokenizer;  // Only the first process has it.
  std::map<std::string, std::string> fingerprints;
  std::shared_ptr<const RowBatches> rows;  // What `train` reads from. Null for synthetic data.
  Rollouts* rollouts = nullptr;            // `train` itself, with use_grpo. It evaluates too.
};

// Fails unless the config names something to train on.
void RequireData(const Config& config);

// Opens the data. For text, it also chooses the unset keys that follow from the data, the model and the memory, whose
// defaults suit a pod. `start` is where the weights come from, if not from the seed. Every process calls it.
Inputs OpenInputs(Config& config, const RunFolder& folder, const Pretrained* start, Backend& backend);

// What a new run would read from files, without its folder.
Inputs PreviewInputs(Config& config, const Pretrained* start, Backend& backend);

}  // namespace weft

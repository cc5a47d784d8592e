#include "weft/train/inputs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/random.h"
#include "weft/chat/chat_template.h"
#include "weft/cluster/agree.h"
#include "weft/config/data_keys.h"
#include "weft/data/inspect.h"
#include "weft/data/padded_batches.h"
#include "weft/data/read_ahead.h"
#include "weft/data/synthetic.h"
#include "weft/train/choices.h"
#include "weft/train/dataset.h"
#include "weft/train/fit.h"
#include "weft/train/global_batch.h"
#include "weft/train/media_columns.h"
#include "weft/train/rl_inputs.h"

namespace weft {
namespace {

// The fingerprints of files that are part of the config.
std::map<std::string, std::string> SettingsFiles(const Config& config) {
  if (config.quantization != "intmp") return {};
  return {{"quant_cfg_path", std::to_string(Random(0).Fork(ReadFile(config.quant_cfg_path, 1 << 20)).Bits(0))}};
}

constexpr int64_t kTokensPerBatch = 4096;    // Enough for the CPU's products to reach their full rate.
constexpr int64_t kTokensOfExamples = 2048;  // There are few of those, and they should make many steps.

std::optional<Tokenizer> GivenTokenizer(const Config& config, const Pretrained* start) {
  if (config.tokenizer_path.empty()) return start != nullptr ? start->LoadTokenizer() : std::nullopt;
  return start != nullptr ? TokenizerFor(config, *start) : Tokenizer::Load(config.tokenizer_path);
}

std::optional<Tokenizer> ChooseTokenizer(const Config& config, const Dataset& data, const Pretrained* start) {
  std::optional<Tokenizer> given = GivenTokenizer(config, start);
  if (given || !data.NeedsTokenizer()) return given;
  if (start != nullptr) return TokenizerFor(config, *start);  // It says what is missing.
  Tokenizer tokenizer = data.TrainTokenizer();
  Log("Trained a tokenizer of {} tokens on {}; each checkpoint keeps it", tokenizer.size(), TrainDataKey(config));
  return tokenizer;
}

// A narrow model gains little from a long context, and pays for it.
int64_t UsualLength(const Config& config, const Pretrained* start) {
  const auto by_width = std::clamp<int64_t>(std::bit_ceil<uint64_t>(config.emb_dim), 256, 2048);
  return start != nullptr ? std::min<int64_t>(start->config().max_target_length, 2048) : by_width;
}

// Examples do not see each other, so a longer row than the longest one needs would only make for fewer steps.
int64_t LengthForExamples(const Config& config, const Pretrained* start, int64_t longest) {
  const int64_t most =
      std::min<int64_t>(ContextOf(start != nullptr ? start->config() : config), config.use_dpo ? 4096 : 2048);
  return std::min<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(longest, 128)), most);
}

// A model that is taught to end its turn with a token must also be stopped by it.
void StopAtEndOfTurn(Config& config, const Dataset& train, const std::optional<Tokenizer>& tokenizer) {
  const std::optional<int32_t> end = train.end_of_turn();
  const bool missing =
      end && tokenizer && !config.IsSet("eos_token_ids") && std::ranges::count(EosIds(config, *tokenizer), *end) == 0;
  if (const int64_t id = cluster::Highest(missing ? *end : -1); id >= 0)
    config.eos_token_ids.push_back(std::to_string(id));
  if (missing) Log("The template ends a turn with {:?}, which joins eos_token_ids", tokenizer->Bytes(*end));
}

std::unique_ptr<BatchSource> Supply(std::shared_ptr<BatchSource> batches, int64_t workers, bool pads) {
  if (workers != 0) batches = std::make_shared<ReadAhead>(std::move(batches));
  return std::make_unique<PaddedBatches>(std::move(batches), pads);
}

// How many pieces a row has follows from its length, so at first it is known only whether it has any.
ByKind AnyPieces(const Dataset& data) {
  ByKind pieces = data.CountAttachments();
  for (int64_t& count : pieces) count = cluster::Any(count > 0) ? -1 : 0;
  return pieces;
}

std::unique_ptr<BatchSource> OpenEvaluation(Config& config, Dataset& data) {
  const auto batches = data.Batches(1);
  config.eval_patches_per_row = batches->MostPieces()[0];
  config.eval_chunks_per_row = batches->MostPieces()[1];
  batches->FillExtrasWith(MediaFiller(WithRoomOfEvaluation(config)));
  return Supply(batches, config.grain_worker_count_eval, config.generate_padding_batch_eval && config.eval_steps > 0);
}

// `run` is null if nothing is to be trained.
Inputs OpenFiles(Config& config, const RunFolder* run, const Pretrained* start, Backend& backend) {
  const bool resumed = run != nullptr && run->resumed() != nullptr;
  Dataset train(config, DataUse::kTraining);
  std::optional<Dataset> eval;
  if (!EvalDataKey(config).empty() && (config.eval_interval > 0 || !config.IsSet("eval_interval"))) {
    eval.emplace(config, DataUse::kEvaluation);
  }
  Inputs inputs{.fingerprints = SettingsFiles(config)};
  if (cluster::IsFirst()) inputs.tokenizer = WithGivenChatTemplate(ChooseTokenizer(config, train, start), config);

  const int64_t offered = inputs.tokenizer ? inputs.tokenizer->size() : 0;
  const int64_t limit = start != nullptr || config.IsSet("vocab_size") ? config.vocab_size : offered;
  int64_t needed = std::max(offered, train.Read(inputs.tokenizer, limit));
  if (eval) needed = std::max(needed, eval->Read(inputs.tokenizer, limit));
  StopAtEndOfTurn(config, train, inputs.tokenizer);
  if (TakesMedia(config)) MakeRoomFor(config, AnyPieces(train));
  Choices choices(config);
  if (start == nullptr) choices.Offer("vocab_size", cluster::Highest(needed));
  if (!resumed) {
    const int64_t fixed = cluster::Highest(train.FixedLength());
    const int64_t longest = cluster::Highest(train.LongestExample());
    const int64_t usual = longest > 0 ? LengthForExamples(config, start, longest) : UsualLength(config, start);
    choices.Offer("max_target_length", fixed > 0 ? fixed : usual);
    const int64_t tokens = longest > 0 ? kTokensOfExamples : kTokensPerBatch;
    choices.Offer("per_device_batch_size", std::max<int64_t>(tokens / config.max_target_length, 1));
    FitBatch(config, backend);
  }

  const bool counts_epochs = !config.IsSet("steps") && !config.IsSet("learning_rate_schedule_steps");
  const auto batches = train.Batches(counts_epochs || config.IsSet("num_epoch") ? config.num_epoch : 0);
  MakeRoomFor(config, batches->MostPieces());
  batches->FillExtrasWith(MediaFiller(config));
  inputs.fingerprints["train_files"] = batches->Fingerprint();
  if (batches->sources().size() > 1) inputs.fingerprints["the mixture's weights"] = batches->mixture().Fingerprint();
  if (run != nullptr) run->RequireSameInputs(inputs.fingerprints);

  const int64_t rows = batches->RowsIn(1);
  if (!resumed && !config.IsSet("per_device_batch_size")) {
    // A few pages of text should still make several steps.
    config.Choose("per_device_batch_size",
                  std::to_string(std::clamp<int64_t>(rows / 8 / config.device_count, 1,
                                                     config.BatchRows() / config.device_count)));
  }
  const int64_t rows_per_step = run != nullptr ? run->StepRows(config) : config.StepRows();
  const int64_t steps_of_data = StepsFor(config, rows_per_step, batches->RowsIn(config.num_epoch));
  choices.Offer("steps", counts_epochs ? steps_of_data : config.ScheduleSteps());
  if (eval) {
    choices.Offer("eval_interval", std::max<int64_t>(config.TotalSteps() / 10, 1));
    inputs.eval = OpenEvaluation(config, *eval);
  }

  for (const std::string& line : SummarizeData(*batches, config.max_target_length)) Log("Data: {}", line);
  choices.Report();
  if (config.IsSet("num_epoch") && config.TotalSteps() > steps_of_data) {
    Log("warning: num_epoch={} lasts {} steps, so the run will {} steps={}. Unset num_epoch to repeat the data",
        config.num_epoch, steps_of_data, config.generate_padding_batch_train ? "train on padding up to" : "end before",
        config.TotalSteps());
  } else if (!counts_epochs) {
    const double passes = static_cast<double>(config.TotalSteps() * rows_per_step) / static_cast<double>(rows);
    Log("{} steps {} the data {:.2f} times (epochs)", config.TotalSteps(), passes > 1 ? "repeat" : "read", passes);
  }
  inputs.rows = batches;
  inputs.train = Supply(batches, config.grain_worker_count, config.generate_padding_batch_train);
  return inputs;
}

}  // namespace

void RequireData(const Config& config) {
  const std::map<std::string, std::string> keys{{"hf", "hf_path"},
                                                {"grain", "grain_train_files"},
                                                {"c4_mlperf", "dataset_path"},
                                                {"olmo_grain", "olmo_index_path"}};
  if (config.dataset_type == "synthetic" || !TrainDataKey(config).empty()) return;
  if (keys.contains(config.dataset_type)) {
    Fail<UsageError>("there is nothing to train on: dataset_type={} needs {}", config.dataset_type,
                     keys.at(config.dataset_type));
  }
  Fail<UsageError>(
      "there is nothing to train on. Set train_files to files, folders or globs of text, or set "
      "dataset_type=synthetic");
}

Inputs PreviewInputs(Config& config, const Pretrained* start, Backend& backend) {
  return OpenFiles(config, nullptr, start, backend);
}

Inputs OpenInputs(Config& config, const RunFolder& folder, const Pretrained* start, Backend& backend) {
  if (config.use_grpo) return OpenRlInputs(config, folder, start, backend, SettingsFiles(config));
  if (config.dataset_type != "synthetic") return OpenFiles(config, &folder, start, backend);
  MakeRoomFor(config, {});
  const auto batches = [&] {
    return std::make_unique<SyntheticBatches>(config.vocab_size, config.packing ? config.max_segments_per_seq : 1);
  };
  Inputs inputs{.train = batches(), .eval = config.eval_interval > 0 ? batches() : nullptr};
  inputs.fingerprints = SettingsFiles(config);
  folder.RequireSameInputs(inputs.fingerprints);
  if (cluster::IsFirst()) inputs.tokenizer = WithGivenChatTemplate(GivenTokenizer(config, start), config);
  return inputs;
}

}  // namespace weft

#include "weft/train/inputs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/random.h"
#include "weft/cluster/agree.h"
#include "weft/data/shard_batches.h"
#include "weft/data/synthetic.h"
#include "weft/data/text_batches.h"
#include "weft/data/train_tokenizer.h"
#include "weft/train/fit.h"

namespace weft {
namespace {

// The fingerprints of files that are part of the config.
std::map<std::string, std::string> SettingsFiles(const Config& config) {
  if (config.quantization != "intmp") return {};
  return {{"quant_cfg_path", std::to_string(Random(0).Fork(ReadFile(config.quant_cfg_path, 1 << 20)).Bits(0))}};
}

constexpr int64_t kTokensPerBatch = 4096;  // Enough for the CPU's products to reach their full rate.

// Gives unset keys their values, and reports them.
class Choices {
 public:
  explicit Choices(Config& config) : config_(config) {}

  void Offer(std::string_view key, int64_t value) {
    if (config_.IsSet(key)) return;
    config_.Choose(key, std::to_string(value));
    keys_.emplace_back(key);
  }

  void Report() const {
    std::vector<std::string> settings;
    for (const std::string& key : keys_) settings.push_back(key + "=" + config_.Values().at(key));
    if (!settings.empty()) Log("Chosen for this data, model and machine: {}", fmt::join(settings, " "));
  }

 private:
  Config& config_;
  std::vector<std::string> keys_;
};

// What train_files or eval_files names: shards, or else text. Only the first process reads them through.
struct Files {
  Files(const Config& config, const Strings& patterns, const Strings& columns) : shards(patterns) {
    if (!cluster::IsFirst() || patterns.empty()) return;
    if (shards.files() > 0) {
      survey = shards.ReadAll(config.document_start_token);
    } else {
      corpus =
          Corpus({patterns, columns[0], config.text_encoding, config.base_output_directory, config.max_bad_records});
    }
  }

  Shards shards;
  Shards::Survey survey;
  std::optional<Corpus> corpus;
};

// For data that needs none.
std::optional<Tokenizer> GivenTokenizer(const Config& config, const Pretrained* start) {
  if (config.tokenizer_path.empty()) return start != nullptr ? start->LoadTokenizer() : std::nullopt;
  return start != nullptr ? TokenizerFor(config, *start) : Tokenizer::Load(config.tokenizer_path);
}

Tokenizer ChooseTokenizer(const Config& config, const Corpus& corpus, const Pretrained* start) {
  if (start != nullptr) return TokenizerFor(config, *start);
  if (!config.tokenizer_path.empty()) return Tokenizer::Load(config.tokenizer_path);
  Tokenizer tokenizer = TrainTokenizer(corpus, config.vocab_size);
  Log("Trained a tokenizer of {} tokens on train_files; each checkpoint keeps it", tokenizer.size());
  return tokenizer;
}

// A narrow model gains little from a long context, and pays for it.
int64_t UsualLength(const Config& config, const Pretrained* start) {
  const auto by_width = std::clamp<int64_t>(std::bit_ceil<uint64_t>(config.emb_dim), 256, 2048);
  return start != nullptr ? std::min<int64_t>(start->config().max_target_length, 2048) : by_width;
}

struct Rows {
  std::unique_ptr<RowBatches> batches;
  std::string fingerprint;
  std::string description;
};

// Only the first process has the corpus and the tokenizer. The others read their rows from its tokens.
Rows Tokenize(const std::optional<Corpus>& corpus, const std::optional<Tokenizer>& tokenizer,
              const TextOptions& options) {
  Require<UsageError>(!corpus || tokenizer, "eval_files is text, so set tokenizer_path to the shards' tokenizer");
  auto text = corpus && tokenizer ? std::make_unique<TextBatches>(*corpus, *tokenizer, options)
                                  : std::make_unique<TextBatches>(cluster::Broadcast(""), options);
  if (corpus) cluster::Broadcast(text->Share());
  const int64_t rows = text->rows_per_epoch();
  Rows result{nullptr, text->Fingerprint(),
              fmt::format("{} documents, {} tokens, in {} rows of {} that are {}% full", text->documents(),
                          text->tokens(), rows, options.length, 100 * text->targets() / (rows * options.length))};
  result.batches = std::move(text);
  return result;
}

Rows OpenRows(const Config& config, const Files& files, const std::optional<Tokenizer>& tokenizer,
              const TextOptions& options) {
  if (files.shards.files() == 0) return Tokenize(files.corpus, tokenizer, options);
  const Shards::Survey& survey = files.survey;
  Require(survey.vocab_size <= config.vocab_size, "{} has the token {}, which is past vocab_size={}. Raise that",
          survey.needs_it.string(), survey.vocab_size - 1, config.vocab_size);
  auto batches = std::make_unique<ShardBatches>(files.shards, config.document_start_token, options.rows());
  const int64_t rows = batches->rows_per_epoch();
  return {std::move(batches), cluster::Broadcast(survey.fingerprint),
          fmt::format("{} tokens in {} shard{}, in {} rows of {}", files.shards.tokens(), files.shards.files(),
                      files.shards.files() == 1 ? "" : "s", rows, options.length)};
}

void CheckKeysSuit(const Config& config, const Files& train) {
  const bool shards = train.shards.files() > 0;
  Require<UsageError>(!shards || (config.packing && config.max_segments_per_seq == -1),
                      "packing and max_segments_per_seq would have no effect on shards, which fill every row. "
                      "document_start_token keeps their documents apart");
  Require<UsageError>(config.document_start_token < 0 || train.survey.marks > 0 || !cluster::IsFirst(),
                      "document_start_token={} would have no effect, as train_files {}", config.document_start_token,
                      shards ? "never has that token" : "is text, whose documents are kept apart anyway");
}

Inputs OpenFiles(Config& config, const RunFolder& folder, const Pretrained* start, Backend& backend) {
  const Files files(config, config.train_files, config.train_data_columns);
  const Files eval_files(config, config.eval_files, config.eval_data_columns);
  CheckKeysSuit(config, files);
  std::optional<Tokenizer> tokenizer;
  if (cluster::IsFirst()) {
    tokenizer = files.corpus ? ChooseTokenizer(config, *files.corpus, start) : GivenTokenizer(config, start);
  }

  Choices choices(config);
  const int64_t needed = std::max(files.survey.vocab_size, eval_files.survey.vocab_size);
  if (start == nullptr) choices.Offer("vocab_size", cluster::Highest(tokenizer ? tokenizer->size() : needed));
  if (folder.resumed() == nullptr) {
    choices.Offer("max_target_length", UsualLength(config, start));
    choices.Offer("per_device_batch_size", std::max<int64_t>(kTokensPerBatch / config.max_target_length, 1));
    FitBatch(config, backend);
  }

  const bool counts_epochs = !config.IsSet("steps") && !config.IsSet("learning_rate_schedule_steps");
  TextOptions options{.length = config.max_target_length,
                      .packing = config.packing,
                      .max_segments = config.max_segments_per_seq,
                      .shuffle = config.enable_data_shuffling,
                      .seed = static_cast<uint64_t>(config.data_shuffle_seed),
                      .epochs = counts_epochs || config.IsSet("num_epoch") ? config.num_epoch : 0,
                      .add_bos = config.add_bos,
                      .add_eos = config.add_eos,
                      .vocab_size = config.vocab_size,
                      .scratch_folder = folder.scratch(),
                      .shared = cluster::Size() > 1};
  Rows train = OpenRows(config, files, tokenizer, options);
  Inputs inputs{.tokenizer = tokenizer, .fingerprints = SettingsFiles(config)};
  inputs.fingerprints["train_files"] = train.fingerprint;
  folder.RequireSameInputs(inputs.fingerprints);

  const int64_t rows = train.batches->rows_per_epoch();
  if (folder.resumed() == nullptr && !config.IsSet("per_device_batch_size")) {
    // A few pages of text should still make several steps.
    config.Choose("per_device_batch_size",
                  std::to_string(std::clamp<int64_t>(rows / 8 / config.device_count, 1,
                                                     config.BatchRows() / config.device_count)));
  }
  const int64_t rows_per_step = folder.StepRows(config);
  const int64_t steps_of_data = (rows * config.num_epoch + rows_per_step - 1) / rows_per_step;
  choices.Offer("steps", counts_epochs ? steps_of_data : config.ScheduleSteps());
  if (!config.eval_files.empty()) {
    choices.Offer("eval_interval", std::max<int64_t>(config.TotalSteps() / 10, 1));
    options.shuffle = false;
    options.epochs = 1;
    if (config.eval_interval > 0) inputs.eval = OpenRows(config, eval_files, tokenizer, options).batches;
  }

  Log("Data: {}", train.description);
  choices.Report();
  if (config.IsSet("num_epoch") && config.TotalSteps() > steps_of_data) {
    Log("warning: num_epoch={} lasts {} steps, so the run will end before steps={}. Unset num_epoch to repeat the data",
        config.num_epoch, steps_of_data, config.TotalSteps());
  } else if (!counts_epochs) {
    const double passes = static_cast<double>(config.TotalSteps() * rows_per_step) / static_cast<double>(rows);
    Log("{} steps {} the data {:.2f} times (epochs)", config.TotalSteps(), passes > 1 ? "repeat" : "read", passes);
  }
  inputs.train = std::move(train.batches);
  return inputs;
}

}  // namespace

Inputs OpenInputs(Config& config, const RunFolder& folder, const Pretrained* start, Backend& backend) {
  if (config.dataset_type != "synthetic") return OpenFiles(config, folder, start, backend);
  const auto batches = [&] {
    return std::make_unique<SyntheticBatches>(config.vocab_size, config.packing ? config.max_segments_per_seq : 1);
  };
  Inputs inputs{.train = batches(), .eval = config.eval_interval > 0 ? batches() : nullptr};
  inputs.fingerprints = SettingsFiles(config);
  folder.RequireSameInputs(inputs.fingerprints);
  if (cluster::IsFirst()) inputs.tokenizer = GivenTokenizer(config, start);
  return inputs;
}

}  // namespace weft

#include <atomic>

#include "weft/api/company.h"
#include "weft/api/records.h"
#include "weft/base/log.h"
#include "weft/cli/method_arguments.h"
#include "weft/cluster/agree.h"
#include "weft/train/dataset.h"
#include "weft/train/interrupt.h"
#include "weft/train/run.h"

namespace weft {
namespace {

// A run takes the process's signals and its log, and gives them back.
class OneRun {
 public:
  OneRun() { Require<UsageError>(!running.exchange(true), "this process is already training. Start another for that"); }
  ~OneRun() {
    ShowStatus("");
    RestoreInterrupts();
    CloseLog();
    if (std::uncaught_exceptions() > faults_) DesertCompany();
    running = false;
  }
  OneRun(const OneRun&) = delete;
  OneRun& operator=(const OneRun&) = delete;

 private:
  static inline std::atomic<bool> running = false;
  int faults_ = std::uncaught_exceptions();
};

// The config is checked before any record is read, with a name in the place of each file to come.
Config ReadTrainConfig(const TrainOptions& options) {
  Require<UsageError>(options.command == "train" || IsMethod(options.command),
                      "the command is {:?}, and must be train, sft, dpo, rl or distill", options.command);
  Strings args = options.args;
  const auto reserve = [&](const Records& records, std::string_view name, std::string_view key) {
    if (!records) return;
    for (const std::string& arg : options.args) {
      Require<UsageError>(!arg.starts_with(fmt::format("{}=", key)), "{} and {} are both given. Leave one out", name,
                          key);
    }
    args.push_back(fmt::format("{}={}", key, name));
  };
  reserve(options.data, "data", "train_files");
  reserve(options.eval_data, "eval_data", "eval_files");
  Config config = ReadTrainArguments(options.command, args).config;
  CheckStart(config);
  Require<UsageError>(!config.elastic_enabled, "elastic_enabled restarts the program, so only `weft train` takes it");
  Require<UsageError>(!options.data || config.dataset_type != "synthetic",
                      "data and dataset_type=synthetic are both given. Leave one out");
  return config;
}

RewardFunction AsVerdicts(const decltype(TrainOptions::reward)& reward) {
  if (!reward) return nullptr;
  return [&reward](std::span<const Attempt> attempts) {
    std::vector<Sample> samples;
    for (const auto& [problem, text, finished, messages] : attempts) {
      const auto answer = problem->answers.empty() ? std::nullopt : std::optional(problem->answers[0]);
      samples.push_back({problem->question, text, finished, answer, problem->record, messages});
    }
    std::vector<Verdict> verdicts;
    for (const auto& [value, correct, reply] : reward(samples)) {
      verdicts.push_back({.reward = value, .correct = correct, .reply = reply});
    }
    return verdicts;
  };
}

}  // namespace

TrainResult Train(const TrainOptions& options) {
  const OneRun run;
  JoinCompany();
  Config config = ReadTrainConfig(options);
  const auto keep = [&](const Records& records, std::string_view name) {
    return cluster::Broadcast(
        cluster::IsFirst() ? KeepRecords(records, name, DataCacheFolder(config) / "records").string() : "");
  };
  if (options.data) config.train_files = {keep(options.data, "data")};
  if (options.eval_data) config.eval_files = {keep(options.eval_data, "eval_data")};
  const RunOutcome outcome = Train(config, {options.on_metrics, AsVerdicts(options.reward)});
  return {config.RunFolder(), outcome.steps, outcome.signal == 0 && !outcome.dismissed, outcome.signal};
}

}  // namespace weft

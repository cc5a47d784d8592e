#include <algorithm>
#include <charconv>
#include <iostream>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/chat/example.h"
#include "weft/cli/commands.h"
#include "weft/cli/method_arguments.h"
#include "weft/cli/text_arguments.h"
#include "weft/config/data_keys.h"
#include "weft/data/documents.h"
#include "weft/data/encode_corpus.h"
#include "weft/data/inspect.h"
#include "weft/data/shards.h"
#include "weft/hardware/open.h"
#include "weft/train/global_batch.h"
#include "weft/train/inputs.h"

namespace weft {
namespace {

constexpr std::string_view kUsage =
    "weft data tokenize [CONFIG.yml] [FILE...] tokenizer_path=TOKENIZER -o PREFIX [--shard-tokens N]";
constexpr std::string_view kInspectUsage =
    "weft data inspect [sft|dpo|distill] [MODEL] [CONFIG.yml] [FILE...] [KEY=VALUE...] [--rows N] [--json]";

// Takes the option out of `args`.
int32_t TakeCount(Strings& args, std::string_view name, int32_t usual, int32_t least, int32_t most) {
  const auto option = std::ranges::find(args, name);
  if (option == args.end()) return usual;
  const std::string text = option + 1 == args.end() ? "" : option[1];
  int32_t count = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), count);
  Require<UsageError>(fault == std::errc() && end == text.data() + text.size() && count >= least && count <= most,
                      "{} needs a whole number from {} to {}", name, least, most);
  args.erase(option, option + 2);
  return count;
}

// A folder may as well be data.
bool IsModel(const std::string& name) {
  const auto has = [&](const char* file) { return Inspect(Path(name) / file).exists(); };
  if (Source::IsHub(name)) return !name.starts_with("hf://datasets/");
  return name.find('=') == name.npos && Inspect(name).is_folder() &&
         (has("config.json") || has("config.yml") || has("manifest.json"));
}

Config ReadInspected(Strings args) {
  if (!args.empty() && IsMethod(args[0])) {
    Require<UsageError>(args[0] != "rl",
                        "the rows of weft rl are the model's own, and its run keeps them in completions.jsonl");
    return ReadTrainArguments(args[0], std::span(args).subspan(1)).config;
  }
  if (!args.empty() && IsModel(args[0])) {
    args.push_back("load_parameters_path=" + args[0]);
    args.erase(args.begin());
  }
  const auto [config, output] = ReadTextArguments("train", args, kInspectUsage);
  Require<UsageError>(output.empty(), "there is nothing to write with -o. Usage: {}", kInspectUsage);
  return config;
}

// The command that reads such a record. Empty if none does.
std::string_view CommandFor(std::string_view record) {
  for (const bool pairs : {true, false}) {
    try {
      if (IsDocument(record, {.columns = {"text"}}) || !ReadExample(record, {.pairs = pairs}).ids.empty())
        return "train";
      return pairs ? "dpo" : "sft";
    } catch (const Error&) {
      continue;
    }
  }
  return "";
}

// Data that pre-training cannot read is shown as the method that it is for would read it.
void ImplyMethod(Config& config) {
  constexpr int kMostTried = 100;
  if (ReadsExamples(config) || config.train_files.empty() || config.IsSet("train_data_columns")) return;
  if (!Inspect(config.train_files[0]).is_file()) return;
  const Corpus corpus({.patterns = {config.train_files[0]},
                       .encoding = config.text_encoding,
                       .max_bad_records = config.max_bad_records,
                       .whole = true});
  if (!corpus.files()[0].HasRecords()) return;
  std::string_view command;
  int tried = 0;
  try {
    FirstText(corpus, [&](std::string_view record) {
      command = CommandFor(record);
      return command.empty() && ++tried < kMostTried;
    });
  } catch (const Error&) {
    return;  // Reading the data reports it.
  }
  if (command.empty() || command == "train") return;
  const bool pairs = command == "dpo";
  Log("note: these are {}, so they are shown as weft {} reads them", pairs ? "pairs" : "examples", command);
  (pairs ? config.use_dpo : config.use_sft) = true;
  if (!pairs && !config.IsSet("sft_train_on_completion_only")) config.sft_train_on_completion_only = true;
}

void InspectData(Strings args) {
  const int32_t rows = TakeCount(args, "--rows", 2, 0, 10'000);
  const bool json = std::erase(args, "--json") > 0;
  Config config = ReadInspected(args);
  ImplyMethod(config);
  Require<UsageError>(config.dataset_type != "synthetic",
                      "dataset_type=synthetic is random ids, with nothing to inspect");
  RequireData(config);
  std::unique_ptr<Pretrained> start;
  for (const std::string& path : {config.load_parameters_path, config.load_full_state_path}) {
    if (!path.empty()) AdoptModel(config, (start = Pretrained::Open(path, config))->config());
  }
  const Inputs inputs = PreviewInputs(config, start.get(), *OpenBackend(config));
  Batch first = MakeBatch(std::max(rows, 1), config.max_target_length);
  inputs.train->Next(first);
  const DataReport report{.data = *inputs.rows,
                          .tokenizer = inputs.tokenizer,
                          .sample = first,
                          .sample_rows = rows,
                          .rows_per_step = config.StepRows(),
                          .steps_per_epoch = StepsFor(config, config.StepRows(), inputs.rows->RowsIn(1)),
                          .steps = config.TotalSteps()};
  std::cout << (json ? report.Json() : report.Text());
}

void Tokenize(Strings args) {
  const int32_t shard_tokens = TakeCount(args, "--shard-tokens", 100'000'000, 1, INT32_MAX);
  const TextArguments arguments = ReadTextArguments("data", args, kUsage);
  const Config& config = arguments.config;
  Require<UsageError>(!config.train_files.empty() && !config.tokenizer_path.empty() && !arguments.output.empty(),
                      "name the text, the tokenizer and the start of the shards' names. Usage: {}", kUsage);
  const auto name = [&](int64_t number) { return fmt::format("{}_{:06}.bin", arguments.output, number); };
  const auto require_free = [&](int64_t number) {
    Require<UsageError>(!exists(Path(name(number))), "{} exists. Remove the old shards, or name others with -o",
                        name(number));
  };
  require_free(0);

  const Corpus corpus = TrainingCorpus(config);
  const Tokenizer tokenizer = Tokenizer::Load(config.tokenizer_path);
  const std::optional<int32_t> start = tokenizer.bos() ? tokenizer.bos() : tokenizer.eos();
  if (!start) Fail("{} has neither BOS nor EOS to put between documents. Name another", config.tokenizer_path);
  MakeFolder(absolute(Path(name(0))).parent_path());

  std::vector<int32_t> shard;
  int64_t shards = 0;
  int64_t tokens = 0;
  const auto write = [&] {
    require_free(shards);
    WriteShard(name(shards++), shard, tokenizer.size());
    tokens += std::ssize(shard);
    shard.clear();
  };
  const auto append = [&](int32_t id) {
    if (std::ssize(shard) == shard_tokens) write();
    shard.push_back(id);
  };
  bool in_document = false;
  EncodeCorpus(corpus, &tokenizer, tokenizer.size(), [&](const Encoded& part) {
    const std::span<const int32_t> ids = part.ids;
    if (!in_document && !ids.empty() && ids[0] != *start) append(*start);
    for (const int32_t id : ids) append(id);
    in_document = (in_document || !ids.empty()) && !part.ends_document;
  });
  write();
  std::cout << fmt::format("Wrote {}{}: {} tokens. Each document starts with the token {}\n", name(0),
                           shards > 1 ? " to " + name(shards - 1) : "", tokens, *start);
}

}  // namespace

int DataCommand(std::span<const std::string> args) {
  Require<UsageError>(!args.empty() && (args[0] == "inspect" || args[0] == "tokenize"), "usage: {}\n   or: {}",
                      kInspectUsage, kUsage);
  (args[0] == "inspect" ? InspectData : Tokenize)({args.begin() + 1, args.end()});
  return 0;
}

}  // namespace weft

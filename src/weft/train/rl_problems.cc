#include "weft/train/rl_problems.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "weft/base/log.h"
#include "weft/cluster/agree.h"
#include "weft/config/data_keys.h"
#include "weft/data/permutation.h"
#include "weft/train/example_media.h"

namespace weft {
namespace {

constexpr int64_t kMostHeldOut = 1024;

std::vector<Problem> ReadAll(const Config& config, DataUse use, const ProblemReader& reader, int64_t longest) {
  const std::string_view key = use == DataUse::kTraining ? TrainDataKey(config) : EvalDataKey(config);
  const std::vector<DataSource> sources = FindSources(config, use, /*whole=*/true);
  Require<UsageError>(
      sources.size() == 1 && sources[0].corpus,
      "{}: reinforcement learning takes files of records, and no shards of tokens or mixture by weights", key);
  std::vector<Problem> problems;
  int64_t bad = 0;
  int64_t too_long = 0;
  sources[0].corpus->Read("Reading", [&](const Passage& passage) {
    HasWantedMedia(config, use, passage.text);  // It refuses them, since rollouts are of text.
    try {
      Problem problem = reader.Read(RequireText(passage));
      if (std::ssize(problem.prompt) <= longest) return problems.push_back(std::move(problem));
      ++too_long;
    } catch (const Error& error) {
      Require(++bad <= config.max_bad_records, "{}: {}", passage.file->Where(passage.line), error.what());
      Log("warning: {} is left out: {}", passage.file->Where(passage.line), error.what());
    }
  });
  const std::string advice = config.IsSet("max_prefill_predict_length")
                                 ? "Raise max_prefill_predict_length"
                                 : "Raise max_target_length, or lower max_new_tokens";
  Require(!problems.empty(), "{} has no usable problem with a prompt of at most {} tokens. {}", key, longest, advice);
  if (too_long > 0) {
    Log("warning: {} of the {} problems in {} are left out, as their prompts have over {} tokens. {}", too_long,
        too_long + std::ssize(problems), key, longest, advice);
  }
  return problems;
}

// So that a share of the problems is not just the start of a sorted file, and is the same one whatever the seed.
void Shuffle(const Config& config, std::vector<Problem>& problems) {
  if (!config.enable_data_shuffling) return;
  std::vector<Problem> shuffled(problems.size());
  const int64_t count = std::ssize(problems);
  for (int64_t i = 0; i < count; ++i) shuffled[i] = std::move(problems[Permute(Random(0), count, i)]);
  problems = std::move(shuffled);
}

// The last ones. A problem that comes twice is on one side only.
void HoldOut(const Config& config, Problems& problems) {
  std::vector<Problem>& all = problems.train;
  const auto asked = static_cast<int64_t>(config.eval_fraction * static_cast<double>(all.size()));
  const auto first =
      all.end() - (config.eval_fraction > 0 ? asked : std::min<int64_t>(std::ssize(all) / 10, kMostHeldOut));
  std::set<std::vector<int32_t>> prompts;
  for (const Problem& problem : std::span(first, all.end())) prompts.insert(problem.prompt);
  const auto is_held = [&](const Problem& problem) { return prompts.contains(problem.prompt); };
  if (prompts.empty() || std::ranges::all_of(all, is_held)) {
    return Log("note: there are too few problems to hold some out, so nothing is evaluated. See eval_files");
  }
  problems.held_out.assign(first, all.end());
  std::erase_if(all, is_held);
}

void Keep(std::vector<Problem>& problems, int64_t begin, int64_t end) {
  problems.resize(std::min<int64_t>(std::ssize(problems), end));
  problems.erase(problems.begin(), problems.begin() + std::min<int64_t>(std::ssize(problems), begin));
}

Problems ReadHere(const Config& c, const Tokenizer& tokenizer, int64_t longest) {
  const ProblemReader reader(c, tokenizer);
  Problems problems{ReadAll(c, DataUse::kTraining, reader, longest)};
  Shuffle(c, problems.train);
  if (c.num_test_batches > 0 && (EvalDataKey(c).empty() || c.eval_fraction > 0)) {
    HoldOut(c, problems);
  } else if (c.num_test_batches > 0) {
    problems.held_out = ReadAll(c, DataUse::kEvaluation, reader, longest);
    Shuffle(c, problems.held_out);
  }
  const bool evaluates = !problems.held_out.empty();
  Keep(problems.held_out, c.test_batch_start_index,
       c.num_test_batches * (c.eval_batch_size > 0 ? c.eval_batch_size : c.batch_size));
  Require(!evaluates || !problems.held_out.empty(), "test_batch_start_index={} leaves nothing to evaluate on",
          c.test_batch_start_index);

  const int64_t asked = c.IsSet("num_batches") ? c.num_batches * c.batch_size : std::ssize(problems.train);
  Keep(problems.train, 0, static_cast<int64_t>(static_cast<double>(asked) * c.train_fraction));
  Require(!problems.train.empty(), "train_fraction={} leaves nothing to train on", c.train_fraction);
  return problems;
}

// Each prompt is sent after its length.
void SharePrompts(std::vector<Problem>& problems) {
  std::vector<int32_t> words;
  for (const Problem& problem : problems) {
    words.push_back(static_cast<int32_t>(problem.prompt.size()));
    words.insert(words.end(), problem.prompt.begin(), problem.prompt.end());
  }
  const std::string bytes =
      cluster::Broadcast({reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int32_t)});
  if (cluster::IsFirst() || bytes.empty()) return;
  words.resize(bytes.size() / sizeof(int32_t));
  std::memcpy(words.data(), bytes.data(), bytes.size());
  for (auto at = words.begin(); at != words.end(); at += 1 + *at) problems.push_back({{at + 1, at + 1 + *at}});
}

}  // namespace

Problems ReadProblems(const Config& config, const Tokenizer& tokenizer, int64_t longest) {
  Problems problems;
  if (cluster::IsFirst()) problems = ReadHere(config, tokenizer, longest);
  SharePrompts(problems.train);
  SharePrompts(problems.held_out);
  return problems;
}

}  // namespace weft

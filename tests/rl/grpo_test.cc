#include <nlohmann/json.hpp>

#include "inference/families.h"
#include "pretrained/models.h"
#include "weft/pretrained/weight_map.h"
#include "weft/rl/groups.h"
#include "weft/train/objective.h"

namespace weft {
namespace {

using Json = nlohmann::json;

struct Outcome {
  std::map<std::string, double> metrics;  // And the loss.
  NamedArrays gradients;
};

Outcome StepOn(const Config& config, const std::vector<PromptGroup>& groups, const NamedArrays& policy,
               const NamedArrays& reference) {
  Batch batch = MakeBatch(config.StepRows(), config.max_target_length);
  batch.extras = {Array(kF32, batch.inputs.shape()), Array(kF32, batch.inputs.shape())};
  PackGroups(config, groups, batch);
  Variables variables;
  Function function{BatchParameters(config, config.StepRows())};
  Objective objective = TraceGradients(config, variables, function.parameters);
  Arrays arguments = ArraysOf(batch);
  const auto feed = [&](const Weights& weights, const NamedArrays& arrays) {
    for (const Weight& weight : weights) {
      function.parameters.push_back(weight.parameter);
      arguments.push_back(arrays.at(weight.name));
    }
  };
  feed(variables.weights, policy);
  feed(objective.fixed.reference, reference);
  objective.metrics["loss"] = objective.loss;
  for (const auto& [name, metric] : objective.metrics) function.results.push_back(metric);
  std::ranges::copy_if(objective.gradients, std::back_inserter(function.results), [](const Tensor& t) { return !!t; });

  const Arrays results = Evaluate(*MakeCpuBackend(1), function, arguments);
  Outcome outcome;
  auto next = results.begin();
  for (const auto& [name, metric] : objective.metrics) outcome.metrics[name] = next++->At(0);
  for (size_t i = 0; i < variables.weights.size(); ++i) {
    if (objective.gradients[i]) outcome.gradients[variables.weights[i].name] = *next++;
  }
  return outcome;
}

Config With(Config config, const Strings& changes) {
  for (const std::string& change : changes) {
    const std::string key = change.substr(0, change.find('='));
    config.set_keys.erase(key);
    config.Choose(key, change.substr(key.size() + 1));
    config.set_keys.insert(key);
  }
  return config;
}

// Against what tests/oracles/grpo_oracle.py recorded.
TEST(Grpo, AgreesWithTrlHoweverTheBatchIsLaidOut) {
  const Json record = Json::parse(ReadFile(Fixture("rl/trl.json"), 1 << 20));
  const NamedArrays gradients = ReadSafetensors(Fixture("rl/trl.safetensors"));
  const auto model = Pretrained::Open(Fixture("eval/tiny"));
  const Config usual = With(model->config(), {"use_grpo=true", "dtype=float32", "decode_sampling_temperature=0.7"});
  const NamedArrays reference = WeightsOf(*model, usual);
  NamedArrays policy;
  for (const auto& [name, w] : reference) {
    policy[name] = Tabulate(kF32, w.shape(), [&](int64_t i) { return w.At(i) * record["policy_scale"].get<double>(); });
  }

  ThreadPool pool(1);
  for (size_t number = 0; number < record["cases"].size(); ++number) {
    const Json& expected = record["cases"][number];
    std::vector<PromptGroup> groups;
    for (const Json& prompt : record["prompts"]) groups.push_back({prompt});
    for (size_t i = 0; i < record["rewards"].size(); ++i) {
      Completion completion{.tokens = record["completions"][i], .reward = record["rewards"][i]};
      if (expected.contains("sampled")) expected["sampled"][i].get_to(completion.log_probs);
      completion.log_probs.resize(completion.tokens.size());
      groups[i / 4].completions.push_back(completion);
    }
    for (size_t i = 0; i < 12; ++i) EXPECT_NEAR(groups[i / 4].Advantages()[i % 4], expected["advantages"][i], 1e-6);

    // Whole groups in a row; groups cut over rows and parts, of which the last are empty; each with its own prompt.
    for (const Strings& layout :
         std::vector<Strings>{{"max_target_length=56", "per_device_batch_size=3"},
                              {"max_target_length=21", "per_device_batch_size=2", "gradient_accumulation_steps=6"},
                              {"max_target_length=20", "per_device_batch_size=4", "gradient_accumulation_steps=3",
                               "enable_prefix_caching=false"}}) {
      SCOPED_TRACE(expected["keys"].dump() + layout[0]);
      const Config config = With(With(usual, expected["keys"]), layout);
      const Outcome found = StepOn(config, groups, policy, reference);
      EXPECT_NEAR(found.metrics.at("loss"), expected["loss"], 1e-5);
      if (config.grpo_beta > 0) {  // Or else the flat group is left out of these means.
        EXPECT_NEAR(found.metrics.at("rl/kl"), expected["kl"], 1e-4);
        EXPECT_NEAR(found.metrics.at("rl/clipped"), expected.value("clipped", found.metrics.at("rl/clipped")), 1e-6);
      }
      int compared = 0;
      for (const auto& [name, tensor] : MapWeights(config, config)) {
        const auto theirs = gradients.find(fmt::format("{}/{}", number, name));
        if (theirs == gradients.end()) continue;
        EXPECT_TRUE(Close(tensor.Export(found.gradients, kF32, pool), theirs->second, 1e-4)) << name;
        ++compared;
      }
      EXPECT_GE(compared, 4);
    }
  }
}

std::vector<PromptGroup> RandomGroups(const Config& c, uint64_t seed, int64_t prompt, int64_t completion) {
  uint64_t drawn = 0;
  const auto below = [&](int64_t bound) { return static_cast<int32_t>(Random(seed).Below(drawn++, bound)); };
  const auto tokens = [&](int64_t most) {
    std::vector<int32_t> ids(below(2) == 0 ? most : 1 + below(most));
    std::ranges::generate(ids, [&] { return below(c.vocab_size); });
    return ids;
  };
  std::vector<PromptGroup> groups(c.batch_size);
  for (PromptGroup& group : groups) {
    group = {tokens(prompt), std::vector<Completion>(c.num_generations)};
    for (Completion& one : group.completions) {
      one = {.tokens = tokens(completion), .reward = static_cast<double>(below(100))};
      one.log_probs.resize(one.tokens.size());
    }
  }
  return groups;
}

TEST(Grpo, SharingAPromptChangesNoGradient) {
  int shared = 0;
  std::vector<Strings> models = EveryKindOfLayer();
  models.push_back({"decoder_block=gemma2", "sliding_window_size=40", "base_num_decoder_layers=1"});
  for (const Strings& model : models) {
    const Config config = ConfigWith(model, {"use_grpo=true", "grpo_beta=0", "batch_size=2", "num_generations=3",
                                             "max_target_length=40", "per_device_batch_size=3"});
    if (!SharesPrompts(config)) continue;
    ++shared;
    const NamedArrays weights = NoisyWeights(config);
    const std::vector<PromptGroup> groups = RandomGroups(config, 1, 12, 8);
    const Outcome apart = StepOn(With(config, {"enable_prefix_caching=false"}), groups, weights, {});
    for (const auto& [name, gradient] : StepOn(config, groups, weights, {}).gradients) {
      if (name.ends_with("key/bias")) continue;  // It has no gradient but rounding.
      EXPECT_TRUE(Close(gradient, apart.gradients.at(name), 1e-3)) << testing::PrintToString(model) << name;
    }
  }
  EXPECT_GE(shared, 3);
}

// Against the loss written out on the model's logits.
TEST(Grpo, ATokenOfAReplyIsReadAndCarriesNoLoss) {
  const Config config =
      ConfigWith({"use_grpo=true", "grpo_beta=0", "num_iterations=2", "grpo_epsilon=1", "epsilon_high=9",
                  "loss_agg_mode=token-mean", "max_target_length=24", "per_device_batch_size=2"});
  const NamedArrays weights = NoisyWeights(config);
  const std::vector<float> old(7, -1);
  const PromptGroup group{
      {5, 6, 7},
      {{.tokens = {8, 9, 10, 11, 12, 13, 14}, .log_probs = old, .reward = 1, .replies = {{1, 3}, {4, 6}}},
       {.tokens = {20, 21, 22, 23}, .log_probs = old, .replies = {{2, 3}}}}};
  double expected = 0;
  for (const auto& [which, own] : std::map<int, std::vector<int>>{{0, {0, 3, 6}}, {1, {0, 1, 3}}}) {
    std::vector<int32_t> ids = group.prompt;
    std::ranges::copy(group.completions[which].tokens, std::back_inserter(ids));
    const Array logits =
        DocumentLogits(config, weights, Tabulate(kI32, {1, std::ssize(ids)}, [&](int64_t i) { return ids[i]; }));
    for (const int i : own) {
      const auto row = logits.floats().subspan((2 + i) * config.vocab_size, config.vocab_size);
      double sum = 0;
      for (const float logit : row) sum += std::exp(logit);
      expected -= group.Advantages()[which] * std::exp(row[ids[3 + i]] + 1) / sum / 6;
    }
  }
  for (const char* shares : {"enable_prefix_caching=true", "enable_prefix_caching=false"}) {
    EXPECT_NEAR(StepOn(With(config, {shares}), {group}, weights, {}).metrics.at("loss"), expected, 1e-6) << shares;
  }
}

TEST(Grpo, AMaskedGroupMightAsWellBeAbsent) {
  const Config config = ConfigWith({"use_grpo=true", "use_agentic_rollout=true", "batch_size=2", "num_generations=3",
                                    "max_target_length=40", "per_device_batch_size=3"});
  std::vector<PromptGroup> groups = RandomGroups(config, 1, 12, 8);
  for (Completion& one : groups[0].completions) one.reward = 1;
  const auto loss = [&](const Strings& changes, const std::vector<PromptGroup>& batch) {
    return StepOn(With(config, changes), batch, NoisyWeights(config), NoisyWeights(config, 1)).metrics.at("loss");
  };
  EXPECT_EQ(loss({}, groups), loss({}, {groups[1]}));
  EXPECT_NE(loss({"degenerate_group_masking=false"}, groups), loss({}, groups));
  EXPECT_EQ(loss({"degenerate_group_masking=false"}, groups), loss({"use_agentic_rollout=false"}, groups));
}

TEST(PackGroups, NeverNeedsMoreThanTheMostRows) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const auto size = [&](const char* name, int most) {
      return 1 + static_cast<int64_t>(Random(seed).Fork(name).Below(0, most));
    };
    Config config;
    config.batch_size = size("batch", 4);
    config.num_generations = 1 + size("group", 7);
    config.decoder_block = seed % 2 == 0 ? "llama2" : "speedrun";
    const int64_t prompt = size("prompt", 9);
    const int64_t completion = size("completion", 9);
    config.max_target_length = prompt + completion + size("room", 30) - 2;
    config.per_device_batch_size = static_cast<double>(MostRows(config, prompt, completion));
    Batch batch = MakeBatch(config.StepRows(), config.max_target_length);
    batch.extras = {Array(kF32, batch.inputs.shape()), Array(kF32, batch.inputs.shape())};
    const std::vector<PromptGroup> groups = RandomGroups(config, seed, prompt, completion);
    PackGroups(config, groups, batch);
    int64_t tokens = 0;
    for (const PromptGroup& group : groups) {
      for (const Completion& one : group.completions) tokens += std::ssize(one.tokens);
    }
    EXPECT_EQ(std::ranges::count(batch.scored.ints(), 1), tokens) << seed;
  }
}

}  // namespace
}  // namespace weft

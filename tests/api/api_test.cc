// The library, against the program and against transformers' recorded logits.

#include <fmt/ranges.h>

#include <csignal>

#include "cli/program.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/extend.h"

namespace weft {
namespace {

using Json = nlohmann::json;
using Values = std::map<std::string, double>;
using testing::ThrowsMessage;

struct OwnFault {};

class Api : public Program {
 protected:
  Api() { std::filesystem::current_path(folder_.path()); }
  ~Api() override { std::filesystem::current_path(before_); }

  static weft::Records Listed(Strings records) {
    return [records = std::move(records), next = size_t{0}]() mutable {
      return next < records.size() ? std::optional(records[next++]) : std::nullopt;
    };
  }

  static Strings Texts(int count = 60) {
    Strings records;
    for (int i = 0; i < count; ++i) records.push_back(Json{{"text", Story(i).substr(0, 20)}}.dump());
    return records;
  }

  static TrainOptions Job(const std::string& run, const Strings& more = {}) {
    TrainOptions options{.args = {"my.yml", "steps=6", "per_device_batch_size=2", "dtype=float32", "run_name=" + run},
                         .data = Listed(Texts())};
    options.args.insert(options.args.end(), more.begin(), more.end());
    return options;
  }

  static auto Refused(const std::string& part) { return ThrowsMessage<Error>(HasSubstr(part)); }

  Path before_ = std::filesystem::current_path();
};

TEST_F(Api, TrainsOnRecordsAsTheProgramDoesOnTheirFile) {
  folder_.Write("texts.jsonl", fmt::format("{}\n", fmt::join(Texts(), "\n")));
  ASSERT_THAT(Shell("weft train my.yml steps=6 per_device_batch_size=2 dtype=float32 run_name=a "
                    "train_files=texts.jsonl eval_files=texts.jsonl eval_interval=3"),
              Exits(0));
  TrainOptions options = Job("b", {"eval_interval=3"});
  options.eval_data = Listed(Texts());
  std::vector<Values> seen;
  options.on_metrics = [&](int64_t /*step*/, const Values& metrics) { return !seen.emplace_back(metrics).empty(); };
  const TrainResult result = weft::Train(options);
  EXPECT_TRUE(result.finished);
  EXPECT_EQ(result.steps, 6);
  EXPECT_EQ(result.folder, "out/b");
  ExpectSameRun("out/a", "out/b", 5);
  const std::vector<Json> records = Program::Records("out/a/metrics.jsonl");
  ASSERT_EQ(seen.size(), records.size());
  EXPECT_EQ(seen.front().at("learning/loss"), records.front()["learning/loss"]);
  EXPECT_EQ(seen.back().at("eval/avg_loss"), records.back()["eval/avg_loss"]);
}

TEST_F(Api, ResumesExactlyAfterAStopAFaultAndASignal) {
  weft::Train(Job("whole"));
  const auto until = [](int64_t last, const std::function<bool()>& then) {
    TrainOptions options = Job("parts");
    options.on_metrics = [&](int64_t step, const Values& /*metrics*/) { return step < last || then(); };
    return weft::Train(options);
  };
  const TrainResult stopped = until(1, [] { return false; });
  EXPECT_EQ(std::tuple(stopped.steps, stopped.finished, stopped.signal), std::tuple(2, false, 0));
  EXPECT_THROW(until(2, []() -> bool { throw OwnFault(); }), OwnFault);
  EXPECT_TRUE(Exists("out/parts/checkpoints/2"));
  const TrainResult signalled = until(3, [] { return std::raise(SIGTERM) == 0; });
  EXPECT_EQ(std::tuple(signalled.steps, signalled.finished, signalled.signal), std::tuple(4, false, SIGTERM));
  EXPECT_EQ(std::signal(SIGTERM, SIG_DFL), SIG_DFL);

  TrainOptions other = Job("parts");
  other.data = Listed(Texts(59));
  EXPECT_THAT([&] { weft::Train(other); }, Refused("is not what it was trained on"));
  EXPECT_TRUE(weft::Train(Job("parts")).finished);
  ExpectSameRun("out/whole", "out/parts", 5);
  EXPECT_THAT(Read("out/whole/log.txt"), Not(HasSubstr("out/parts")));
}

TEST_F(Api, RefusesWhatCannotWorkAndLeavesNothing) {
  const auto with = [](const weft::Records& data) {
    return [data] { weft::Train({.args = Job("a").args, .data = data}); };
  };
  EXPECT_THAT(with(Listed({})), Refused("data gave no records"));
  for (const char* wrong : {"plain", "[1]", "", "{} {}", "{\"text\": \"\xff\"}", "{\"text\": \"a\nb\"}"}) {
    EXPECT_THAT(with(Listed({Texts()[0], wrong})), Refused("record 2 of data is not a JSON object"));
  }
  EXPECT_THROW(with([]() -> std::string { throw OwnFault(); })(), OwnFault);
  EXPECT_THAT(ListFolder("out/.tokens/records"), testing::IsEmpty());
  for (const char* key : {"train_files", "elastic_enabled", "dataset_type", "objective", "stpes"}) {
    const std::string value = key == std::string("dataset_type") ? "=synthetic" : "=true";
    EXPECT_THAT([&] { weft::Train(Job("a", {key + value})); }, Refused(key));
  }
  EXPECT_THAT([] { weft::Train({.command = "serve"}); }, Refused("must be train, sft"));
  EXPECT_FALSE(Exists("out/a"));

  TrainOptions nested = Job("a");
  nested.on_metrics = [](int64_t /*step*/, const Values& /*metrics*/) { return weft::Train(Job("b")).finished; };
  EXPECT_THAT([&] { weft::Train(nested); }, Refused("already training"));
}

TEST_F(Api, RewardsByAFunction) {
  Strings problems;
  for (int i = 0; i < 4; ++i) problems.push_back(Json{{"question", fmt::format("{}?", i)}, {"id", i}}.dump(2));
  std::vector<double> means;
  const auto reward = [&](std::span<const Sample> samples) {
    std::vector<Reward> rewards;
    double& mean = means.emplace_back();
    for (const Sample& sample : samples) {
      EXPECT_EQ(sample.prompt, Json::parse(sample.record)["id"].dump() + "?");
      rewards.push_back({static_cast<double>(sample.completion.size())});
      mean += rewards.back().value / static_cast<double>(samples.size());
    }
    return rewards;
  };
  weft::Train({.command = "rl",
               .args = {Fixture("eval/tiny"), "chat_template={{ messages[-1].content }}", "max_new_tokens=4", "steps=2",
                        "num_test_batches=0"},
               .data = Listed(problems),
               .reward = reward});
  const std::vector<Json> records = Program::Records("out/rl/metrics.jsonl");
  ASSERT_EQ(means.size(), 2);
  EXPECT_GT(means[1], 0);
  EXPECT_EQ(records.at(1)["rl/reward"], means[1]);
}

TEST_F(Api, GivesTransformersLogitsAndWeights) {
  const Path folder = Fixture("transformers/llama");
  const NamedArrays record = ReadSafetensors(folder / "record.safetensors");
  Model model(folder);
  const Array logits = model.Logits(record.at("inputs").ints());
  EXPECT_EQ(logits.shape(), (Shape{record.at("inputs").count(), record.at("logits").shape().back()}));
  const auto values = [](const Array& array) { return std::vector(array.floats().begin(), array.floats().end()); };
  EXPECT_THAT(values(logits), testing::Pointwise(testing::FloatNear(1e-4), values(record.at("logits"))));
  const auto embedding = [&](const Path& from) {
    return values(ReadSafetensors(from / "model.safetensors").at("model.embed_tokens.weight").As(kF32));
  };
  EXPECT_EQ(values(model.Weights().at("token_embedder/embedding")), embedding(folder));
  model.Export("copy");
  EXPECT_EQ(embedding("copy"), embedding(folder));
  EXPECT_EQ(model.Settings().at("decoder_block"), R"("llama2")");
}

TEST_F(Api, GeneratesWhatTheProgramDoesAndWhatTheLogitsSay) {
  Model model(Fixture("eval/tiny"));
  const Strings prompts{"It was", "Nobody came to the"};
  const std::vector<Generation> made = model.Generate(prompts, {.max_new_tokens = 5});
  EXPECT_EQ(Shell(fmt::format("weft decode {} 'prompt=It was' max_new_tokens=5", Fixture("eval/tiny").string())).out,
            "It was" + made[0].text + "\n");
  std::vector<int32_t> ids = model.Encode(prompts[1]);
  ids.insert(ids.end(), made[1].tokens.begin(), made[1].tokens.end() - 1);
  const Array logits = model.Logits(ids);
  const std::span<float> row = logits.floats().last(logits.shape()[1]);
  EXPECT_EQ(std::ranges::max_element(row) - row.begin(), made[1].tokens.back());
  double sum = 0;
  for (const float logit : row) sum += std::exp(logit);
  EXPECT_NEAR(made[1].log_probs.back(), row[made[1].tokens.back()] - std::log(sum), 1e-2);

  // What is cut short leaves nothing for the next call.
  EXPECT_EQ(model.Generate(prompts, {.on_text = [](size_t, std::string_view) { return false; }})[0].tokens.size(), 1);
  EXPECT_THROW(model.Generate(prompts, {.on_text = [](size_t, std::string_view) -> bool { throw OwnFault(); }}),
               OwnFault);
  EXPECT_THAT([&] { model.Generate(std::vector<std::vector<int32_t>>{{1}, {-1}}); }, Refused("token -1"));
  Strings streamed(2);
  model.Generate(prompts, {.max_new_tokens = 5, .on_text = [&](size_t i, std::string_view text) {
                             streamed[i] += text;
                             return true;
                           }});
  EXPECT_THAT(streamed, testing::ElementsAre(made[0].text, made[1].text));

  const auto sampled = model.Generate(Strings(2, "It"), {.max_new_tokens = 8, .temperature = 2, .seed = 6});
  EXPECT_NE(sampled[0].tokens, sampled[1].tokens);
  EXPECT_EQ(model.Generate(Strings{"It"}, {.max_new_tokens = 8, .temperature = 2, .seed = 7})[0].tokens,
            sampled[1].tokens);
  EXPECT_THAT([&] { model.Logits(std::vector{1 << 20}); }, Refused("outside vocab_size"));
  EXPECT_THAT([] { Model(Fixture("eval/tiny"), Strings{"decode_seed=1"}); }, Refused("decode_seed is not a setting"));
}

TEST_F(Api, AddsNothingToAChat) {
  Model model(Fixture("eval/tiny"), Strings{"chat_template=Q: {{ messages[-1].content }} A:"});
  const std::string messages = R"([{"role": "user", "content": "Who?"}])";
  EXPECT_EQ(model.Decode(model.EncodeChat(messages)), "Q: Who? A:");
  const GenerateOptions options{.max_new_tokens = 4, .chat = true};
  EXPECT_EQ(model.Generate(Strings{"Who?"}, options)[0].tokens,
            model.Generate(std::vector<std::vector<int32_t>>{model.EncodeChat(messages)}, options)[0].tokens);
}

TEST_F(Api, TrainsARegisteredFamilyAndObjectiveAsItsOwn) {
  Family twin = LlamaFamily();
  EXPECT_THAT([&] { RegisterFamily(twin); }, Refused("already a decoder_block=llama2"));
  twin.block = "twin";
  EXPECT_THAT([&] { RegisterFamily(twin); }, Refused("would be exported as llama"));
  twin.hub = {};
  RegisterFamily(twin);
  RegisterObjective(
      "doubled",
      {[](const Config& config, Models& models, const Columns& rows, const Totals& totals, const Tensor& /*step*/) {
        const Tensor loss = -SumAll(LogProbabilities(models.Policy().head, rows.targets, rows.scored)) / totals.tokens;
        return config.run_name == "mute" ? Terms{loss} : Terms{2 * loss, {{"learning/lm_loss", loss}}};
      }});
  EXPECT_THAT([] { weft::Train(Job("mute", {"objective=doubled"})); },
              Refused("must report the metric learning/lm_loss"));
  weft::Train(Job("a", {"eval_fraction=0.2"}));
  weft::Train(Job("b", {"eval_fraction=0.2", "decoder_block=twin", "objective=doubled"}));
  const Json usual = Program::Records("out/a/metrics.jsonl")[0];
  const Json doubled = Program::Records("out/b/metrics.jsonl")[0];
  for (const char* name : {"learning/loss", "learning/raw_grad_norm"}) {
    EXPECT_NEAR(doubled[name], 2 * usual[name].get<double>(), 1e-4) << name;
  }
  EXPECT_THAT([] { Model("out/b").Export("exported"); }, Refused("no model like decoder_block=twin"));
  EXPECT_THAT([] { weft::Train(Job("c", {"objective=doubled", "z_loss_multiplier=1"})); },
              Refused("z_loss_multiplier"));
  EXPECT_THAT([] { weft::Train(Job("c", {"objective=halved"})); }, Refused("This program has doubled"));
}

}  // namespace
}  // namespace weft

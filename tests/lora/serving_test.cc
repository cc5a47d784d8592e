#include <cmath>

#include "lora/adapted.h"
#include "serve/served.h"
#include "weft/pretrained/peft.h"
#include "weft/pretrained/with_adapters.h"

namespace weft {
namespace {

// Two adapters of different ranks and targets, over a base that has none.
class Serving : public testing::Test {
 protected:
  Serving() {
    for (const auto& [name, keys] : std::map<std::string, Strings>{
             {"all", {"lora_rank=3"}}, {"query", {"lora_rank=2", "lora_alpha=9", "lora_module_path=query|key"}}}) {
      const Opened start(base_, keys);
      Opened run(Saved(folder_ / name, start.config, Stirred(start.Load(), name.size(), 0.2)));
      ExportPeft(run.Unmerged().config, *run.model, folder_ / "adapters" / name);
    }
  }

  // With the key of several adapters, or else without it.
  std::unique_ptr<Engine> Open(const Path& source, bool several, Strings keys = {}) {
    keys.insert(keys.end(), {"dtype=float32", "max_target_length=40", "pagedattn_tokens_per_page=4",
                             "tokenizer_path=" + base_.string()});
    if (several) keys.push_back("lora_input_adapters_path=" + (folder_ / "adapters").string());
    config_ = ServeConfig(keys);
    std::unique_ptr<Pretrained> model = Pretrained::Open(source, config_);
    AdoptModel(config_, model->config());
    AdoptAdapters(config_, model->config());
    model = WithServedAdapters(std::move(model), config_);
    return OpenEngine(config_, *model);
  }

  const Path base_ = Fixture("eval/tiny");
  const TempFolder folder_;
  Config config_;
};

TEST_F(Serving, EachRequestOfABatchGetsItsAdapterAndNoPagesOfAnother) {
  const Array prompt = Ids({1, 13}, 2, 50);
  const std::vector sources{base_, folder_ / "all", folder_ / "query"};
  for (const Strings& keys : {Strings(), {"devices=2", "ici_tensor_parallelism=2"}}) {
    const auto engine = Open(base_, true, keys);
    for (int round = 0; round < 2; ++round) {
      for (int64_t adapter = 0; adapter < 3; ++adapter) {
        engine->Add({.prompt = {prompt.ints().begin(), prompt.ints().end()},
                     .max_tokens = 1,
                     .log_probs = true,
                     .adapter = adapter});
      }
      const std::vector<EngineOutput> outputs = engine->Step();
      ASSERT_EQ(outputs.size(), 3);
      for (const EngineOutput& output : outputs) {
        const Array logits = AdaptedLogits(Opened(sources[output.request % 3]), prompt);
        const std::span row = logits.floats().last(config_.vocab_size);
        double sum = 0;
        for (const float logit : row) sum += std::exp(logit);
        EXPECT_NEAR(output.tokens[0].log_prob, std::ranges::max(row) - std::log(sum), 1e-4) << output.request;
        EXPECT_EQ(output.cached_tokens, 12 * round);
      }
    }
  }
}

TEST_F(Serving, ARequestChoosesByItsModel) {
  const json request{{"prompt", "It was the"}, {"max_tokens", 1}, {"temperature", 0}, {"logprobs", 1}};
  const auto score = [&](const Served& served, const std::string& model) {
    json body = request;
    body["model"] = model;
    const json answer = served.Ok(kCompletions, body);
    EXPECT_EQ(answer["model"], model);
    return answer["choices"][0]["logprobs"]["token_logprobs"][0].get<double>();
  };
  const auto alone = [&](const Path& source) {
    const auto engine = Open(source, false);
    return score(Served(config_, *engine), "tiny");
  };
  const double all = alone(folder_ / "all");
  const double query = alone(folder_ / "query");
  EXPECT_GT(std::abs(all - query), 1e-2);

  const auto engine = Open(folder_ / "all", true);  // The others replace its own adapter.
  const Served served(config_, *engine);
  EXPECT_NEAR(score(served, "tiny"), all, 1e-4);
  EXPECT_NEAR(score(served, "all"), all, 1e-4);
  EXPECT_NEAR(score(served, "query"), query, 1e-4);
  EXPECT_EQ(served.Get("/v1/models").Json()["data"][2]["id"], "query");
  EXPECT_EQ(served.Get("/v1/models/all").Json()["id"], "all");
  const Response missing = served.Post(kCompletions, R"({"prompt": "a", "model": "none"})");
  EXPECT_EQ(missing.status, 404);
  EXPECT_THAT(missing.body, testing::HasSubstr("tiny, all, query"));
}

}  // namespace
}  // namespace weft

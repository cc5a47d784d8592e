#include <cmath>
#include <future>

#include "serve/served.h"
#include "support/tiny_model.h"

namespace weft {
namespace {

// The real engine, on a tiny Llama.
class ServedModel : public testing::Test {
 protected:
  static Config ConfigFor(const Pretrained& model) {
    Config config = ServeConfig({"dtype=float32", "max_target_length=56", "pagedattn_tokens_per_page=4",
                                 "max_concurrent_decodes=4", "prefill_chunk_size=8"});
    AdoptModel(config, model.config());
    return config;
  }

  const std::unique_ptr<Pretrained> model_ = Pretrained::Open(Fixture("eval/tiny"));
  const Config config_ = ConfigFor(*model_);
  const std::unique_ptr<Engine> engine_ = OpenEngine(config_, *model_);
  Served served_{config_, *engine_};
};

TEST_F(ServedModel, EchoesTheLogProbabilitiesOfAPlainForwardPass) {
  const std::vector<int32_t> ids = engine_->tokenizer().Encode("It was the best of times, it was the worst.");
  const NamedArrays weights = AllocateWeights(ModelWeights(config_));
  model_->LoadWeights(config_, weights);
  const Array logits =
      DocumentLogits(config_, weights, Tabulate(kI32, {1, std::ssize(ids)}, [&](int64_t i) { return ids[i]; }));

  for (int pass = 0; pass < 2; ++pass) {  // The second could come from the prefix cache.
    const json body = served_.Ok(kCompletions, {{"prompt", ids}, {"echo", true}, {"logprobs", 1}, {"max_tokens", 0}});
    EXPECT_EQ(body["choices"][0]["text"], "It was the best of times, it was the worst.");
    EXPECT_EQ(body["usage"]["completion_tokens"], 0);
    const json& scores = body["choices"][0]["logprobs"]["token_logprobs"];
    ASSERT_EQ(scores.size(), ids.size());
    for (size_t i = 1; i < ids.size(); ++i) {
      const auto row = logits.floats().subspan((i - 1) * config_.vocab_size, config_.vocab_size);
      double sum = 0;
      for (const float logit : row) sum += std::exp(logit);
      EXPECT_NEAR(scores[i].get<double>(), row[ids[i]] - std::log(sum), 1e-4) << i;
    }
  }
}

TEST_F(ServedModel, StreamsToManyWhatItSaysToEachAlone) {
  std::vector<json> requests;
  Strings alone;
  for (int i = 0; i < 12; ++i) {
    requests.push_back({{"prompt", fmt::format("It was the best of {}", i)},
                        {"seed", i},
                        {"temperature", i % 2},
                        {"max_tokens", 20},
                        {"ignore_eos", true}});
    alone.push_back(served_.Ok(kCompletions, requests.back())["choices"][0]["text"]);
  }
  std::vector<std::future<Response>> streams;
  for (json& request : requests) {
    request["stream"] = true;
    streams.push_back(std::async([&] { return served_.Post(kCompletions, request.dump()); }));
  }
  for (size_t i = 0; i < streams.size(); ++i) {
    std::string text;
    for (const std::string& event : streams[i].get().Events()) {
      if (event != "[DONE]") text += json::parse(event).at("choices")[0]["text"];
    }
    EXPECT_EQ(text, alone[i]);
  }
  EXPECT_NE(alone[1], alone[3]);
  served_.Await("weft_kv_pages_used 0");
  served_.Await("weft_generated_tokens_total 480");
}

}  // namespace
}  // namespace weft

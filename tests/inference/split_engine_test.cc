#include "weft/inference/split_engine.h"

#include "inference/engines.h"
#include "support/pjrt.h"

namespace weft {
namespace {

const Strings kTwoKinds{"decoder_block=gemma2", "sliding_window_size=5", "base_num_decoder_layers=2"};

EngineRequest LongRequest() {
  return {.prompt = SomeIds(23, 1), .max_tokens = 6, .ignore_eos = true, .log_probs = true};
}

TEST(Prefill, IsWhatTheOtherEngineGoesOnFrom) {
  const Config config = ServedConfig(kTwoKinds);
  EngineRequest request = LongRequest();
  request.gives_prefill = true;
  const EngineOutput whole = Answer(*Open(config), request);
  request.prefill = whole.prefill;
  const EngineOutput resumed = Answer(*Open(config), request);
  EXPECT_EQ(resumed.cached_tokens, 22);
  EXPECT_EQ(Show(resumed), Show(whole));

  std::memset(request.prefill[0].data(), 0, request.prefill[0].bytes());
  EXPECT_NE(Show(Answer(*Open(config), request)), Show(whole));
  EXPECT_THROW(Open(ServedConfig(kTwoKinds, {"pagedattn_tokens_per_page=8"}))->Add(request), UsageError);
}

TEST(Prefill, APageMovesWithoutACopyOfItsPool) {
  SKIP_WITHOUT_CPU_PLUGIN();
  const Config config = TinyConfig({"ici_tensor_parallelism=2", "ici_fsdp_parallelism=1"});
  for (const auto& backend : {std::shared_ptr(MakeCpuBackend(1, 2)), std::shared_ptr<Backend>(OpenCpuPlugin(2))}) {
    const PlacedModel model(config, RandomWeights(config), backend, kF32);
    const Type pool = model.Trace({32, 700, {{Reach(), 20000}}}, 1, 1, 1).whole_pools[0];
    const auto [read, write] = model.TracePage(pool, 20000);
    EXPECT_LT(backend->Compile(read, {})->working_bytes(), pool.bytes() / 100) << backend->Describe();
    EXPECT_LT(backend->Compile(write, {.donations = {{0, 2}}})->working_bytes(), pool.bytes() / 100);
  }
}

TEST(SplitEngine, PagesPassBetweenUnequalMeshesOnBothBackEnds) {
  const auto expect_same = [](const Strings& model, const Backend& all) {
    const Config config = ServedConfig(model, {"ici_tensor_parallelism=-1", "ici_fsdp_parallelism=1"});
    const auto on = [&](int first, int count) {
      return MakeEngine(Words(), {config, NoisyWeights(config), all.Part(first, count), kF32});
    };
    const EngineOutput expected = Answer(*Open(ServedConfig(model)), LongRequest());
    for (const int reading : {1, 2}) {
      const EngineOutput split = Answer(*MakeSplitEngine(on(0, reading), on(reading, 3 - reading)), LongRequest());
      EXPECT_EQ(split.text, expected.text);
      EXPECT_NEAR(split.tokens.at(5).log_prob, expected.tokens[5].log_prob, 1e-2);
    }
  };
  for (const Strings& model : {kTwoKinds, kRecurrent}) expect_same(model, *MakeCpuBackend(1, 3));
  SKIP_WITHOUT_CPU_PLUGIN();
  expect_same(kTwoKinds, *OpenCpuPlugin(3));
}

TEST(SplitEngine, TheGeneratingDevicesReadOnlyAPromptsLastToken) {
  auto generator = Open(ServedConfig({}));
  const Engine& second = *generator;
  const auto engine = MakeSplitEngine(Open(ServedConfig({"prefill_chunk_size=4"})), std::move(generator));
  EXPECT_EQ(Answer(*engine, LongRequest()).cached_tokens, 0);
  EXPECT_EQ(second.stats().cached_prompt_tokens, 22);
  EXPECT_EQ(second.stats().steps, 6);
  EXPECT_EQ(engine->stats().steps, 6 + 6);
  EXPECT_EQ(engine->stats().prompt_tokens, 23);
}

TEST(SplitEngine, SlicesAreNumbersOrNames) {
  const auto slices = [](const Strings& keys, int devices) { return SlicesOf(ConfigWith(keys), devices); };
  EXPECT_EQ(slices({}, 5), std::pair(2, 3));
  EXPECT_EQ(slices({"prefill_slice=cpu=3"}, 4), std::pair(3, 1));
  EXPECT_EQ(slices({"generate_slice=1"}, 4), std::pair(3, 1));
  EXPECT_EQ(slices({"prefill_slice=v4-8", "generate_slice=v5e-16"}, 32), std::pair(4, 16));
  EXPECT_THROW(slices({}, 1), UsageError);
  EXPECT_THROW(slices({"prefill_slice=4"}, 4), UsageError);
  EXPECT_THROW(slices({"prefill_slice=many"}, 4), UsageError);
}

}  // namespace
}  // namespace weft

#include <fmt/ranges.h>

#include "inference/engines.h"
#include "weft/inference/split_engine.h"

namespace weft {
namespace {

using testing::HasSubstr;

// Many start alike, and a bias makes their texts repeat themselves.
EngineRequest RandomRequest(const Random& random) {
  const auto below = [&](uint64_t index, uint64_t bound) { return static_cast<int64_t>(random.Below(index, bound)); };
  EngineRequest request{.prompt = SomeIds(1 + below(0, 30), below(1, 2), 5),
                        .max_tokens = below(2, 40),
                        .sampling = {.temperature = 0.7 * static_cast<double>(below(3, 2)),
                                     .nucleus_p = 0.9,
                                     .frequency_penalty = 0.1 * static_cast<double>(below(4, 2)),
                                     .seed = random.Bits(5)},
                        .ignore_eos = below(6, 4) > 0,
                        .log_probs = true,
                        .prompt_log_probs = below(7, 5) == 0};
  std::ranges::copy(SomeIds(1 + below(8, 9), random.Bits(9), 5), std::back_inserter(request.prompt));
  for (int32_t id = 0; id < below(10, 2) * 5; ++id) request.sampling.logit_bias.emplace_back(id, 30);
  return request;
}

// Requests come and are cancelled at random. Each of the others must get what it gets alone, in one piece, on one
// thread.
void ExpectSameAsAlone(const Strings& model, uint64_t seed, EngineStats& sum) {
  constexpr int64_t kRequests = 24;
  Strings plain{"enable_prefix_caching=false", "use_chunked_prefill=false"};
  if (model != kRecurrent) plain.emplace_back("pagedattn_tokens_per_page=32");  // A state is summed page by page.
  const auto alone = Open(ServedConfig(model, plain));
  std::vector<EngineRequest> requests;
  Strings expected;
  for (int64_t i = 0; i < kRequests; ++i) {
    expected.push_back(Show(Answer(*alone, requests.emplace_back(RandomRequest(Random(seed).Fork(i))))));
  }

  for (const int way : {0, 1, 2, 3}) {  // No guesses, a lookup, a draft model, other devices for prompts.
    const Random random = Random(seed).Fork("way").Fork(way);
    const Strings keys{fmt::format("prefill_chunk_size={}", 1 + random.Below(0, 24)),
                       fmt::format("max_concurrent_decodes={}", 3 + random.Below(1, 6)),
                       fmt::format("pagedattn_num_pages={}", 18 + random.Below(2, 14)),
                       fmt::format("speculative_tokens={}", way == 0 ? 0 : 1 + random.Below(3, 5))};
    SCOPED_TRACE(fmt::format("{} {}", model, keys));
    const auto open = [&] { return Open(ServedConfig(model, keys), way == 2 || (way == 3 && seed % 2 == 0), 2); };
    const auto engine = way == 3 ? MakeSplitEngine(open(), open()) : open();
    const int64_t pages = engine->stats().free_pages;
    Results results;
    std::set<int64_t> cancelled;
    for (int64_t step = 10, added = 0; added < kRequests || !engine->idle(); step += 3) {
      ASSERT_LT(step, 20000);
      if (added < kRequests && random.Below(step, 2) == 0) engine->Add(requests[added++]);
      if (added > 0 && random.Below(step + 1, 100) == 0) {
        engine->Cancel(*cancelled.insert(static_cast<int64_t>(random.Below(step + 2, added))).first);
      }
      Step(*engine, results);
    }
    for (int64_t i = 0; i < kRequests; ++i) {
      if (cancelled.contains(i)) continue;
      EXPECT_EQ(Show(results[i]), expected[i]) << "request " << i;
    }
    const EngineStats stats = engine->stats();
    EXPECT_EQ(stats.free_pages + stats.cached_pages, pages);
    sum.preemptions += stats.preemptions;
    sum.cached_prompt_tokens += stats.cached_prompt_tokens;
    sum.drafted_tokens += stats.drafted_tokens;
    sum.accepted_tokens += stats.accepted_tokens;
  }
}

TEST(Engine, ARequestGetsTheSameBitsWhateverGoesOnAroundIt) {
  std::vector<Strings> models = EveryKindOfLayer();
  models.push_back({"quantize_kvcache=true", "kv_quant_dtype=int4"});
  models.push_back({"dtype=bfloat16"});
  for (const std::string dtype : {"bfloat16", "int8", "int4"}) models.push_back({"serve_weight_dtype=" + dtype});
  models.push_back({"ici_tensor_parallelism=2", "base_num_decoder_layers=1", "head_dim=32"});
  EngineStats sum;
  for (size_t i = 0; i < models.size(); ++i) ExpectSameAsAlone(models[i], i, sum);
  EXPECT_GT(sum.preemptions, 100);
  EXPECT_GT(sum.cached_prompt_tokens, 1000);
  EXPECT_GT(sum.accepted_tokens, 1000);
  EXPECT_GT(sum.drafted_tokens - sum.accepted_tokens, 1000);
}

TEST(Engine, ScoresAndPicksAsTheFullPassDoes) {
  const Config config = ServedConfig({"prefill_chunk_size=40"});
  const auto engine = Open(config);
  std::vector<int32_t> ids = SomeIds(50, 1);
  Answer(*engine, {.prompt = ids});  // A cached prefix must not hide the prompt's scores.
  EngineOutput output = Answer(*engine, {.prompt = ids,
                                         .max_tokens = 1000,
                                         .ignore_eos = true,
                                         .log_probs = true,
                                         .prompt_log_probs = true,
                                         .top_log_probs = 2});
  EXPECT_EQ(output.finish, Finish::kLength);
  ASSERT_EQ(output.tokens.size(), 21);
  for (const ScoredToken& token : output.tokens) ids.push_back(output.prompt.emplace_back(token).id);
  const Array full = DocumentLogits(config, NoisyWeights(config), Array::Ints({1, 70}, std::span(ids).first(70)));
  for (int64_t i = 0; i < 70; ++i) {
    const std::span logits = full.floats().subspan(i * 600, 600);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit);
    const ScoredToken& token = output.prompt.at(i);
    EXPECT_NEAR(token.log_prob, logits[ids[i + 1]] - std::log(total), 1e-2) << i;
    EXPECT_EQ(token.top.at(0).id, std::ranges::max_element(logits.first(Words().size())) - logits.begin()) << i;
    EXPECT_TRUE(i < 49 || token.id == token.top[0].id) << i;
  }
}

TEST(Engine, AGroupReadsItsPromptOnce) {
  const auto engine = Open(ServedConfig({}));
  for (uint64_t seed = 0; seed < 8; ++seed) {
    engine->Add({SomeIds(41, 1), 3, {.temperature = 1, .seed = seed}, {}, {}, /*ignore_eos=*/true});
  }
  EXPECT_EQ(engine->Step().size(), 8);
  EXPECT_EQ(engine->stats().cached_prompt_tokens, 7 * 40);
  EXPECT_EQ(engine->stats().used_pages, 10 + 8);
  std::set<std::string> texts;
  for (const auto& [number, result] : Drain(*engine)) texts.insert(result.text);
  EXPECT_EQ(texts.size(), 8);

  std::vector<int32_t> other = SomeIds(41, 1);
  ++other[9];  // Its later pages hold the same tokens, but not the same keys.
  EXPECT_EQ(Answer(*engine, {other}).cached_tokens, 8);
}

TEST(Engine, WithMultiSamplingOnlyAGroupShares) {
  for (const bool on : {false, true}) {
    const auto engine = Open(ServedConfig({"enable_prefix_caching=false", fmt::format("multi_sampling={}", on)}));
    for (int i = 0; i < 3; ++i) engine->Add({SomeIds(41, 1), 3});
    const Results results = Drain(*engine);
    EXPECT_EQ(results.at(2).cached_tokens, on ? 40 : 0);
    EXPECT_EQ(Show(results.at(2)), Show(results.at(0)));
    EXPECT_EQ(Answer(*engine, {SomeIds(41, 1), 3}).cached_tokens, 0);
  }
}

TEST(Engine, RecurrentStateIsSharedAndDoesNotGrow) {
  const auto engine = Open(ServedConfig(kRecurrent, {"base_num_decoder_layers=1", "max_target_length=400"}));
  for (uint64_t seed = 0; seed < 8; ++seed) {
    engine->Add({SomeIds(41, 1), 200, {.temperature = 1, .seed = seed}, {}, {}, /*ignore_eos=*/true});
  }
  EXPECT_EQ(engine->Step().size(), 8);
  EXPECT_EQ(engine->stats().cached_prompt_tokens, 7 * 40);
  for (int i = 0; i < 100; ++i) engine->Step();
  EXPECT_EQ(engine->stats().used_pages, 8 * (2 + 2));  // For the state, and for the convolution.
}

TEST(Engine, AStepMayHoldMoreTokensThanTheContext) {
  const auto engine = Open(ServedConfig({"trainable_position_size=70"}));
  for (const uint64_t seed : {1, 2, 3}) engine->Add({SomeIds(50, seed), 1});
  EXPECT_EQ(engine->Step().size(), 3);
}

TEST(Engine, SlidingLayersKeepOnlyTheirWindow) {
  const Strings keys{"sliding_window_size=6", "max_target_length=400", "pagedattn_num_pages=3"};
  const EngineRequest request{.prompt = SomeIds(200, 1), .max_tokens = 150, .ignore_eos = true};
  EXPECT_EQ(Answer(*Open(ServedConfig(keys, {"attention_type=local_sliding"})), request).tokens.size(), 150);

  const auto mixed = Open(ServedConfig(keys, {"decoder_block=gemma2", "pagedattn_num_pages=100"}));
  mixed->Add(request);
  for (int i = 0; i < 100; ++i) mixed->Step();
  EXPECT_EQ(mixed->stats().used_pages, 300 / 4 + 2);
}

TEST(Engine, StopsAtTokensAndStrings) {
  const auto engine = Open(ServedConfig({"speculative_tokens=3"}));
  EngineRequest request{.prompt = SomeIds(5, 1), .max_tokens = 9};
  const int32_t letter = Words().Encode("a").at(0);
  request.sampling.logit_bias = {{letter, 100}, {599, 200}};
  EXPECT_EQ(Answer(*engine, request).text, "aaaaaaaaa");
  request.stop_strings = {"aaaaaaa"};
  const EngineOutput cut = Answer(*engine, request);
  EXPECT_EQ(std::tuple(cut.finish, cut.text, cut.tokens.size()), std::tuple(Finish::kStopString, "", 7));
  request.stop_ids = {letter};
  const EngineOutput ended = Answer(*engine, request);
  EXPECT_EQ(std::tuple(ended.finish, ended.text, ended.tokens.size()), std::tuple(Finish::kStopToken, "", 1));
}

TEST(Engine, ABadRequestFailsAlone) {
  const Config config = ServedConfig({"pagedattn_num_pages=3"});
  const NamedArrays weights = NoisyWeights(config);
  weights.at("token_embedder/embedding").Set(599 * config.emb_dim, NAN);
  const auto engine = MakeEngine(Words(), {config, weights, MakeCpuBackend(1), kF32});
  EXPECT_THAT(ErrorOf([&] { engine->Add({SomeIds(13, 1)}); }), HasSubstr("the context holds 12"));
  EXPECT_THAT(ErrorOf([&] { engine->Add({{600}}); }), HasSubstr("vocab_size"));
  EXPECT_THAT(ErrorOf([&] { engine->Add({{1}, 1, {.temperature = NAN}}); }), HasSubstr("temperature"));

  const EngineRequest good{.prompt = {1, 2}, .max_tokens = 9, .log_probs = true};
  const std::string before = Show(Answer(*engine, good));
  EXPECT_THAT(Answer(*engine, {std::vector(12, 599), 1}).error, HasSubstr("not finite"));
  EXPECT_EQ(Show(Answer(*engine, good)), before);  // In pages that are full of NaN.
}

}  // namespace
}  // namespace weft

// Against what tests/oracles/encoders_oracle.py recorded.

#include <fmt/ranges.h>

#include "inference/engines.h"
#include "support/pjrt.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/inference/prompt_media.h"

namespace weft {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::array kSeeing{"gemma3",   "gemma4",       "gemma4_small", "llama4",
                             "qwen3_vl", "qwen3_vl_moe", "qwen3_5",      "qwen3_omni_moe"};

// A model, and a prompt of several media that ends in five tokens of text.
class Recorded {
 public:
  explicit Recorded(const std::string& name)
      : folder_(Fixture("multimodal") / name),
        model_(Pretrained::Open(folder_)),
        record_(ReadSafetensors(folder_ / "record.safetensors")) {}

  int64_t length() const { return record_.at("inputs").count(); }
  const Path& folder() const { return folder_; }

  std::unique_ptr<Engine> Open(const Strings& keys) const {
    Strings all{"use_multimodal=true", "dtype=float32", "threads=1", "pagedattn_tokens_per_page=4",
                fmt::format("max_target_length={}", length() + 8)};
    all.insert(all.end(), keys.begin(), keys.end());
    Config config = LoadConfig("decode", all);
    AdoptModel(config, model_->config());
    return OpenEngine(config, *model_, Tokenizer::Load(Fixture("media/tokenizer")));
  }

  // Its first tokens. `nudge` is added to a pixel of the last picture.
  EngineRequest Start(int64_t count, float nudge = 0) const {
    const auto row = [&](const std::string& name) {
      const Array& batch = record_.at(name);
      return batch.Reshaped({batch.shape().begin() + 1, batch.shape().end()}).As(batch.dtype());
    };
    const Array marks = row("marks");
    MarkedMedia marked{.marks = marks.Rows(0, count), .shift = marks.floats().back()};
    for (const auto& [sense, name] : {std::pair<size_t, std::string>(0, "vision"), {1, "audio"}}) {
      if (!record_.contains(name + "_values")) continue;
      marked.pieces.at(sense) = {row(name + "_places").shape()[0], row(name + "_values"), row(name + "_places")};
    }
    marked.pieces[0].values.floats().back() += nudge;
    const std::span ids = record_.at("inputs").ints().first(count);
    return {.prompt = {ids.begin(), ids.end()},
            .max_tokens = 5,
            .ignore_eos = true,
            .log_probs = true,
            .media = std::make_shared<PromptMedia>(model_->config(), marked)};
  }

  // The largest error in the differences of the recorded logits at a position.
  double ErrorOf(const ScoredToken& token, int64_t position) const {
    const Array& logits = record_.at("logits");
    const int64_t width = logits.shape().back();
    std::vector<double> gaps;
    for (const auto& [id, log_prob] : token.top) {
      if (id < width) gaps.push_back(log_prob - logits.At(position * width + id));
    }
    EXPECT_EQ(std::ssize(gaps), width);
    return std::ranges::max(gaps) - std::ranges::min(gaps);
  }

  // Over every position of the prompt, and then over the last alone, which a cache may have led up to.
  double LargestError(Engine& engine) const {
    EngineRequest request = Start(length());
    request.top_log_probs = engine.tokenizer().size();
    request.prompt_log_probs = true;
    request.max_tokens = 1;
    const EngineOutput scored = Answer(engine, request);
    double error = ErrorOf(scored.tokens.at(0), length() - 1);
    for (int64_t i = 0; i < length() - 1; ++i) error = std::max(error, ErrorOf(scored.prompt.at(i), i));
    request.prompt_log_probs = false;
    const EngineOutput cached = Answer(engine, request);
    EXPECT_GE(cached.cached_tokens, length() - 4);
    return std::max(error, ErrorOf(cached.tokens.at(0), length() - 1));
  }

 private:
  Path folder_;
  std::unique_ptr<Pretrained> model_;
  NamedArrays record_;
};

TEST(EngineWithMedia, GivesTheLogitsOfTransformersInChunksAndFromTheCache) {
  for (const char* name : kSeeing) {
    const Recorded it(name);
    for (const int chunk : {3, 256}) {
      EXPECT_LT(it.LargestError(*it.Open({fmt::format("prefill_chunk_size={}", chunk)})), 2e-4) << name << chunk;
    }
  }
}

TEST(EngineWithMedia, AMeshCutsTheTowerOrLeavesItWhole) {
  const Recorded it("qwen3_vl");
  for (const int heads : {1, 2}) {
    Config config = Pretrained::Open(it.folder())->config();
    config.use_multimodal = true;
    config.num_kv_heads = config.base_num_kv_heads = 2;
    config.num_attention_heads_for_vit = heads;
    config.intermediate_size_for_vit = 8;
    config.max_target_length = 100;
    config.dtype = "float32";
    const auto score = [&](int devices) {
      config.ici_tensor_parallelism = devices;
      return Answer(*MakeEngine(Tokenizer::Load(Fixture("media/tokenizer")),
                                {config, NoisyWeights(config), MakeCpuBackend(1, devices), kF32}),
                    it.Start(it.length()))
          .tokens.at(4)
          .log_prob;
    };
    EXPECT_NEAR(score(2), score(1), 1e-5) << heads;
  }
}

TEST(EngineWithMedia, GivesThemInInt8AndThroughXla) {
  for (const char* name : {"gemma4", "qwen3_omni_moe"}) {
    const Recorded it(name);
    const double rounded = it.LargestError(*it.Open({"serve_weight_dtype=int8"}));
    EXPECT_TRUE(rounded > 2e-4 && rounded < 0.5) << name << rounded;
  }
  SKIP_WITHOUT_CPU_PLUGIN();
  const Recorded it("gemma3");
  const Strings xla{"pjrt_plugin=" + CpuPlugin().string(),
                    "jax_cache_dir=", fmt::format("compile_xla_flags={}", kQuickXlaFlags)};
  EXPECT_LT(it.LargestError(*it.Open(xla)), 2e-4);
}

// transformers' own positions for the last five tokens are in the record's marks.
TEST(EngineWithMedia, NewTokensStandWhereAPromptsWould) {
  for (const char* name : {"qwen3_vl", "qwen3_omni_moe"}) {
    const Recorded it(name);
    const auto engine = it.Open({});
    const EngineOutput made = Answer(*engine, it.Start(it.length() - 5));
    EngineRequest whole = it.Start(it.length());
    for (int i = 0; i < 5; ++i) whole.prompt[it.length() - 5 + i] = made.tokens.at(i).id;
    whole.prompt_log_probs = true;
    const EngineOutput scored = Answer(*engine, whole);
    for (int i = 0; i < 5; ++i) EXPECT_EQ(scored.prompt.at(it.length() - 6 + i).log_prob, made.tokens[i].log_prob) << i;
  }
}

TEST(EngineWithMedia, ARequestGetsTheSameBitsWhateverGoesOnAroundIt) {
  EngineStats sum;
  for (const char* name : {"gemma3", "gemma4", "qwen3_5", "qwen3_omni_moe"}) {
    const Recorded it(name);
    std::vector<EngineRequest> requests;
    for (int i = 0; i < 9; ++i) requests.push_back(it.Start(it.length() - i % 4, static_cast<float>(i % 3)));
    requests.insert(requests.begin() + 1, {.prompt = SomeIds(9, 1, 256), .max_tokens = 20, .log_probs = true});
    const auto alone = it.Open({"enable_prefix_caching=false"});
    Strings expected;
    for (const EngineRequest& request : requests) expected.push_back(Show(Answer(*alone, request)));
    EXPECT_NE(expected[0], expected[5]) << "they differ in one pixel";

    const std::string pages = fmt::format("pagedattn_num_pages={}", it.length() / 4 + 5);
    for (const Strings& keys : {Strings{pages, "prefill_chunk_size=5", "speculative_tokens=2"},
                                Strings{pages, "draft_model=" + it.folder().string()},
                                Strings{pages, "prefill_chunk_size=7", "devices=2",
                                        "inference_server=ExperimentalMaxtextDisaggregatedServer"}}) {
      const auto engine = it.Open(keys);
      for (const EngineRequest& request : requests) engine->Add(request);
      for (const auto& [i, result] : Drain(*engine))
        EXPECT_EQ(Show(result), expected[i]) << fmt::format("{} {} {}", name, keys, i);
      sum.preemptions += engine->stats().preemptions;
      sum.cached_prompt_tokens += engine->stats().cached_prompt_tokens;
    }
  }
  EXPECT_GT(sum.preemptions, 10);
  EXPECT_GT(sum.cached_prompt_tokens, 500);
}

TEST(EngineWithMedia, RefusesWhatItCannotSee) {
  const Recorded it("gemma3");
  EXPECT_THAT([&] { it.Open({"use_multimodal=false"})->Add(it.Start(it.length())); },
              ThrowsMessage<UsageError>(HasSubstr("use_multimodal=true")));

  // With only sliding layers, a cache that holds any text may be too small for an image.
  const Config config =
      ServedConfig({"attention_type=local_sliding", "sliding_window_size=2", "pagedattn_num_pages=2"});
  const Array marks(kF32, {12, mark::kCount});
  marks.floats()[mark::kAhead] = 11;
  const auto media = std::make_shared<PromptMedia>(config, MarkedMedia{marks});
  EXPECT_THAT([&] { Open(config)->Add({.prompt = SomeIds(12, 1), .media = media}); },
              ThrowsMessage<UsageError>(HasSubstr("an image of 12 tokens")));
}

}  // namespace
}  // namespace weft

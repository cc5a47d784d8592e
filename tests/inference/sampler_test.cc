#include "weft/inference/sampler.h"

#include <numeric>
#include <utility>

#include "support/arrays.h"
#include "support/files.h"
#include "weft/config/config.h"
#include "weft/inference/prompt_lookup.h"
#include "weft/inference/text_stream.h"

namespace weft {
namespace {

using testing::ElementsAre;

const std::vector kLogits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};

// The share of each token over many seeds. Token 3 was the prompt, and token 1 has been generated twice.
std::vector<double> Shares(SamplingOptions options, const std::vector<float>& logits = kLogits, int draws = 20000) {
  Sampler sampler;
  std::vector<double> shares(logits.size());
  for (; std::cmp_less(options.seed, draws); ++options.seed) {
    shares.at(sampler.Sample(logits, options, std::vector{3, 1, 1}, 1)) += 1.0 / draws;
  }
  return shares;
}

auto InProportion(std::vector<double> weights) {
  const double total = std::reduce(weights.begin(), weights.end());
  for (double& weight : weights) weight /= total;
  return testing::Pointwise(testing::DoubleNear(0.012), weights);
}

TEST(Sampler, EachStrategyHasItsDistribution) {
  EXPECT_THAT(Shares({}), InProportion({0, 1, 0, 0}));
  EXPECT_THAT(Shares({.temperature = 1e-300}), InProportion({0, 1, 0, 0}));
  EXPECT_THAT(Shares({.temperature = 1}), InProportion({1, 4, 2, 3}));
  EXPECT_THAT(Shares({.temperature = 0.5}), InProportion({1, 16, 4, 9}));
  EXPECT_THAT(Shares({.temperature = 1, .top_k = 2}), InProportion({0, 4, 0, 3}));
  EXPECT_THAT(Shares({.temperature = 1, .nucleus_p = 0}), InProportion({0, 1, 0, 0}));
  EXPECT_THAT(Shares({.temperature = 1, .top_k = 3, .nucleus_p = 0.75}), InProportion({0, 4, 0, 3}));
  EXPECT_THAT(Shares({.temperature = 0.5, .nucleus_p = 0.75}), InProportion({0, 16, 4, 9}));
  EXPECT_THAT(Shares({.temperature = 0.5, .nucleus_p = 0.75, .tempered_nucleus = true}), InProportion({0, 16, 0, 9}));
}

TEST(Sampler, PenaltiesAndBiasesMoveTheirTokens) {
  const double ln2 = std::log(2);
  EXPECT_THAT(Shares({.temperature = 1, .presence_penalty = ln2}), InProportion({1, 2, 2, 3}));
  EXPECT_THAT(Shares({.temperature = 1, .frequency_penalty = ln2}), InProportion({1, 1, 2, 3}));
  EXPECT_THAT(Shares({.temperature = 1, .repetition_penalty = 2}), InProportion({0.1, 0.16, 0.2, 0.09}));
  EXPECT_THAT(Shares({.repetition_penalty = 2}, {1, 3, 2, 3.5}), InProportion({0, 0, 1, 0}));
  EXPECT_THAT(Shares({.logit_bias = {{1, -100}, {0, 1}}}), InProportion({0, 0, 0, 1}));
}

TEST(Sampler, CutsALargeVocabularyWhereSortingDoes) {
  const Array normal = Normal({3001}, 1, 3);
  const std::vector logits(normal.floats().begin(), normal.floats().end());
  std::vector sorted = logits;
  std::ranges::sort(sorted, std::greater());
  double total = 0;
  for (const float logit : sorted) total += std::exp(logit);
  int inside = 0;
  for (double mass = 0; mass < 0.7 * total;) mass += std::exp(sorted[inside++]);

  // At this temperature every token that is left gets picked.
  for (const auto& options : {SamplingOptions{1e9, inside}, {1e9, 0, 0.7}}) {
    const std::vector shares = Shares(options, logits, 30 * inside);
    for (size_t id = 0; id < logits.size(); ++id) ASSERT_EQ(shares[id] > 0, logits[id] > sorted[inside]) << id;
  }
  const ScoredToken token = Score(logits, 5, 20, 3001);
  EXPECT_NEAR(token.log_prob, logits[5] - std::log(total), 1e-5);
  for (int i = 0; i < 20; ++i) EXPECT_EQ(logits[token.top.at(i).id], sorted[i]);
}

TEST(Sampler, RefusesLogitsThatAreNotFinite) {
  for (const float bad : {NAN, INFINITY}) {
    EXPECT_THAT(ErrorOf([&] { Shares({}, {0, bad}); }), testing::HasSubstr("not finite"));
  }
}

TEST(TextStream, HoldsBackWhatMayBecomeAStopStringOrACharacter) {
  const Tokenizer tokenizer = Tokenizer::Load(Fixture("tokenizer/tokenizer.json"));
  const auto pieces = [&](const Strings& texts, const Strings& stops) {
    TextStream stream(tokenizer, Place::kMidText, stops);
    Strings shown;
    for (const std::string& text : texts) {
      shown.emplace_back();
      for (const int32_t id : tokenizer.Encode(text)) shown.back() += stream.stopped() ? "" : stream.Push(id);
    }
    shown.push_back(stream.Finish());
    return shown;
  };
  EXPECT_THAT(pieces({"xa", "a", "b", "c"}, {"ab"}), ElementsAre("x", "a", "", "", ""));
  EXPECT_THAT(pieces({"a", "b", "x", "ab"}, {"abc", "q"}), ElementsAre("", "", "abx", "", "ab"));
  EXPECT_THAT(pieces({"é語", "本!"}, {"語学", "!"}), ElementsAre("é", "語本", ""));
}

TEST(LookUp, ContinuesTheLongestAndLatestMatch) {
  EXPECT_THAT(LookUp(std::vector{1, 2, 3, 7, 8, 2, 3, 9, 1, 2, 3}, 2), ElementsAre(7, 8));
  EXPECT_THAT(LookUp(std::vector{2, 3, 7, 2, 3, 9, 2, 3}, 5), ElementsAre(9, 2, 3, 9, 2));
  EXPECT_THAT(LookUp(std::vector{1, 3, 2, 3}, 2), ElementsAre());
}

}  // namespace
}  // namespace weft

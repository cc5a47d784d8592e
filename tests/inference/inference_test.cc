#include "support/files.h"
#include "support/tiny_model.h"
#include "weft/inference/decoder.h"
#include "weft/inference/sampler.h"

namespace weft {
namespace {

TEST(Decoder, TheCacheGivesTheLogitsOfTheFullPass) {
  for (const std::string block : {"llama2", "default"}) {
    const Config config = TinyConfig({"decoder_block=" + block});
    const NamedArrays weights = RandomWeights(config);
    const Array tokens = Ids({1, 530}, 1, config.vocab_size);
    const Array full = DocumentLogits(config, weights, tokens);
    const auto backend = MakeCpuBackend(2);
    Decoder decoder(config, weights, *backend, tokens.count());
    int64_t fed = 0;
    for (const int64_t count : {520, 1, 1, 7, 1}) {
      const Array logits = Array::Floats({53}, decoder.Feed(tokens.ints().subspan(fed, count)));
      fed += count;
      EXPECT_TRUE(Close(logits, Array::Floats({53}, full.floats().subspan((fed - 1) * 53, 53)), 1e-5)) << fed;
    }
    EXPECT_THAT(ErrorOf([&] { decoder.Feed(tokens.ints().first(1)); }), testing::HasSubstr("530 tokens"));
  }
}

// The share of each token, for probabilities 0.1, 0.4, 0.2 and 0.3.
std::vector<double> Shares(const SamplerOptions& options) {
  const std::vector logits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  std::vector<double> shares(logits.size());
  for (int i = 0; i < 1000; ++i) shares.at(Sample(logits, options, (i + 0.5) / 1000)) += 1e-3;
  return shares;
}

auto Near(const std::vector<double>& shares) { return testing::Pointwise(testing::DoubleNear(2e-3), shares); }

TEST(Sampler, EachStrategyHasItsDistribution) {
  EXPECT_THAT(Shares({}), Near({0, 1, 0, 0}));
  EXPECT_THAT(Shares({.greedy = false}), Near({0.1, 0.4, 0.2, 0.3}));
  EXPECT_THAT(Shares({.greedy = false, .temperature = 0.5}), Near({1 / 30., 16 / 30., 4 / 30., 9 / 30.}));
  EXPECT_THAT(Shares({.greedy = false, .top_k = 2}), Near({0, 4 / 7., 0, 3 / 7.}));
  EXPECT_THAT(Shares({.greedy = false, .nucleus_p = 0.75}), Near({0, 4 / 9., 2 / 9., 3 / 9.}));
  EXPECT_THAT(Shares({.greedy = false, .top_k = 3, .nucleus_p = 0.75}), Near({0, 4 / 7., 0, 3 / 7.}));
}

TEST(Sampler, RefusesLogitsThatAreNotFinite) {
  EXPECT_THAT(ErrorOf([] { Sample(std::vector{0.0F, std::nanf("")}, {}, 0.5); }), testing::HasSubstr("not finite"));
}

}  // namespace
}  // namespace weft

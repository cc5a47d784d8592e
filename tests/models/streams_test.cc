// Against what tests/oracles/streams_oracle.py recorded.

#include "weft/models/streams.h"

#include "support/deepseek.h"
#include "support/files.h"
#include "support/tiny_model.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/graph/autodiff.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/ngram_hashes.h"
#include "weft/tokenizer/token_classes.h"

namespace weft {
namespace {

using testing::HasSubstr;

class Streams : public testing::Test {
 protected:
  using Layer = std::function<Tensor(const Scope&, const Pass&, const Tensor& x)>;

  Config With(const Strings& more) const {
    Strings keys{"mhc_expansion_rate=3", "sinkhorn_iterations=3", "normalization_layer_epsilon=0.01",
                 "engram_layers=[1, 4]", "engram_num_heads=2",    "engram_vocab_bases=[10, 12]",
                 "engram_head_dim=3",    "engram_seed=7",         "base_num_decoder_layers=5"};
    keys.push_back(fmt::format("vocab_size={}", classes_.size() - 1));
    keys.insert(keys.end(), more.begin(), more.end());
    return TinyConfig(keys);
  }

  // The layer's output, and for one of floats the gradients of its input and of each learned weight.
  NamedArrays Run(const std::string& name, const Layer& layer) const {
    const Tensor x = Parameter({kF32, record_.at(name + "/x").shape()});
    const Tensor tokens = Parameter({kI32, record_.at("tokens").shape()});
    Pass pass = Pass::OverPackedRows(Iota(tokens.shape(), 1), Full(tokens.type(), 1));
    pass.tokens = tokens;
    Variables variables;
    const Tensor y = layer(Scope(variables), pass, x);
    const NamedArrays first = AllocateWeights(variables.weights);
    InitializeWeights(variables.weights, 0, Whole(first), classes_);

    Function function{{x}, {y}};
    Arrays arguments{record_.at(name + "/x")};
    Strings names{"y", "dx"};
    for (const Weight& weight : variables.weights) {
      function.parameters.push_back(weight.parameter);
      arguments.push_back(weight.learned ? record_.at(name + "/weights/" + weight.name) : first.at(weight.name));
      names.push_back(weight.learned ? "grads/" + weight.name : "");
    }
    if (IsFloat(y.dtype())) {
      std::ranges::copy(Differentiate({function.parameters, {SumAll(Sin(y))}}).gradients,
                        std::back_inserter(function.results));
    }
    function.parameters.push_back(tokens);
    arguments.push_back(record_.at("tokens"));
    NamedArrays results;
    for (const Array& result : Evaluate(*MakeCpuBackend(1), function, arguments)) {
      results.emplace(names[results.size()], result);
    }
    results.erase("");
    return results;
  }

  void ExpectAsRecorded(const std::string& name, size_t weights, const Layer& layer) const {
    const NamedArrays results = Run(name, layer);
    EXPECT_EQ(results.size(), 2 + weights) << name;
    for (const auto& [key, array] : results) {
      EXPECT_TRUE(Close(array, record_.at(name + "/" + key), 1e-4)) << name << "/" << key;
    }
  }

  NamedArrays record_ = ReadSafetensors(Fixture("maxtext/streams.safetensors"));
  std::vector<int32_t> classes_ = TokenClasses(Tokenizer::Load(Fixture("tokenizer/tokenizer.json")));
};

TEST_F(Streams, HyperConnectionsAgreeWithMaxText) {
  for (const bool lite : {false, true}) {
    const HyperConnectionOptions options = HyperConnectionsOf(With({fmt::format("enable_mhc_lite={}", lite)}));
    ExpectAsRecorded(lite ? "lite" : "sinkhorn", 10, [&](const Scope& scope, const Pass&, const Tensor& x) {
      return HyperConnect(scope, x, options, Tanh);
    });
  }
  ExpectAsRecorded("blend", 3,
                   [](const Scope& scope, const Pass&, const Tensor& x) { return BlendStreams(scope, x, 1e-6); });
}

TEST_F(Streams, EngramAgreesWithMaxText) {
  EXPECT_THAT(std::vector(classes_.begin() + 1, classes_.end()),
              testing::ElementsAreArray(record_.at("classes").ints()));
  ExpectAsRecorded("engram", 9, [&](const Scope& scope, const Pass& pass, const Tensor& x) {
    return Engram(scope, pass, x, 4, EngramOf(With({})));
  });
  const NamedArrays large = Run("engram", [&](const Scope& scope, const Pass& pass, const Tensor&) {
    return EngramAddresses(scope, pass, 4, EngramOf(With({"engram_vocab_bases=[226240, 16000000]"})));
  });
  EXPECT_EQ(Values(large.at("y")), Values(record_.at("addresses")));
}

TEST(Engram, AnEarlierDocumentInTheRowChangesNothing) {
  const Config config = TinyConfig(kLatent + kEngram);
  NamedArrays weights = RandomWeights(config);
  Array& kernel = weights.at("decoder/moe_layers_engram_1/engram/short_conv/conv/kernel");
  kernel = Normal(kernel.shape(), 1);
  const Array tokens = Ids({1, 25}, 2, config.vocab_size);
  const Array packed =
      RowLogits(config, weights, tokens, Tabulate(kI32, {1, 25}, [](int64_t i) { return i < 11 ? i : i - 11; }),
                Tabulate(kI32, {1, 25}, [](int64_t i) { return i < 11 ? 1 : 2; }));
  const Array alone = DocumentLogits(config, weights, Array::Ints({1, 14}, tokens.ints().subspan(11)));
  EXPECT_TRUE(Close(Array::Floats(alone.shape(), packed.floats().last(alone.count())), alone, 1e-5));
}

TEST_F(Streams, KeysThatDoNotFitAreNamed) {
  for (const auto& [key, fault] : {std::pair("engram_layers=[5]", "engram_layers has 5"),
                                   {"engram_layers=[one]", "engram_layers has one"},
                                   {"engram_layers=[1, 1]", "a layer twice"},
                                   {"engram_vocab_bases=[10]", "engram_vocab_bases needs 2"},
                                   {"engram_vocab_bases=[10, 99999999]", "from 1 to 16777216"}}) {
    EXPECT_THAT(ErrorOf([&, key = key] { EngramOf(With({key})); }), HasSubstr(fault));
  }
  EXPECT_THAT(ErrorOf([&] { HyperConnectionsOf(With({"enable_mhc_lite=true", "mhc_expansion_rate=7"})); }),
              HasSubstr("at most 6"));
}

}  // namespace
}  // namespace weft

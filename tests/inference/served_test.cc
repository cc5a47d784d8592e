#include "weft/pretrained/served.h"

#include "inference/families.h"
#include "support/decoder.h"
#include "support/files.h"
#include "support/pjrt.h"
#include "weft/graph/ops/packed.h"
#include "weft/quant/sparsity.h"

namespace weft {
namespace {

using testing::HasSubstr;

Config With(const Pretrained& model, const std::map<std::string, std::string>& changes) {
  Config config = model.config();
  for (const auto& [key, value] : changes) {
    config.Choose(key, value);
    config.set_keys.insert(key);
  }
  return config;
}

NamedArrays Serve(const Pretrained& model, const std::map<std::string, std::string>& changes = {}) {
  return LoadServed(With(model, changes), model, *MakeCpuBackend(1));
}

// After a prompt and one more token.
Array ServedLogits(const Config& config, const NamedArrays& weights,
                   std::shared_ptr<Backend> backend = MakeCpuBackend(2)) {
  const Array tokens = Ids({9}, 1, config.vocab_size);
  Decoder decoder(config, weights, tokens.count(), std::move(backend));
  decoder.Feed(tokens.ints().first(8));
  return Array::Floats({config.vocab_size}, decoder.Feed(tokens.ints().last(1)));
}

TEST(Served, EveryFamilyKeepsItsLogitsToThePrecisionOfItsWeights) {
  std::vector<Strings> models = EveryKindOfLayer();
  models.push_back({"logits_via_embedding=true", "fused_mlp=true", "fused_qkv=true", "weight_dtype=bfloat16"});
  models.push_back({"decoder_block=qwen3", "weight_dtype=float16", "logits_via_embedding=true"});
  for (Strings changes : models) {
    // Rounding may tip a choice, which changes the logits by far more. So all experts and keys are chosen.
    if (ConfigWith(changes).use_indexer) changes = changes + Strings{"num_experts_per_tok=4", "indexer_topk=99"};
    if (ConfigWith(changes).decoder_block == "envy") changes.emplace_back("num_experts_per_tok=5");
    const InMemory model(changes);
    SCOPED_TRACE(testing::PrintToString(changes));
    const Array exact = ServedLogits(model.config(), model.weights());
    for (const auto& [dtype, error] : {std::pair("''", 1e-5), {"bfloat16", 0.02}, {"int8", 0.08}}) {
      const NamedArrays weights = Serve(model, {{"serve_weight_dtype", dtype}});
      for (const auto& [name, weight] : weights) EXPECT_FALSE(IsPlainProjection({name})) << name;
      EXPECT_EQ(weights.contains("token_embedder/embedding"), !model.config().logits_via_embedding);
      EXPECT_TRUE(Close(ServedLogits(model.config(), weights), exact, error)) << dtype;
    }
  }
}

// Deep random models make too much of int4's rounding to show a fault.
TEST(Served, Int4UndoesItsGainsInProjectionsAndATiedTable) {
  const InMemory model({"base_num_decoder_layers=1", "logits_via_embedding=true"});
  for (const auto& [name, stride] : {std::pair("token_embedder/embedding", 1), {"decoder/layers/mlp/wo/kernel", 24}}) {
    const Array& weight = model.weights().at(name);
    for (int64_t i = 0; i < weight.count(); ++i) weight.Set(i, weight.At(i) * (i / stride % 4 == 0 ? 2 : 0.1));
  }
  NamedArrays weights = Serve(model, {{"serve_weight_dtype", "int4"}, {"serve_embedding_dtype", "int4"}});
  const Array exact = ServedLogits(model.config(), model.weights());
  EXPECT_TRUE(Close(ServedLogits(model.config(), weights), exact, 0.25));
  Array& gains = weights.at("token_embedder/embedding/packed_gains");
  gains = Tabulate(kBF16, gains.shape(), [](int64_t) { return 1; });
  EXPECT_FALSE(Close(ServedLogits(model.config(), weights), exact, 0.25));
}

TEST(Served, AMeshHoldsAPartOnEachDeviceAndGivesTheSameLogits) {
  const InMemory model({"base_emb_dim=32", "head_dim=16", "base_mlp_dim=64", "vocab_size=64",
                        "base_num_decoder_layers=2", "logits_via_embedding=true", "ici_fsdp_parallelism=1"});
  const NamedArrays weights = Serve(model, {{"serve_weight_dtype", "int4"}});
  const Array alone = ServedLogits(model.config(), weights);
  for (const std::string axis : {"ici_autoregressive_parallelism", "ici_tensor_parallelism"}) {
    EXPECT_TRUE(Close(ServedLogits(With(model, {{axis, "2"}}), weights, MakeCpuBackend(2, 2)), alone, 1e-5)) << axis;
  }
  const Config cut = With(model, {{"ici_tensor_parallelism", "2"}});
  const PlacedModel placed(cut, weights, MakeCpuBackend(2, 2), kF32);
  int64_t excess = 0;
  for (const Buffer& weight : placed.weights()) excess += 2 * weight->Read().bytes();
  for (const auto& [name, weight] : weights) excess -= weight.bytes();
  EXPECT_LT(excess, 2000);  // Only the norms and gains may be whole.
  SKIP_WITHOUT_CPU_PLUGIN();
  EXPECT_TRUE(Close(ServedLogits(cut, weights, OpenCpuPlugin(2)), alone, 1e-5));
}

TEST(Served, ExpertsArePackedAndLieOnTheirAxis) {
  const InMemory model({"decoder_block=mixtral", "num_experts=4", "num_experts_per_tok=2", "base_moe_mlp_dim=64",
                        "base_emb_dim=32", "vocab_size=64", "base_num_decoder_layers=1", "ici_fsdp_parallelism=1"});
  const NamedArrays weights = Serve(model, {{"serve_weight_dtype", "int4"}});
  EXPECT_EQ(std::ranges::count_if(weights, [](const auto& entry) { return entry.first.ends_with("/wo/packed"); }), 1);
  const Array alone = ServedLogits(model.config(), weights);
  EXPECT_TRUE(Close(alone, ServedLogits(model.config(), model.weights()), 0.25));
  const Config cut = With(model, {{"ici_expert_parallelism", "2"}, {"ici_tensor_parallelism", "2"}});
  EXPECT_TRUE(Close(ServedLogits(cut, weights, MakeCpuBackend(1, 4)), alone, 1e-5));
}

TEST(Served, TheHeadOfInt4IsInt8UnlessSet) {
  const InMemory model;
  const auto head = [&](const std::string& dtype) {
    const Array values = Serve(model, {{"serve_weight_dtype", "int4"}, {"serve_embedding_dtype", dtype}})
                             .at("decoder/logits_dense/kernel/packed");
    return PackingOf({values.dtype(), values.shape()});
  };
  EXPECT_EQ(head("''"), Packing::kInt8);
  EXPECT_EQ(head("int4"), Packing::kInt4);
}

TEST(Served, SavedWeightsLoadAsTheyWere) {
  const TempFolder folder;
  const InMemory model({"logits_via_embedding=true"});
  const std::map<std::string, std::string> keys{{"serve_weight_dtype", "int4"},
                                                {"save_quantized_params_path", folder / "q"}};
  const NamedArrays weights = Serve(model, keys);
  EXPECT_THAT(ErrorOf([&] { Serve(model, keys); }), HasSubstr("already exists"));

  const auto saved = Pretrained::Open(folder / "q");
  const NamedArrays again = LoadScored(model.config(), *saved);
  ASSERT_EQ(again.size(), weights.size());
  for (const auto& [name, weight] : weights) EXPECT_TRUE(SameBits(again.at(name), weight)) << name;
  EXPECT_EQ(saved->LoadTokenizer()->Fingerprint(), model.LoadTokenizer()->Fingerprint());
  EXPECT_THAT(ErrorOf([&] { Serve(*saved, {{"serve_weight_dtype", "int8"}}); }), HasSubstr("was saved with"));
  EXPECT_THAT(ErrorOf([&] { saved->LoadWeights(model.config(), model.weights()); }),
              HasSubstr("can only be served or scored"));
}

TEST(Served, RefusesWhatItCannotHonour) {
  const InMemory model;
  EXPECT_THAT(ErrorOf([&] { Serve(model, {{"checkpoint_is_quantized", "true"}}); }), HasSubstr("is not from"));
  EXPECT_TRUE(Serve(model, {{"quantization", "int8"}}).contains("decoder/layers/mlp/wo/kernel"));
  EXPECT_THAT(ErrorOf([&] { Serve(model, {{"quantization", "int8"}, {"serve_weight_dtype", "int4"}}); }),
              HasSubstr("`quantization=`"));
  model.weights().at("decoder/layers/mlp/wo/kernel").Set(5, NAN);
  EXPECT_THAT(ErrorOf([&] { Serve(model, {{"serve_weight_dtype", "int8"}}); }),
              HasSubstr("mlp/wo/kernel has a number"));
}

}  // namespace
}  // namespace weft

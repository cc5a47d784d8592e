#include "weft/pretrained/served.h"

#include "pretrained/models.h"
#include "weft/quant/packed_model.h"

namespace weft {
namespace {

using testing::HasSubstr;

class InMemory final : public Pretrained {
 public:
  explicit InMemory(const Strings& changes = {}) : config_(TinyConfig(changes)), weights_(PerturbedWeights(config_)) {}
  std::string Describe() const override { return "the model"; }
  const Config& config() const override { return config_; }
  const NamedArrays& weights() const { return weights_; }
  std::optional<Tokenizer> LoadTokenizer() const override { return Tokenizer::Load(Fixture("eval/tiny")); }
  void LoadPieces(const Config& /*config*/, const NamedPieces& into) const override {
    for (const auto& [name, pieces] : into) {
      for (const Piece& piece : pieces.local) CopyOverlap(Whole(weights_.at(name)).local[0], piece);
    }
  }

 private:
  Config config_;
  NamedArrays weights_;
};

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

Array ServedLogits(const Config& config, const NamedArrays& weights) {
  const Array positions = Tabulate(kI32, {1, 9}, [](int64_t i) { return i; });
  return ComputeWith(
      weights, {Ids({1, 9}, 1, 53), positions, Array(kI32, {1, 9})}, [&](Variables& v, const Tensors& t) {
        return UsePacked(weights, v, {Logits(TraceModel(config, v, Pass::OverPackedRows(t[1], t[2]), t[0]))});
      })[0];
}

TEST(Served, EveryFamilyKeepsItsLogitsToThePrecisionOfItsWeights) {
  for (const Strings& changes : std::vector<Strings>{
           {},
           {"logits_via_embedding=true", "fused_mlp=true", "fused_qkv=true", "weight_dtype=bfloat16"},
           {"decoder_block=qwen3", "weight_dtype=float16", "logits_via_embedding=true"},
           {"decoder_block=gemma3", "base_num_decoder_layers=7", "sliding_window_size=4", "logits_via_embedding=true"},
           {"decoder_block=gpt3", "base_num_kv_heads=4", "trainable_position_size=70", "mlp_activations=[gelu]",
            "fused_qkv=true", "logits_via_embedding=true"}}) {
    const InMemory model(changes);
    SCOPED_TRACE(testing::PrintToString(changes));
    const Array exact = ServedLogits(model.config(), model.weights());
    for (const auto& [dtype, error] : {std::pair("''", 1e-5), {"bfloat16", 0.02}, {"int8", 0.06}, {"int4", 0.6}}) {
      const NamedArrays weights = Serve(model, {{"serve_weight_dtype", dtype}});
      for (const auto& [name, weight] : weights) EXPECT_FALSE(name.ends_with("/kernel")) << name;
      EXPECT_EQ(weights.contains("token_embedder/embedding"), !model.config().logits_via_embedding);
      EXPECT_TRUE(Close(ServedLogits(model.config(), weights), exact, error)) << dtype;
    }
  }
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
  EXPECT_THAT(ErrorOf([&] { WeightsOf(*saved, model.config()); }), HasSubstr("can only be served or scored"));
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

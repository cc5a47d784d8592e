// Quantization in a whole model, together with all else that a run can do.

#include <sstream>

#include "support/decoder.h"
#include "support/files.h"
#include "support/pjrt.h"
#include "train/meshes.h"
#include "weft/quant/mixed.h"
#include "weft/quant/quantize.h"

namespace weft {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr const char* kSparse = "weight_sparsity_n=2 weight_sparsity_m=4";

Config Small(const std::string& keys, int devices = 1) {
  std::istringstream words("base_num_decoder_layers=2 base_mlp_dim=64 " + keys);
  return MeshConfig(devices, {std::istream_iterator<std::string>(words), {}});
}

struct Outcome {
  double loss;
  NamedArrays change, state;
};

// Delayed scales have no history in the first step, so a step that changes no weight comes before the one that counts.
Outcome OneStep(const std::string& keys, Backend& backend) {
  const Config config = Small("warmup_steps_fraction=0.1 " + keys, backend.devices().count);
  TrainStep step(config, backend);
  StartAtRandom(step);
  PackedRows rows;
  for (int i = 0; i < 2; ++i) {
    rows.Next(step.batch());
    step.Run(i);
  }
  return {step.metrics().at("learning/loss"), Change(config, Assemble(step.state().weights)),
          Assemble(step.state().optimizer)};
}

Outcome OneStep(const std::string& keys, int devices = 1) { return OneStep(keys, *MakeCpuBackend(1, devices)); }

double Distance(const NamedArrays& actual, const NamedArrays& expected) {
  double worst = 0;
  for (const auto& [name, array] : expected) {
    double difference = 0;
    double size = 1e-30;
    for (int64_t i = 0; i < array.count(); ++i) {
      difference += std::pow(actual.at(name).At(i) - array.At(i), 2);
      size += std::pow(array.At(i), 2);
    }
    if (!(difference <= worst * size)) worst = difference / size;
  }
  return std::sqrt(worst);
}

TEST(QuantizedTraining, FollowsTheFloatStepAsCloselyAsItsBitsAllow) {
  for (const std::string model : {"dtype=float32", "dtype=bfloat16 fused_qkv=true fused_mlp=true"}) {
    const Outcome exact = OneStep(model);
    for (const auto& [name, error] :
         std::map<std::string, double>{{"int8", 0.1}, {"fp8", 0.4}, {"fp8_full", 0.4}, {"jax_mxfp8", 0.4}}) {
      const Outcome rounded = OneStep(model + " quantization=" + name);
      EXPECT_NEAR(rounded.loss, exact.loss, 0.03) << model << ' ' << name;
      EXPECT_THAT(Distance(rounded.change, exact.change), AllOf(testing::Gt(error / 10), testing::Lt(error)))
          << model << ' ' << name;
    }
  }
}

TEST(QuantizedTraining, RematChangesNoBit) {
  for (const std::string name : {"int8", "fp8", "jax_mxfp8"}) {
    const Outcome full = OneStep("quantization=" + name);
    for (const std::string policy : {"none", "minimal"}) {
      const Outcome other = OneStep(fmt::format("quantization={} remat_policy={}", name, policy));
      EXPECT_EQ(Distance(other.change, full.change), 0) << name << ' ' << policy;
      EXPECT_EQ(Distance(other.state, full.state), 0) << name << ' ' << policy;
    }
  }
}

TEST(QuantizedTraining, DelayedScalesSeeTheWholeBatchUnderAccumulation) {
  const Outcome whole = OneStep("quantization=fp8");
  const Outcome parts = OneStep("quantization=fp8 gradient_accumulation_steps=4");
  EXPECT_EQ(whole.state.size(), 7 * 6);
  const Array& history = whole.state.at("fp8/decoder/layers/mlp/wo/output_grad_amax_history");
  EXPECT_EQ(history.shape(), (Shape{2, 1024}));
  EXPECT_FLOAT_EQ(whole.state.at("fp8/decoder/layers/mlp/wo/output_grad_scale").At(1), history.At(2047) / 57344);
  EXPECT_LT(Distance(parts.state, whole.state), 1e-5);
  EXPECT_LT(Distance(parts.change, whole.change), 1e-4);
}

// A last bit can tip a rounding, so the bound is wider than for floats. It is far below the quantization's own error.
void ExpectOneDevicesStep(const std::string& keys, const Strings& meshes, Backend& backend) {
  const Outcome expected = OneStep(keys);
  for (const std::string& mesh : meshes) {
    SCOPED_TRACE(fmt::format("{} {}", keys, mesh));
    Outcome actual;
    ASSERT_NO_THROW(actual = OneStep(fmt::format("{} {}", keys, mesh), backend));
    EXPECT_NEAR(actual.loss, expected.loss, 1e-4);
    EXPECT_LT(Distance(actual.change, expected.change), 1e-3);
    EXPECT_LT(Distance(actual.state, expected.state), 1e-3);
  }
}

TEST(QuantizedTraining, DoesNotDependOnTheMesh) {
  const auto backend = MakeCpuBackend(1, 4);
  for (const std::string& keys :
       Strings{"quantization=int8", "quantization=int8 quantization_local_shard_count=2 gradient_accumulation_steps=2",
               "quantization=fp8", "quantization=jax_mxfp8", std::string("quantization=fp8_full ") + kSparse}) {
    ExpectOneDevicesStep(keys, {"ici_data_parallelism=2", "ici_tensor_parallelism=2", "ici_context_parallelism=2"},
                         *backend);
  }
  const TempFolder folder;
  const std::string mixed = folder.Write("bits.json", R"({"__default__": {"w_bits": 4, "a_bits": 8}})");
  for (const std::string& keys : Strings{"quantization=int8 quantization_local_shard_count=0", "quantization=jax_mxfp8",
                                         "quantization=intmp quant_cfg_path=" + mixed, kSparse}) {
    ExpectOneDevicesStep(keys, {"ici_pipeline_parallelism=2", "ici_pipeline_parallelism=2 remat_policy=none"},
                         *backend);
  }
  for (const std::string name : {"int8", "fp8"}) {
    EXPECT_THAT(ErrorOf([&] { OneStep("ici_pipeline_parallelism=2 quantization=" + name, 2); }),
                HasSubstr("Use no pipeline"));
  }
}

TEST(QuantizedTraining, DoesNotDependOnTheBackEnd) {
  SKIP_WITHOUT_CPU_PLUGIN();
  const auto backend = OpenCpuPlugin(4);
  for (const std::string name : {"int8", "fp8"})
    ExpectOneDevicesStep("quantization=" + name, {"ici_tensor_parallelism=2"}, *backend);
}

TEST(QuantizedTraining, ReachesEveryFamily) {
  for (const std::string model :
       {"decoder_block=gemma2 sliding_window_size=5 logits_via_embedding=true",
        "decoder_block=gpt3 base_num_kv_heads=16 trainable_position_size=32 fused_qkv=true mlp_activations=[gelu]",
        "decoder_block=olmo3 sliding_window_size=7 base_num_decoder_layers=5 inhomogeneous_layer_cycle_interval=4",
        "trainable_parameters_mask=[decoder_norm]"}) {
    EXPECT_NEAR(OneStep(model + " quantization=fp8").loss, OneStep(model).loss, 0.1) << model;
  }
}

TEST(QuantizedTraining, PrunedWeightsGetNoGradient) {
  const Outcome outcome = OneStep(kSparse);
  const NamedArrays first = RandomWeights(Small(kSparse));
  const std::string name = "decoder/layers/mlp/wo/kernel";
  const Array& kernel = first.at(name);
  for (int64_t i = 0; i < kernel.count(); ++i) {
    int larger = 0;
    for (int64_t j = i / 4 * 4; j < i / 4 * 4 + 4; ++j)
      larger += std::abs(kernel.At(j)) > std::abs(kernel.At(i)) ? 1 : 0;
    ASSERT_EQ(outcome.change.at(name).At(i) == 0, larger >= 2) << i;
  }
}

TEST(QuantizedDecoding, TheCacheGivesTheLogitsOfTheFullPass) {
  const Array tokens = Ids({1, 12}, 1, 64);
  const Array positions = Tabulate(kI32, tokens.shape(), [](int64_t i) { return i; });
  for (const std::string keys : {"quantization=int8", "quantization=fp8", "quantization=jax_mxfp4", kSparse}) {
    const Config config = Small(keys);
    const NamedArrays weights = RandomWeights(config);
    const Array full =
        ComputeWith(weights, {tokens, positions, Array(kI32, tokens.shape())}, [&](Variables& v, const Tensors& t) {
          return Tensors{Logits(Quantize(config, v, TraceModel(config, v, Pass::OverPackedRows(t[1], t[2]), t[0])))};
        })[0];
    EXPECT_FALSE(Close(full, DocumentLogits(config, weights, tokens), 1e-3)) << keys;
    Decoder decoder(config, weights, tokens.count());
    decoder.Feed(tokens.ints().first(11));
    const Array logits = Array::Floats({64}, decoder.Feed(tokens.ints().last(1)));
    EXPECT_TRUE(Close(logits, Array::Floats({64}, full.floats().last(64)), 1e-5)) << keys;
  }
}

TEST(MixedPrecision, TheLastMatchAmendsTheDefault) {
  const TempFolder folder;
  const auto read = [&](std::string_view json) {
    return ReadMixedSchemes(folder.Write("bits.json", json), {"a/query", "a/wo", "b/wo"});
  };
  const auto schemes =
      read(R"({".*/wo": {"w_bits": 4}, "b/.*": {"a_bits": null}, "__default__": {"w_bits": 8, "a_bits": 8}})");
  const auto largest = [&](const char* name) {
    return std::pair(schemes.at(name).kernel.format.largest, schemes.at(name).input.format.largest);
  };
  EXPECT_EQ(largest("a/query"), std::pair(127.0, 127.0));
  EXPECT_EQ(largest("a/wo"), std::pair(7.0, 127.0));
  EXPECT_EQ(largest("b/wo"), std::pair(127.0, 0.0));
  for (const auto& [json, fault] : std::map<std::string, std::string>{{R"({"wo": {}})", "wo matches no projection"},
                                                                      {R"({"(": {}})", "not a regular expression"},
                                                                      {R"({".*": {"bits": 4}})", "bits is none of"},
                                                                      {R"({".*": {"w_bits": 16}})", "2 to 8"},
                                                                      {R"({".*": {"a_scale": 0}})", "above 0"},
                                                                      {R"({".*": {"tile_size": 0}})", "positive"},
                                                                      {R"({".*": 4})", "expected an entry"},
                                                                      {"[1]", "expected a map"}}) {
    EXPECT_THAT(ErrorOf([&] { read(json); }), AllOf(HasSubstr("bits.json"), HasSubstr(fault)));
  }
}

TEST(QuantizedTraining, RefusesWhatDoesNotFit) {
  for (const auto& [keys, fault] : std::map<std::string, std::string>{
           {"quantization=jax_mxfp8 base_mlp_dim=48", "blocks of 32"},
           {"quantization=int8 quantization_local_shard_count=3", "quantization_local_shard_count is 3"},
           {"quantization=fp8_full act_quantization_calibration_method=minmax", "cannot be minmax"},
           {"quantization=fp8_full bwd_quantization_calibration_method=fixed,-1,2", "cannot be fixed,-1,2"},
           {"weight_sparsity_n=1 weight_sparsity_m=8", "weight_sparsity_m is 8"}}) {
    EXPECT_THAT(ErrorOf([&] { OneStep(keys); }), HasSubstr(fault));
  }
}

}  // namespace
}  // namespace weft

// Against what tests/oracles/encoders_oracle.py recorded.

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <regex>

#include "pretrained/models.h"
#include "support/pjrt.h"
#include "weft/graph/autodiff.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"
#include "weft/models/encoders/encode.h"
#include "weft/pretrained/gguf/export.h"
#include "weft/pretrained/weight_map.h"

namespace weft {
namespace {

// transformers 5 saves Gemma 3's tower without a level that the published files have, and that all versions read.
NamedArrays ReadAsPublished(const Path& file) {
  NamedArrays arrays;
  const std::regex tower("(^|/)vision_tower");
  for (const auto& [name, array] : ReadSafetensors(file)) {
    arrays[std::regex_replace(name, tower, "$&.vision_model")] = array;
  }
  return arrays;
}

class Perceiver {
 public:
  explicit Perceiver(const std::string& name, const Strings& changes = {})
      : folder(Fixture("multimodal") / name),
        model(Pretrained::Open(folder)),
        config(model->config()),
        record(ReadAsPublished(folder / "record.safetensors")) {
    config.use_multimodal = true;
    config.use_audio = record.contains("audio_values");
    weights = WeightsOf(*model, config);
    for (const std::string& change : changes) {
      config.Choose(change.substr(0, change.find('=')), change.substr(change.find('=') + 1));
    }
  }

  using Body = std::function<Tensors(Variables&, const Pass&, const Tensor& inputs, const Tensor& targets)>;

  // With `padded`, the row is the second of two, and its pieces have padding after them.
  Arrays Run(const Body& body, bool padded = false, Backend& backend = *Cpu()) const {
    Arrays arguments{record.at("inputs"), record.at("targets"), record.at("marks"), record.at("vision_values"),
                     record.at("vision_places")};
    if (config.use_audio) arguments.insert(arguments.end(), {record.at("audio_values"), record.at("audio_places")});
    Variables variables;
    Function function = TraceOn(arguments, [&](Tensors t) {
      for (size_t i = 0; padded && i < t.size(); ++i) {
        if (i >= 3) t[i] = Concat({t[i], Full(t[i].type(), 0)}, 1);
        t[i] = Concat({Full(t[i].type(), 0), t[i]}, 0);
      }
      Pass pass = Pass::OverPackedRows(Iota(t[0].shape(), 1), Full(t[0].type(), 1));
      pass.media = {t[2], {EncoderInput{t[3], t[4]}, config.use_audio ? EncoderInput{t[5], t[6]} : EncoderInput()}};
      return body(variables, pass, t[0], t[1]);
    });
    for (const Weight& weight : variables.weights) {
      function.parameters.push_back(weight.parameter);
      arguments.push_back(weights.at(weight.name));
    }
    return Evaluate(backend, function, arguments);
  }

  Array LastLogits(bool padded = false) const {
    const Body logits = [&](Variables& variables, const Pass& pass, const Tensor& inputs, const Tensor&) {
      const Tensor all = Cast(Logits(TraceModel(config, variables, pass, inputs)), kF32);
      return Tensors{Slice(Slice(all, 0, all.size(0) - 1, all.size(0)), 2, 0, record.at("logits").shape()[2])};
    };
    return Run(logits, padded)[0];
  }

  NamedArrays Gradients(bool padded = false, Backend& backend = *Cpu()) const {
    const Body differentiate = [&](Variables& variables, const Pass& pass, const Tensor& inputs,
                                   const Tensor& targets) {
      const Tensor scored = Cast(Equal(Iota(inputs.shape(), 0), padded ? 1 : 0), kF32);
      const Loss loss = CrossEntropy(TraceModel(config, variables, pass, inputs), targets, scored);
      return Differentiate({ParametersOf(variables.weights), {loss.total}}).gradients;
    };
    const Arrays gradients = Run(differentiate, padded, backend);
    NamedArrays ours;
    for (const Weight& weight : ModelWeights(config)) ours.emplace(weight.name, gradients[ours.size()]);
    return ours;
  }

  void ExpectGradientsAgree(bool padded, Backend& backend) const {
    const NamedArrays ours = Gradients(padded, backend);
    ThreadPool pool(1);
    for (const auto& [name, tensor] : AsInFiles(config, MapWeights(config, config))) {
      // A bias on keys that do not rotate shifts all scores alike, so its gradient is rounding alone.
      if (!tensor.learned || (IsOfEncoder(tensor.bands[0].weight) && name.ends_with("k_proj.bias"))) continue;
      EXPECT_TRUE(Close(tensor.Export(ours, kF32, pool), record.at("grads/" + name), 2e-4)) << name;
    }
  }

  static Backend* Cpu() {
    static const std::unique_ptr<Backend> backend = MakeCpuBackend(2);
    return backend.get();
  }

  Path folder;
  std::unique_ptr<Pretrained> model;
  Config config;
  NamedArrays record, weights;
};

class Encoders : public testing::TestWithParam<std::string> {
 protected:
  Perceiver it_{GetParam()};
};

TEST_P(Encoders, GiveTransformersFeatures) {
  const Arrays features = it_.Run([&](Variables& variables, const Pass& pass, const Tensor&, const Tensor&) {
    return Tensors{WithMedia(it_.config, variables, pass).media.features};
  });
  EXPECT_TRUE(Close(features[0], it_.record.at("features"), 1e-5));
}

TEST_P(Encoders, GiveItsLogits) {
  for (const bool padded : {false, true}) EXPECT_TRUE(Close(it_.LastLogits(padded), it_.record.at("logits"), 1e-4));
}

TEST_P(Encoders, GiveItsGradients) { it_.ExpectGradientsAgree(/*padded=*/true, *Perceiver::Cpu()); }

TEST_P(Encoders, AreExportedWithTheSameBits) {
  const TempFolder temporary;
  const char* kept = std::getenv("WEFT_KEEP_EXPORTS");
  const Path copy = (kept != nullptr ? Path(kept) : temporary.path()) / GetParam();
  Export(it_.config, *it_.model, copy);
  const NamedArrays before = ReadAsPublished(it_.folder / "model.safetensors");
  const NamedArrays after = ReadSafetensors(copy / "model.safetensors");
  EXPECT_EQ(after.size(), before.size());
  for (const auto& [name, array] : before) EXPECT_TRUE(after.contains(name) && SameBits(after.at(name), array)) << name;
  EXPECT_EQ(Pretrained::Open(copy)->config().Values(), it_.model->config().Values());
}

TEST_P(Encoders, ChangeNothingForTextAlone) {
  const Array tokens = Tabulate(kI32, {1, 9}, [](int64_t i) { return 7 * i; });
  EXPECT_TRUE(SameBits(DocumentLogits(it_.config, it_.weights, tokens), LogitsOf(it_.folder, tokens)));
}

INSTANTIATE_TEST_SUITE_P(Families, Encoders,
                         testing::Values("gemma3", "gemma4", "gemma4_small", "llama4", "qwen3_vl", "qwen3_vl_moe",
                                         "qwen3_5", "qwen3_omni_moe"),
                         [](const auto& info) { return info.param; });

// Between them, these have every op of the encoders.
TEST(EncodersThroughXla, GiveTransformersGradients) {
  SKIP_WITHOUT_CPU_PLUGIN();
  for (const char* name : {"gemma4", "llama4", "qwen3_omni_moe"}) {
    Perceiver(name).ExpectGradientsAgree(/*padded=*/false, *OpenCpuPlugin());
  }
}

TEST(EncodersInBfloat16, HaveTheGradientsOfTheSameWeightsInFloat32) {
  Perceiver narrow("gemma3", {"weight_dtype=bfloat16"});
  Perceiver wide("gemma3");
  for (auto& [name, weight] : narrow.weights) wide.weights[name] = (weight = weight.As(kBF16)).As(kF32);
  const NamedArrays expected = wide.Gradients();
  for (const auto& [name, gradient] : narrow.Gradients()) {
    if (!IsOfEncoder(name) || name.ends_with("key/bias")) continue;
    EXPECT_TRUE(Close(gradient.As(kF32), expected.at(name), 0.02)) << name;
  }
}

TEST(AudioEncoders, TakeASoundThatIsShorterThanAChunk) {
  const Perceiver it("qwen3_omni_moe");
  const Arrays pieces{it.record.at("short_values"), it.record.at("short_places")};
  const Arrays slots = ComputeWith(it.weights, pieces, [&](Variables& variables, const Tensors& t) {
    const Tensor all = TraceEncoder(it.config, variables, Sense::kAudio, {t[0], t[1]});
    return Tensors{Reshape(Slice(Slice(all, 1, 0, 4), 2, 0, 1), {4, all.size(3)})};
  });
  EXPECT_TRUE(Close(slots[0], it.record.at("short_slots"), 1e-5));
}

// The records hold these at their defaults.
TEST(KeysOfEncoders, ChangeTheLogits) {
  for (const auto& [name, change] : Links{{"gemma3", "posemb_type_for_vit=sincos2d"},
                                          {"gemma3", "use_bidirectional_image_attention=false"},
                                          {"gemma3", "dtype_mm=bfloat16"},
                                          {"llama4", "rope_theta_for_vit=10"},
                                          {"qwen3_omni_moe", "max_timescale_for_audio=10"},
                                          {"qwen3_omni_moe", "activation_function_for_audio=relu"}}) {
    const Perceiver it(std::string(name), {std::string(change)});
    const Array logits = it.LastLogits();
    EXPECT_FALSE(Close(logits, it.record.at("logits"), 1e-4)) << change;
    EXPECT_TRUE(Close(logits, it.record.at("logits"), change == "dtype_mm=bfloat16" ? 0.05 : 2)) << change;
  }
}

TEST(KeysOfEncoders, TheProjectorsDropoutActsOnlyInTraining) {
  const Perceiver it("llama4", {"projector_dropout_for_vit=0.5"});
  EXPECT_TRUE(Close(it.LastLogits(), it.record.at("logits"), 1e-4));
  const Arrays features = it.Run([&](Variables& variables, Pass pass, const Tensor&, const Tensor&) {
    pass.dropout_key = Full({kI32, {1, 1, 1}}, 5);
    return Tensors{WithMedia(it.config, variables, pass).media.features};
  });
  EXPECT_FALSE(Close(features[0], it.record.at("features"), 0.1));
}

TEST(KeysOfEncoders, SetTheNumberOfConvolutionsAndPatches) {
  Config omni = Perceiver("qwen3_omni_moe", {"num_conv_layers_for_audio=2"}).config;
  EXPECT_EQ(PieceShapeOf(omni, Sense::kAudio).slots, 25);
  EXPECT_EQ(RandomWeights(omni).at("audio_encoder/tower/bands/kernel").shape(), (Shape{3 * 3, 6}));
  Config gemma = Perceiver("gemma3", {"conv_stride_for_vit=5"}).config;
  EXPECT_EQ(RandomWeights(gemma).at("vision_encoder/tower/places/embedding").shape(), (Shape{9, 16}));
}

TEST(KeysOfEncoders, AreRefusedByNameWhereTheyDoNotFit) {
  for (const auto& [name, change] : Links{{"gemma3", "spatial_merge_size_for_vit=3"},
                                          {"gemma3", "vision_output_length=16"},
                                          {"gemma3", "image_size_for_vit=[12, 16]"},
                                          {"gemma3", "num_attention_heads_for_vit=3"},
                                          {"gemma3", "num_channels_for_vit=2"},
                                          {"gemma3", "vision_encoder_block=none"},
                                          {"gemma4", "num_position_embeddings_for_vit=9"},
                                          {"llama4", "pixel_shuffle_ratio_for_vit=0.4"},
                                          {"llama4", "image_size_for_vit=448"},
                                          {"llama4", "projector_input_dim_for_vit=3"},
                                          {"llama4", "projector_output_dim_for_vit=3"},
                                          {"llama4", "vision_output_dim_for_vit=3"},
                                          {"qwen3_vl", "out_hidden_size_for_vit=3"},
                                          {"qwen3_vl", "deepstack_visual_indexes_for_vit=[2, 1]"},
                                          {"qwen3_vl", "deepstack_visual_indexes_for_vit=[4]"},
                                          {"qwen3_vl", "mrope_section=[a, 1, 1]"},
                                          {"qwen3_5", "deepstack_visual_indexes_for_vit=[1]"},
                                          {"qwen3_omni_moe", "output_dim_for_audio=3"},
                                          {"qwen3_omni_moe", "max_source_positions_for_audio=12"}}) {
    const Perceiver it(std::string(name), {std::string(change)});
    EXPECT_THAT(
        [&] { ModelWeights(it.config); },
        testing::ThrowsMessage<UsageError>(testing::HasSubstr(std::string(change.substr(0, change.find('='))))));
  }
}

TEST(ExportOfEncoders, NamesWhatTheFormatCannotHold) {
  const TempFolder folder;
  for (const char* change : {"posemb_type_for_vit=\"sincos2d\"", "conv_stride_for_vit=5"}) {
    const Perceiver it("gemma3", {change});
    EXPECT_THAT([&] { Export(it.config, *it.model, folder / "a"); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(change)));
  }
  const Perceiver it("qwen3_vl");
  EXPECT_THAT([&] { ExportGguf(it.config, *it.model, folder / "a.gguf"); },
              testing::ThrowsMessage<UsageError>(testing::HasSubstr("Set use_multimodal=false")));
}

TEST(ExportOfEncoders, ACheckpointAlsoOpensAsItsTextModel) {
  const Perceiver it("qwen3_vl");
  const TempFolder run;
  SaveCheckpoint(run / "checkpoints", {0, it.config.Values()}, Whole(it.weights), Whole(it.weights), {});
  const auto saved = Pretrained::Open(run.path());
  Export(it.model->config(), *saved, run / "text");
  EXPECT_EQ(nlohmann::json::parse(ReadFile(run / "text/config.json", 1 << 20))["model_type"], "qwen3");
  const Array tokens = Tabulate(kI32, {1, 9}, [](int64_t i) { return 7 * i; });
  EXPECT_TRUE(SameBits(LogitsOf(run / "text", tokens), LogitsOf(it.folder, tokens)));
}

TEST(ImportOfEncoders, ATowerThatWeftLacksLeavesTheTextModel) {
  const TempFolder copy;
  std::filesystem::copy(Fixture("multimodal/gemma3"), copy.path());
  nlohmann::json file = nlohmann::json::parse(ReadFile(copy / "config.json", 1 << 20));
  for (const nlohmann::json& section :
       {nlohmann::json{{"hidden_act", "relu"}}, {{"patch_size", -1}}, nlohmann::json(3)}) {
    file["vision_config"] = section;
    WriteFile(copy / "config.json", file.dump());
    EXPECT_EQ(Pretrained::Open(copy.path())->config().vision_encoder_block, "none");
  }
}

}  // namespace
}  // namespace weft

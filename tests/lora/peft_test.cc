#include "weft/pretrained/peft.h"

#include "lora/adapted.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/hub/source.h"
#include "weft/pretrained/export.h"
#include "weft/quant/tiles.h"
#include "weft/train/step.h"

namespace weft {
namespace {

using testing::HasSubstr;

std::string Key(std::string_view key, const Path& path) { return fmt::format("{}={}", key, path.string()); }

TEST(Peft, ItsAdaptersGiveItsLogitsMergedOrNot) {
  for (const auto& [name, base] : {std::pair("llama", "llama"), {"some_layers", "llama"}, {"gpt2", "gpt2"}}) {
    const Path folder = Fixture("peft") / name;
    const NamedArrays record = ReadSafetensors(folder / "record.safetensors");
    Opened opened(Fixture("transformers") / base, {Key("hf_lora_adapter_path", folder)});
    EXPECT_TRUE(Close(AdaptedLogits(opened, record.at("inputs")), record.at("logits"), 1e-5)) << name;
    EXPECT_TRUE(Close(AdaptedLogits(opened.Unmerged(), record.at("inputs")), record.at("logits"), 1e-5)) << name;
    EXPECT_GT(opened.config.lora_frozen_rank, 0);
  }
}

// A step of SGD at a rate of 1 takes the gradient off each weight.
TEST(Peft, LossesAndGradientsAgreeOverFloatsAndOverNf4) {
  for (const auto& [name, base, qtype] :
       {std::tuple("llama", "transformers/llama", ""), {"nf4", "peft/nf4/base", "nf4"}}) {
    SCOPED_TRACE(name);
    const Path folder = Fixture("peft") / name;
    const NamedArrays record = ReadSafetensors(folder / "record.safetensors");
    const Opened opened(Fixture(base), {Key("lora_restore_path", folder), Key("lora_weight_qtype", qtype)});
    const auto backend = MakeCpuBackend(1);
    TrainStep step(opened.config, *backend);
    step.Start([&](const NamedPieces& weights) { opened.model->LoadPieces(opened.config, weights); });
    std::ranges::copy(record.at("inputs").ints(), step.batch().inputs.ints().begin());
    std::ranges::copy(record.at("targets").ints(), step.batch().targets.ints().begin());
    for (int i = 0; i < 13; ++i) {
      step.batch().positions.ints()[i] = i;
      step.batch().segments.ints()[i] = step.batch().scored.ints()[i] = 1;
    }
    step.Run(0);
    EXPECT_NEAR(step.metrics().at("learning/loss"), record.at("loss").At(0), 1e-5);

    const TempFolder recorded;
    CopyFile(folder / "adapter_config.json", recorded / "adapter_config.json");
    CopyFile(folder / "gradients.safetensors", recorded / "adapter_model.safetensors");
    NamedArrays gradients;
    for (const auto& [module, factors] : ReadPeft(recorded.path(), opened.config).modules) {
      gradients[module + "/kernel_lora_a"] = factors.a;
      gradients[module + "/kernel_lora_b"] = factors.b;
    }
    const NamedArrays after = Assemble(step.state().weights);
    for (const auto& [weight, before] : opened.Load()) {
      const Array change =
          Tabulate(kF32, before.shape(), [&](int64_t i) { return before.At(i) - after.at(weight).At(i); });
      const auto gradient = gradients.extract(weight);
      EXPECT_TRUE(gradient ? Close(change, gradient.mapped(), 1e-4)
                           : testing::AssertionResult(SameBits(before, after.at(weight))))
          << weight;
    }
    EXPECT_THAT(gradients, testing::IsEmpty());
  }
}

TEST(Tiles, IntegersAreRoundedAsInQwix) {
  const NamedArrays record = ReadSafetensors(Fixture("peft/integers.safetensors"));
  ThreadPool pool(1);
  for (const std::string qtype : {"int8", "int4"}) {
    const TileCoding coding = ParseTileCoding(qtype);
    const Arrays parts{Array(kI32, {48 / CodesInWord(coding), 5}), Array(kF32, {3, 5})};
    CodeTiles(coding, record.at("matrix"), parts[0], parts[1], pool);
    const Arrays wide = Compute(parts, [&](const Tensors& t) { return Tensors{Emit<WidenTilesOp>(t, coding, kF32)}; });
    EXPECT_TRUE(Close(wide[0], record.at(qtype), 1e-6)) << qtype;
  }
}

// Exports a run of `base` and opens the export. For the oracle, WEFT_KEEP_EXPORTS keeps it.
void ExpectExportAgrees(const std::string& base, const Strings& keys, const std::string& name) {
  SCOPED_TRACE(name);
  const TempFolder folder;
  const Opened start(base, keys);
  const NamedArrays weights = Stirred(start.Load(), 0, Source::IsHub(base) ? 0.01 : 0.1);
  const Array tokens = Ids({1, 13}, 1, start.config.vocab_size);
  const Array logits = AdaptedLogits(start.config, weights, tokens);
  Opened run(Saved(folder / "run", start.config, weights));
  ExportPeft(run.Unmerged().config, *run.model, folder / "adapter");
  EXPECT_TRUE(Close(AdaptedLogits(Opened(folder / "adapter").Unmerged(), tokens), logits, 1e-4));
  if (const char* kept = std::getenv("WEFT_KEEP_EXPORTS")) {
    WriteSafetensors(folder / "adapter/record.safetensors", {{"inputs", tokens}, {"logits", logits}});
    MakeFolder(kept);
    copy(folder / "adapter", Path(kept) / name);
  }
}

TEST(Peft, EveryHubFamilyIsExportedAndReadBack) {
  for (const FileInfo& entry : ListFolder(Fixture("transformers"))) {
    if (entry.is_folder() && entry.path.filename() != "deepseek_v4")
      ExpectExportAgrees(entry.path, {"lora_rank=2", "lora_alpha=3"}, entry.path.filename());
  }
  ExpectExportAgrees(Fixture("transformers/gpt2"), {"lora_rank=1", "lora_module_path=query|value"},
                     "gpt2_two_of_three");
  ExpectExportAgrees(Fixture("transformers/mixtral"), {"lora_rank=2", "lora_module_path=wi_0|wi_1|wo"}, "experts");
  ExpectExportAgrees(Fixture("transformers/llama"), {"lora_rank=2", Key("hf_lora_adapter_path", Fixture("peft/llama"))},
                     "two");
  if (std::getenv("WEFT_KEEP_EXPORTS") == nullptr) return;
  ExpectExportAgrees("hf://HuggingFaceTB/SmolLM2-135M", {"lora_rank=16"}, "smollm2");
}

// The query's scale and the pairs that rotate differ between the forms, and the projections are fused.
TEST(Peft, AnAdapterInMaxTextsFormFitsTheExportedBase) {
  const TempFolder folder;
  const Config plain = TinyConfig({"fused_mlp=true", "rope_type=llama3.1"});
  const Opened start(Saved(folder / "base", plain, RandomWeights(plain)), {"lora_rank=2"});
  const NamedArrays weights = Stirred(start.Load());
  Opened run(Saved(folder / "run", start.config, weights));
  ExportPeft(run.Unmerged().config, *run.model, folder / "adapter");
  Export(plain, *start.model, folder / "hub");
  const Array tokens = Ids({1, 13}, 1, plain.vocab_size);
  EXPECT_TRUE(Close(AdaptedLogits(Opened(folder / "hub", {Key("hf_lora_adapter_path", folder / "adapter")}), tokens),
                    AdaptedLogits(start.config, weights, tokens), 1e-4));
}

TEST(Peft, RefusesByNameWhatItWouldGetWrong) {
  const std::string usual = ReadFile(Fixture("peft/llama/adapter_config.json"), 1 << 20);
  const NamedArrays tensors = ReadSafetensors(Fixture("peft/llama/adapter_model.safetensors"));
  const auto fault = [&](std::string_view field, const NamedArrays& written, const Strings& keys = {}) {
    const TempFolder folder;
    folder.Write("adapter_config.json", fmt::format("{},{}}}", usual.substr(0, usual.rfind('}')), field));
    WriteSafetensors(folder / "adapter_model.safetensors", written);
    Strings all = keys;
    all.push_back(Key("lora_restore_path", folder.path()));
    return ErrorOf([&] { Opened(Fixture("transformers/llama"), all).Load(); });
  };
  for (const std::string field :
       {R"("use_dora": true)", R"("bias": "all")", R"("modules_to_save": ["lm_head"])", R"("lora_bias": true)",
        R"("init_lora_weights": "pissa")", R"("peft_type": "IA3")", R"("task_type": "SEQ_CLS")", R"("r": 0)",
        R"("layer_replication": [[0, 2]])", R"("alora_invocation_tokens": [1])", R"("yet_to_come": 1)"}) {
    EXPECT_THAT(fault(field, tensors), HasSubstr(field.substr(1, field.find('"', 1) - 1))) << field;
  }
  EXPECT_EQ(fault(R"("lora_dropout": 0.1)", tensors), "(no error)");
  EXPECT_THAT(fault(R"("r": 4)", tensors),
              HasSubstr("lora_A.weight' is float32[3, 14], and should be like float32[4, 14]"));
  EXPECT_THAT(fault(R"("r": 3)", tensors, {"lora_rank=8"}), HasSubstr("has lora_rank=3 and lora_alpha=5"));
  EXPECT_THAT(fault(R"("r": 3)", tensors, {"lora_module_path=query"}), HasSubstr("has no place"));

  NamedArrays changed = tensors;
  changed["base_model.model.lm_head.lora_A.weight"] = Array(kF32, {3, 20});
  changed.erase("base_model.model.model.layers.1.mlp.up_proj.lora_B.weight");
  EXPECT_THAT(fault(R"("r": 3)", changed),
              testing::AllOf(HasSubstr("lm_head.lora_A"), HasSubstr("up_proj.lora_B.weight' is missing")));
  changed = tensors;
  changed.begin()->second = Tabulate(kF32, tensors.begin()->second.shape(), [](int64_t) { return NAN; });
  EXPECT_THAT(fault(R"("r": 3)", changed), HasSubstr("not finite"));
}

}  // namespace
}  // namespace weft

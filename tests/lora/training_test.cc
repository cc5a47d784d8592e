#include "lora/adapted.h"
#include "support/decoder.h"
#include "support/pjrt.h"
#include "train/meshes.h"
#include "weft/config/words.h"
#include "weft/graph/ops/einsum.h"
#include "weft/graph/rewrite.h"
#include "weft/models/family.h"

namespace weft {
namespace {

using testing::HasSubstr;

NamedArrays Copy(NamedArrays arrays) {
  for (auto& [name, array] : arrays) array = array.As(array.dtype());
  return arrays;
}

// The weights after some steps from these.
NamedArrays Train(const Config& config, Backend& backend, const NamedArrays& weights, int steps) {
  TrainStep step(config, backend);
  step.Start([&](const NamedPieces& into) {
    for (const auto& [name, pieces] : into) {
      for (const Piece& piece : pieces.local) CopyOverlap(Whole(weights.at(name)).local[0], piece);
    }
  });
  PackedRows rows;
  for (int i = 0; i < steps; ++i) {
    rows.Next(step.batch());
    for (int32_t& id : step.batch().targets.ints()) id %= static_cast<int32_t>(config.vocab_size);
    step.Run(i);
  }
  for (const auto& [name, pieces] : step.state().optimizer) EXPECT_TRUE(IsTrainedAdapter(name)) << name;
  return Copy(Assemble(step.state().weights));
}

// Every projection has an adapter, the experts' and the routers' too.
void ExpectTakesLora(const Path& source) {
  SCOPED_TRACE(source.filename());
  Opened start(source, {"lora_rank=2", "lora_alpha=3", "lora_module_path=.*"});
  start.config.per_device_batch_size = 4;
  const Array tokens = Ids({1, 13}, 1, start.config.vocab_size);
  const Array base = AdaptedLogits(Opened(source), tokens);
  const NamedArrays first = Stirred(start.Load());
  const NamedArrays weights = Train(start.config, *MakeCpuBackend(1), first, 1);
  int moved = 0;
  for (const auto& [name, weight] : weights) {
    moved += SameBits(weight, first.at(name)) ? 0 : 1;
    EXPECT_TRUE(IsTrainedAdapter(name) || SameBits(weight, first.at(name))) << name;
  }
  EXPECT_GE(moved, 8);
  EXPECT_TRUE(Close(AdaptedLogits(start.config, weights, tokens, /*base=*/true), base, 1e-6));

  const Array logits = AdaptedLogits(start.config, weights, tokens);
  EXPECT_FALSE(Close(logits, base, 1e-2));
  const TempFolder folder;
  Opened run(Saved(folder.path(), start.config, weights));
  EXPECT_TRUE(Close(AdaptedLogits(run, tokens), logits, 1e-4)) << "merged";
  run.Unmerged();
  Decoder decoder(run.config, run.Load(), 13);
  decoder.Feed(tokens.ints().first(12));
  const int64_t size = start.config.vocab_size;
  EXPECT_TRUE(Close(Array::Floats({size}, decoder.Feed(tokens.ints().last(1))),
                    Array::Floats({size}, logits.floats().last(size)), 1e-3));
}

TEST(Lora, EveryFamilyTrainsMergesAndDecodes) {
  std::set<std::string> seen;
  for (const FileInfo& entry : ListFolder(Fixture("transformers"))) {
    if (!entry.is_folder()) continue;
    seen.insert(Pretrained::Open(entry.path)->config().decoder_block);
    ExpectTakesLora(entry.path);
  }
  const std::map<std::string_view, Strings> keys{
      {"gpt3", {"base_num_kv_heads=4", "trainable_position_size=70", "fused_qkv=true"}},
      {"qwen3_custom_moe", {"attention_output_dim=9", "moe_expert_input_dim=9"}}};
  for (const Family& family : Families()) {
    if (seen.contains(std::string(family.block))) continue;
    Strings own = keys.contains(family.block) ? keys.at(family.block) : Strings();
    own.insert(own.end(), {fmt::format("decoder_block={}", family.block), "base_num_decoder_layers=2"});
    if (family.needs_experts) own.insert(own.end(), {"num_experts=4", "num_experts_per_tok=2", "base_moe_mlp_dim=8"});
    const Config config = TinyConfig(own);
    NamedArrays weights = RandomWeights(config);
    for (auto& [name, weight] : weights) {
      if (name.ends_with("/kernel")) weight = Normal(weight.shape(), name.size(), 0.2);  // Some start as zeros.
    }
    const TempFolder folder;
    ExpectTakesLora(Saved(folder / family.block, config, weights));
  }
}

TEST(Lora, APatternSelectsWholePartsOfAPath) {
  const auto described = [](const std::string& pattern, const std::string& block = "llama2") {
    Config config = TinyConfig({"lora_rank=2", "decoder_block=" + block});
    if (block == "mixtral") config.num_experts = 4, config.base_moe_mlp_dim = config.moe_mlp_dim = 8;
    config.lora_module_path = pattern;
    return DescribeAdapter(config);
  };
  EXPECT_EQ(described("query|wo"), "672 parameters, of rank 2 and alpha 2, on mlp/wo, self_attention/query");
  EXPECT_EQ(described("decoder/layers/.*(self_attention/(query|key|value|out)|mlp/(wi_0|wi_1|wo))"), described(""));
  EXPECT_THAT(described("", "mixtral"), testing::Not(testing::ContainsRegex("gate|wo")));
  for (const std::string pattern : {"q_proj", "uery", "logits_dense"}) {
    EXPECT_THAT(ErrorOf([&] { described(pattern); }),
                testing::ContainsRegex("matches no projection(.|\n)*layers/mlp/wo"));
  }
  EXPECT_THAT(ErrorOf([&] { described("query)|(key"); }), HasSubstr("not a regular expression"));
}

// A weight's gradient is the only product that sums over the batch's rows.
TEST(Lora, NothingFrozenCostsAGradient) {
  const auto backend = MakeCpuBackend(1);
  const TrainStep step(TinyConfig({"lora_rank=7", "lora_weight_qtype=int8"}), *backend);
  int gradients = 0;
  const std::function<void(const Function&)> visit = [&](const Function& function) {
    for (const Tensor& value : SortNodes(function.results)) {
      if (const auto* scan = value.node().As<ScanOp>()) visit(scan->body);
      const auto* einsum = value.node().As<EinsumOp>();
      if (einsum == nullptr || einsum->out.starts_with("bt")) continue;
      EXPECT_THAT(value.shape(), testing::Contains(7));
      ++gradients;
    }
  };
  visit(step.function());
  EXPECT_EQ(gradients, 14);
}

TEST(Lora, ACodedBaseIsSmallAndNearItsFloats) {
  const Path base = Fixture("peft/nf4/base");
  const Array tokens = Ids({1, 13}, 1, 37);
  const Array exact = AdaptedLogits(Opened(base), tokens);
  for (const auto& [qtype, bits, error] : {std::tuple("int8", 8, 0.03), {"int4", 4, 0.5}, {"nf4", 4, 0.5}}) {
    const Opened opened(base, {"lora_rank=2", fmt::format("lora_weight_qtype={}", qtype)});
    const NamedArrays weights = opened.Load();
    int64_t bytes = 0;
    for (const auto& [name, weight] : weights)
      bytes += name.find("mlp/wo") != name.npos && !IsAdapter(name) ? weight.bytes() : 0;
    EXPECT_EQ(bytes, 64 * 64 * bits / 8 + 64 * 4);
    EXPECT_TRUE(Close(AdaptedLogits(opened.config, weights, tokens), exact, error)) << qtype;
  }
  EXPECT_THAT(ErrorOf([&] { Opened(base, {"lora_rank=2", "lora_weight_qtype=nf4", "lora_tile_size=48"}).Load(); }),
              HasSubstr("lora_tile_size that divides"));
}

// Merging into a coded base would round the first adapter away.
TEST(Lora, ARunFromALoraRunHasThatRunAsItsBase) {
  const Array tokens = Ids({1, 13}, 1, 37);
  for (const std::string qtype : {"", "int4"}) {
    const TempFolder folder;
    const Opened first(Fixture("peft/nf4/base"), {"lora_rank=3", "lora_alpha=7", "lora_weight_qtype=" + qtype});
    const NamedArrays weights = Stirred(first.Load());
    const Array logits = AdaptedLogits(first.config, weights, tokens);
    const Path run = Saved(folder / "first", first.config, weights);
    EXPECT_TRUE(Close(AdaptedLogits(Opened(run), tokens), logits, 1e-5));

    const Opened second(run, {"lora_rank=3", "lora_module_path=query"});
    EXPECT_EQ(second.config.lora_weight_qtype, qtype);
    EXPECT_TRUE(Close(AdaptedLogits(second, tokens), logits, 1e-5));
    const NamedArrays both = Stirred(second.Load(), 1);
    EXPECT_TRUE(Close(AdaptedLogits(second.config, both, tokens, /*base=*/true), logits, 1e-5));

    const Opened third(Saved(folder / "second", second.config, both), {"lora_rank=1"});
    EXPECT_EQ(third.config.lora_frozen_rank, 6);
    EXPECT_EQ(third.config.lora_base_model, Fixture("peft/nf4/base").string());
    EXPECT_TRUE(Close(AdaptedLogits(third, tokens), AdaptedLogits(second.config, both, tokens), 1e-5));

    const std::string restore = "lora_restore_path=" + run.string();
    EXPECT_TRUE(Close(AdaptedLogits(Opened(Fixture("peft/nf4/base"), {restore, "lora_weight_qtype=" + qtype}), tokens),
                      logits, 1e-5));
    EXPECT_THAT(ErrorOf([&] { return Opened(run, {restore}); }), HasSubstr("only one of"));
  }
}

// From loading the floats into each device's part of the codes, to two steps.
TEST(Lora, EveryMeshAndXlaTrainAsOneDeviceDoes) {
  const TempFolder folder;
  const Strings experts{"decoder_block=mixtral", "num_experts=4", "num_experts_per_tok=2", "base_moe_mlp_dim=16"};
  for (const auto& [model, meshes] :
       {std::pair(Strings(),
                  "ici_fsdp_parallelism=4|ici_tensor_parallelism=2|ici_pipeline_parallelism=2|"
                  "gradient_accumulation_steps=2|ici_context_parallelism=2|xla"),
        {experts, "ici_expert_parallelism=2|ici_tensor_parallelism=2"}}) {
    const Config plain = MeshConfig(1, model);
    const auto base = Pretrained::Open(Saved(folder / plain.decoder_block, plain, RandomWeights(plain)));
    const auto train = [&](int devices, std::string_view mesh) {
      Strings keys = model;
      keys.insert(keys.end(), {"lora_rank=3", "lora_module_path=.*", "lora_weight_qtype=nf4", "lora_tile_size=16"});
      if (devices > 1 && mesh != "xla") keys.emplace_back(mesh);
      const Config config = MeshConfig(devices, keys);
      const std::unique_ptr<Backend> backend = mesh == "xla" ? OpenCpuPlugin(devices) : MakeCpuBackend(1, devices);
      TrainStep step(config, *backend);
      step.Start([&](const NamedPieces& weights) { base->LoadPieces(config, weights); });
      PackedRows rows;
      for (int i = 0; i < 2 && rows.Next(step.batch()); ++i) step.Run(i);
      return Copy(Assemble(step.state().weights));
    };
    const NamedArrays alone = train(1, "");
    for (const std::string_view mesh : Words(meshes)) {
      if (mesh == "xla" && !exists(CpuPlugin())) continue;
      for (const auto& [name, weight] : train(4, mesh)) {
        EXPECT_TRUE(IsAdapter(name) ? Close(weight, alone.at(name), 1e-4) : Close(weight, alone.at(name), 0))
            << mesh << " " << name;
      }
    }
  }
}

}  // namespace
}  // namespace weft

#include "cli/program.h"

namespace weft {
namespace {

TEST_F(Program, AQuantizedRunResumesExactlyAndDecodes) {
  for (const std::string name : {"fp8", "int8"}) {
    const std::string keys = "eval_files=valid.txt eval_interval=3 learning_rate_schedule_steps=7 quantization=" + name;
    ASSERT_THAT(Train(fmt::format("{} steps=7 run_name={}", keys, name)),
                Exits(0, name == "fp8" ? "buys no speed" : "as int8"));
    ASSERT_THAT(Train(fmt::format("{} steps=4 run_name=cut_{}", keys, name)), Exits(0));
    ASSERT_THAT(Train(fmt::format("{} steps=7 run_name=cut_{}", keys, name)), Exits(0, "Resuming"));
    ExpectSameRun("out/" + name, "out/cut_" + name, 6);
    EXPECT_THAT(Shell("weft decode out/" + name + " max_new_tokens=4"), Exits(0));
  }
  const auto score = [&](const std::string& keys) { return Shell("weft eval out/fp8 valid.txt " + keys).out; };
  EXPECT_EQ(score(""), score("quantization=fp8_e4m3"));
  EXPECT_NE(score(""), score("quantization="));
  EXPECT_THAT(Train("steps=9 run_name=fp8"), Exits(2, "quantization was"));
}

TEST_F(Program, ASparseRunExportsThePrunedWeights) {
  ASSERT_THAT(Train("steps=2 dtype=float32 weight_sparsity_n=1 weight_sparsity_m=4"), Exits(0));
  ASSERT_THAT(Shell("weft export out/train exported"), Exits(0));
  const auto text = [&](const std::string& model) {
    return Shell(fmt::format("weft decode {} prompt=It max_new_tokens=12 dtype=float32", model)).out;
  };
  EXPECT_EQ(text("exported"), text("out/train"));
  EXPECT_NE(text("exported"), text("out/train weight_sparsity_n=0"));
}

TEST_F(Program, ARunDoesNotResumeWithOtherBits) {
  EXPECT_THAT(Train("quantization=intmp"), Exits(2, "needs quant_cfg_path"));
  const std::string keys = "quantization=intmp quant_cfg_path=bits.json steps=";
  folder_.Write("bits.json", R"({"__default__": {"w_bits": 8}, ".*/wo": {"w_bits": 4, "tile_size": 16}})");
  ASSERT_THAT(Train(keys + "2"), Exits(0));
  folder_.Write("bits.json", R"({"__default__": {"w_bits": 4}})");
  EXPECT_THAT(Train(keys + "4"), Exits(2, "the content of quant_cfg_path"));
}

}  // namespace
}  // namespace weft

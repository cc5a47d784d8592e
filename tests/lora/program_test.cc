#include "cli/program.h"

#include <cmath>

namespace weft {
namespace {

using Json = nlohmann::json;

class LoraProgram : public Program {
 protected:
  LoraProgram() {
    std::string answers;
    std::string pairs;
    for (int i = 0; i < 24; ++i) {
      answers += Json{{"prompt", fmt::format("{} was", i)}, {"completion", " the best"}}.dump() + "\n";
      pairs +=
          Json{{"prompt", fmt::format("{} was", i)}, {"chosen", " the worst"}, {"rejected", " the best"}}.dump() + "\n";
    }
    folder_.Write("answers.jsonl", answers);
    folder_.Write("pairs.jsonl", pairs);
  }

  Json Plan(const std::string& arguments) const {
    const Outcome outcome = Shell("weft plan " + arguments + " --json");
    EXPECT_THAT(outcome, Exits(0));
    return Json::parse(outcome.out);
  }

  // Of the first token that it decodes.
  double LogProbability(const std::string& model) const {
    const Outcome outcome =
        Shell("weft decode " + model + " dtype=float32 'prompt=3 was' max_new_tokens=1 return_log_prob=true");
    EXPECT_THAT(outcome, Exits(0));
    return Json::parse(outcome.out).at("log_probs").at(0);
  }

  const std::string tiny_ = Fixture("eval/tiny");
  const std::string small_ =
      " max_target_length=32 per_device_batch_size=2 dtype=float32 learning_rate=1e-2 threads=1 ";
};

TEST_F(LoraProgram, ARunResumesAndServesEveryCommand) {
  const std::string sft =
      "weft sft " + tiny_ + small_ +
      "train_files=answers.jsonl lora_rank=2 lora_weight_qtype=int8 learning_rate_schedule_steps=6 num_epoch=9 ";
  ASSERT_THAT(Shell(sft + "steps=6 run_name=whole"), Exits(0, "LoRA trains"));
  ASSERT_THAT(Shell(sft + "steps=3 && " + sft + "steps=6"), Exits(0, "Resuming"));
  ExpectSameRun("out/sft", "out/whole", 5);
  EXPECT_THAT(Shell(sft + "steps=7 lora_alpha=4"), Exits(2, "lora_alpha was"));

  const std::string dpo = "weft dpo out/sft train_files=pairs.jsonl steps=3" + small_;
  ASSERT_THAT(Shell(dpo + "lora_rank=2"), Exits(0, "stay frozen"));
  ASSERT_THAT(Shell(dpo + "run_name=full"), Exits(0, "are merged"));
  for (const Path run : {"out/dpo", "out/full"}) {
    const std::vector<Json> records = Records(run / "metrics.jsonl");
    const auto first =
        std::ranges::find_if(records, [](const Json& record) { return record.contains("learning/loss"); });
    EXPECT_NEAR(first->at("learning/loss"), std::log(2), 1e-5) << run;
  }

  ASSERT_THAT(
      Shell("weft export out/dpo merged && weft export out/dpo adapter --format peft && weft eval out/dpo valid.txt "
            "&& weft decode out/dpo save_quantized_params_path=packed"),
      Exits(0, "It has rank 4"));
  const double trained = LogProbability("out/dpo");
  for (const char* same : {"merged", "adapter lora_weight_qtype=int8", "packed"}) {
    EXPECT_NEAR(LogProbability(same), trained, 1e-3) << same;
  }
  EXPECT_GT(std::abs(LogProbability("out/sft") - trained), 1e-2);
  EXPECT_THAT(Shell("weft export out/full none --format peft"), Exits(2, "has no adapter"));
}

TEST_F(LoraProgram, ReadsMaxTextsSwitch) {
  folder_.Write("off.yml", "lora:\n  enable_lora: false\n  lora_rank: 4\n  lora_alpha: 0.0\n");
  const auto trains_all = [&](const std::string& keys) {
    return Plan("off.yml compile_topology=v6e-8 " + keys)["memory"]["optimizer"] > 1e9;
  };
  EXPECT_TRUE(trains_all(""));
  EXPECT_FALSE(trains_all("lora_rank=8"));
  EXPECT_FALSE(trains_all("lora.enable_lora=true"));
  EXPECT_TRUE(trains_all("lora_rank=8 enable_lora=false"));
  EXPECT_THAT(Train("enable_lora=true"), Exits(2, "needs a lora_rank"));
  EXPECT_THAT(Train("lora_weight_qtype=nf4"), Exits(2, "needs a lora_rank"));
  EXPECT_THAT(Train("lora_restore_path=adapter"), Exits(2, "needs the model that it was trained on"));
}

// MaxText's log of Llama 3.1 8B on eight chips shows 1.9 GiB on each with the reference, and 3.7 GiB with the policy
// too.
TEST_F(LoraProgram, HoldsAPolicyAndItsReferenceAsMaxTextsLogDoes) {
  const std::string keys =
      " weight_dtype=bfloat16 remat_policy=none attention=dot_product opt_type=sgd "
      "per_device_batch_size=1 steps=10 ";
  const auto gibibytes = [&](const std::string& more) {
    const Json plan = Plan("llama3.1-8b compile_topology=v6e-8 max_target_length=1024" + keys + more);
    EXPECT_EQ(plan["mesh"]["fsdp"]["ici"], 8);
    return plan["memory"]["weights"].get<double>() / (1 << 30);
  };
  EXPECT_NEAR(gibibytes("use_dpo=true"), 0.11970408 * 31.25, 0.005);
  EXPECT_NEAR(gibibytes(""), 0.05985254 * 31.25, 0.005);
  EXPECT_NEAR(gibibytes("use_distillation=true teacher_overrides.model_name=llama3.1-8b"), 3.74, 0.005);
  EXPECT_NEAR(gibibytes("use_dpo=true lora_rank=16"), 1.98, 0.01);
  EXPECT_NEAR(gibibytes("use_dpo=true lora_rank=16 lora_weight_qtype=nf4"), 0.81, 0.01);

  ASSERT_THAT(Train("steps=2 run_name=base"), Exits(0));
  ASSERT_THAT(
      Shell("weft dpo out/base train_files=pairs.jsonl devices=8 max_target_length=32 num_epoch=10 learning_rate=0.5" +
            keys),
      Exits(0, "fsdp=8"));
  std::vector<double> losses;
  for (const Json& record : Records("out/dpo/metrics.jsonl")) {
    if (record.contains("learning/loss")) losses.push_back(record["learning/loss"]);
  }
  ASSERT_EQ(losses.size(), 10);
  EXPECT_NEAR(losses.front(), std::log(2), 1e-3);
  EXPECT_LT(losses.back(), 0.5);
}

}  // namespace
}  // namespace weft

#include "cli/program.h"
#include "support/arrays.h"
#include "weft/checkpoint/safetensors.h"

namespace weft {
namespace {

class Preferences : public Program {
 protected:
  Outcome Dpo(const std::string& keys) const {
    return Shell(fmt::format(
        "weft dpo '{0}/model' 'train_files={0}/pairs.jsonl' eval_fraction=0 dtype=float32 per_device_batch_size=1 "
        "max_target_length=512 learning_rate=0.05 warmup_steps_fraction=0 learning_rate_final_fraction=1 {1}",
        fixtures_.string(), keys));
  }

  Path fixtures_ = Fixture("post_training");
};

// Against what tests/oracles/trl_preference_oracle.py recorded.
TEST_F(Preferences, ThreeStepsAreTrls) {
  const auto losses = nlohmann::json::parse(ReadFile(fixtures_ / "preferences.json", 1 << 20));
  const NamedArrays theirs = ReadSafetensors(fixtures_ / "preferences.safetensors");
  const NamedArrays first = ReadSafetensors(fixtures_ / "model/model.safetensors");
  for (const auto& [name, keys] :
       std::map<std::string, std::string>{{"dpo", "dpo_beta=0.3"},
                                          {"smoothed", "dpo_beta=0.3 dpo_label_smoothing=0.2"},
                                          {"orpo", "dpo.algo=orpo orpo_lambda=0.7"}}) {
    SCOPED_TRACE(name);
    ASSERT_THAT(Dpo(fmt::format("opt_type=sgd gradient_clipping_threshold=0 steps=3 run_name={} {}", name, keys)),
                Exits(0));
    const auto records = Records(Path("out") / name / "metrics.jsonl");
    for (int i = 0; i < 3; ++i) EXPECT_NEAR(records.at(i)["learning/loss"], losses[name][i], 1e-4);
    ASSERT_THAT(Shell(fmt::format("weft export out/{0} {0}", name)), Exits(0));
    for (const auto& [weight, ours] : ReadSafetensors(folder_ / name / "model.safetensors")) {
      const auto change = [&](const Array& last) {
        return Tabulate(kF32, last.shape(), [&](int64_t i) { return last.At(i) - first.at(weight).At(i); });
      };
      EXPECT_TRUE(Close(change(ours), change(theirs.at(fmt::format("{}/{}", name, weight))), 1e-3)) << weight;
    }
  }
}

TEST_F(Preferences, AResumedRunKeepsItsReference) {
  ASSERT_THAT(Dpo("run_name=whole steps=4"), Exits(0));
  ASSERT_THAT(Dpo("run_name=parts steps=2 learning_rate_schedule_steps=4"), Exits(0));
  ASSERT_THAT(Dpo("run_name=parts steps=4"), Exits(0, "Resuming"));
  ExpectSameRun("out/whole", "out/parts", 3);
}

class Distill : public Program {
 protected:
  void SetUp() override {
    ASSERT_THAT(Train("run_name=teacher steps=5 base_num_decoder_layers=3 dtype=float32 vocab_size=300"), Exits(0));
  }

  Outcome Student(const std::string& keys) const {
    return Shell("weft distill my.yml teacher=out/teacher train_files=books dtype=float32 per_device_batch_size=4 " +
                 keys);
  }
  double Number(const std::string& run, int step, const std::string& name) const {
    return Records("out/" + run + "/metrics.jsonl").at(step).at(name);
  }
};

TEST_F(Distill, ResumesExactlyWithTheSameTeacherOnly) {
  const std::string keys = "distill_beta=1 'distill_layer_indices=[0,1]' learning_rate_schedule_steps=4 ";
  ASSERT_THAT(Student(keys + "run_name=whole steps=4"), Exits(0));
  ASSERT_THAT(Student(keys + "run_name=parts steps=2"), Exits(0));
  ASSERT_THAT(Student(keys + "run_name=parts steps=4"), Exits(0, "Resuming"));
  ExpectSameRun("out/whole", "out/parts", 3);

  ASSERT_THAT(Train("run_name=teacher steps=6 base_num_decoder_layers=3 dtype=float32 vocab_size=300"), Exits(0));
  EXPECT_THAT(Student(keys + "run_name=parts steps=5"), Exits(2, "the teacher is not what it was trained on"));
}

TEST_F(Distill, AStudentStartsFromItsTeacher) {
  ASSERT_THAT(Student("run_name=twin steps=1 init_from_teacher=true base_num_decoder_layers=3"), Exits(0));
  EXPECT_NEAR(Number("twin", 0, "distill/soft_loss"), 0, 1e-6);

  ASSERT_THAT(Student("run_name=short steps=1 learning_rate=0 init_from_teacher=true"), Exits(0));
  const auto kernel = [&](const std::string& checkpoint) {
    return ReadSafetensors(folder_ / checkpoint / "params.safetensors").at("decoder/layers/mlp/wo/kernel");
  };
  const Array theirs = kernel("out/teacher/checkpoints/4");
  EXPECT_TRUE(SameBits(kernel("out/short/checkpoints/0").Rows(0, 1), theirs.Rows(0, 1)));
  EXPECT_TRUE(SameBits(kernel("out/short/checkpoints/0").Rows(1, 2), theirs.Rows(2, 3)));

  EXPECT_THAT(
      Student(
          "run_name=part steps=1 base_mlp_dim=16 'distill_weights_copy_map={\".*attention.*\": \".*attention.*\"}'"),
      Exits(0, "Copied 6 of"));
  EXPECT_THAT(Student("steps=1 base_mlp_dim=16 init_from_teacher=true"), Exits(2, "mlp", "cannot be copied"));
}

TEST_F(Distill, AllTheStoredLogitsEqualALiveTeacher) {
  const std::string stored = "steps=3 offline_data_dir=logits distill_top_k=300 ";
  ASSERT_THAT(Student("run_name=live steps=3"), Exits(0));
  ASSERT_THAT(Student(stored + "run_name=first"), Exits(0, "Stored the teacher's logits for 12 rows"));
  const Outcome again =
      Student(stored + "run_name=again devices=2 per_device_batch_size=1 gradient_accumulation_steps=2");
  ASSERT_THAT(again, Exits(0));
  EXPECT_THAT(again.err, Not(HasSubstr("Stored")));
  for (const char* run : {"first", "again"}) {
    EXPECT_NEAR(Number(run, 2, "learning/loss"), Number("live", 2, "learning/loss"), 1e-4) << run;
  }

  ASSERT_THAT(Shell("for f in logits/*; do printf XXXX | dd of=$f bs=1 seek=100000 conv=notrunc; done"), Exits(0));
  EXPECT_THAT(Student(stored), Exits(1, "logits/logits-", "damaged", "Remove that file"));
}

TEST_F(Program, StoredLogitsOfFormat1StillOpen) {
  const Outcome outcome =
      Shell(fmt::format("cp -r '{0}/distillation/logits_v1' logits && weft distill 'teacher={0}/post_training/model' "
                        "init_from_teacher=true "
                        "base_num_decoder_layers=1 'train_files={0}/post_training/completions.jsonl' eval_fraction=0 "
                        "max_target_length=64 "
                        "per_device_batch_size=1 steps=1 dtype=float32 offline_data_dir=logits distill_top_k=4",
                        Fixture("").string()));
  EXPECT_THAT(outcome, Exits(0, "distill/soft_loss"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("Stored")));
}

TEST_F(Program, AStudentNeedsItsTeachersTokensAndNotItsEos) {
  const auto distill = [&](const std::string& file, const std::string& edit) {
    return Shell(
        fmt::format("rm -rf out other && cp -r '{0}/model' other && sed -i '{1}' other/{2} && weft distill other "
                    "'teacher={0}/model' 'train_files={0}/completions.jsonl' steps=1",
                    Fixture("post_training").string(), edit, file));
  };
  EXPECT_THAT(distill("tokenizer_config.json", "s/<|endoftext|>/<s>/"), Exits(0, "distill/soft_loss"));
  EXPECT_THAT(distill("tokenizer.json", "s/<|im_end|>/<|other|>/g"), Exits(2, "different tokenizers"));
}

TEST_F(Distill, RefusesWhatItCannotDo) {
  EXPECT_THAT(Shell("weft distill my.yml train_files=books"), Exits(2, "teacher=MODEL"));
  EXPECT_THAT(Student("vocab_size=512"), Exits(2, "one vocabulary"));
  EXPECT_THAT(Student("distill_beta=1"), Exits(2, "distill_layer_indices"));
  EXPECT_THAT(Student("distill_alpha_end=0"), Exits(2, "distill_alpha_schedule"));
  EXPECT_THAT(Student("distill_beta=1 offline_data_dir=logits"), Exits(2, "keeps no features"));
  EXPECT_THAT(Train("steps=1 distill_alpha=0.9 dpo_beta=0.9"),
              Exits(0, "distill_alpha has no effect without a teacher", "dpo_beta has no effect without use_dpo"));
}

}  // namespace
}  // namespace weft

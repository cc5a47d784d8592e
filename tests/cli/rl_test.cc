// weft rl, on a tiny model that is rewarded for the letter e.

#include <csignal>

#include "cli/program.h"
#include "support/mpirun.h"
#include "support/pjrt.h"

namespace weft {
namespace {

using Json = nlohmann::json;

class Rl : public Program {
 protected:
  Rl() {
    std::string problems;
    for (int i = 0; i < 40; ++i) {
      problems += Json{{"question", fmt::format("{} and {}?", i * i, i)}, {"answer", i}}.dump() + '\n';
    }
    folder_.Write("sums.jsonl", problems);
    folder_.Write("count.sh",
                  R"(sed 's/.*"completion"://; s/,"finished":.*//' | awk '{print gsub(/e/, "") + length($0) / 64}')");
    folder_.Write("rl.yml", fmt::format("load_parameters_path: {}\nchat_template: '{{{{ messages[-1].content }}}}'\n"
                                        "train_files: sums.jsonl\nreward_program: sh count.sh\nmax_new_tokens: 6\n"
                                        "num_generations: 4\nlearning_rate: 1e-2\nthreads: 1\nsharding_tolerance: 1\n",
                                        Fixture("eval/tiny").string()));
  }

  Outcome Run(const std::string& keys, const std::string& launcher = "") const {
    return Shell(launcher + "weft rl rl.yml " + keys);
  }

  std::vector<double> Column(const std::string& run, const std::string& key) const {
    std::vector<double> values;
    for (const Json& record : Records("out/" + run + "/metrics.jsonl")) {
      if (record.contains(key)) values.push_back(record[key]);
    }
    return values;
  }

  // The same completions, and so the same rewards, and nearly the same gradients.
  void ExpectAlike(const std::string& run, const std::string& other) const {
    EXPECT_EQ(Column(run, "rl/reward"), Column(other, "rl/reward")) << run;
    EXPECT_EQ(Column(run, "eval/reward"), Column(other, "eval/reward")) << run;
    EXPECT_THAT(Column(run, "learning/raw_grad_norm"),
                testing::Pointwise(testing::DoubleNear(1e-3), Column(other, "learning/raw_grad_norm")))
        << run;
  }
};

TEST_F(Rl, RaisesTheRewardOnHeldOutProblems) {
  for (const std::string keys : {"run_name=a", "run_name=b lora_rank=4 loss_algo=gspo-token learning_rate=5e-2"}) {
    ASSERT_THAT(Run(keys + " steps=30 batch_size=4 grpo_beta=0.01"), Exits(0, "before training", "Finished 30"));
    const std::string run = keys.substr(9, 1);
    const std::vector<double> rewards = Column(run, "eval/reward");
    ASSERT_EQ(rewards.size(), 2);
    EXPECT_GT(rewards[1], rewards[0] + 2) << keys;
    EXPECT_THAT(Column(run, "rl/log_prob_gap"),
                testing::Each(testing::Lt(1e-4)));  // So the sampler's weights are live.
    EXPECT_EQ(Column(run, "rl/kl")[0], 0);
    EXPECT_GT(Column(run, "rl/kl").back(), 0.1);
  }
  const std::vector<Json> completions = Records("out/a/completions.jsonl");
  ASSERT_EQ(completions.size(), 4 + 30 * 4 + 4);
  for (const char* field : {"format_version", "step", "prompt", "completion", "reward", "advantage", "finished"}) {
    EXPECT_TRUE(completions[4].contains(field)) << field;
  }
}

TEST_F(Rl, ResumesWithinABatchAndWithOffPolicySteps) {
  const std::string keys = "num_iterations=2 off_policy_steps=1 learning_rate_schedule_steps=7 num_test_batches=0 ";
  ASSERT_THAT(Run(keys + "run_name=whole steps=7"), Exits(0, "Finished"));
  for (const int steps : {1, 2, 4, 7})
    ASSERT_THAT(Run(keys + fmt::format("run_name=parts steps={}", steps)), Exits(0, "Finished"));
  ExpectSameRun("out/whole", "out/parts", 6);
  EXPECT_EQ(Records("out/whole/completions.jsonl"), Records("out/parts/completions.jsonl"));
  EXPECT_THAT(Column("whole", "rl/staleness"), testing::ElementsAre(0, 1, 2, 3, 0, 1, 2));
  EXPECT_THAT(Run(keys + "run_name=parts steps=9 decode_sampling_temperature=2"),
              Exits(2, "decode_sampling_temperature"));
}

TEST_F(Rl, LosesNothingToAProgramThatFailsOrToASignal) {
  ASSERT_THAT(Run("steps=5 run_name=whole"), Exits(0, "Finished"));
  // Its calls: the first evaluation, two steps and a failure; a step and a signal; two steps and a failed evaluation.
  folder_.Write("flaky.sh",
                "echo >>calls; case $(wc -l <calls) in 4) echo NaN;; 6) kill -TERM $(cat pid); sleep 1000;; "
                "9) exit 7;; *) sh count.sh;; esac");
  const auto again = [&] {
    return Run("steps=5 run_name=parts 'reward_program=sh flaky.sh'", "sh -c 'echo $$ >pid; exec \"$@\"' - ");
  };
  EXPECT_THAT(again(), Exits(1, "\"NaN\" on line 1", "Saved out/parts/checkpoints/1", "same command"));
  EXPECT_THAT(again(), Exits(128 + SIGTERM, "Interrupted after 3 steps"));
  EXPECT_THAT(again(), Exits(1, "exited with status 7", "Saved out/parts/checkpoints/4"));
  EXPECT_THAT(again(), Exits(0, "after step 4"));
  ExpectSameRun("out/whole", "out/parts", 4);
  EXPECT_EQ(Records("out/whole/completions.jsonl"), Records("out/parts/completions.jsonl"));
}

TEST_F(Rl, SaysWhenAllRewardsAreEqual) {
  folder_.Write("plain.json", R"({"TEMPLATE": "{question}"})");
  EXPECT_THAT(Run("steps=1 reward_program= data_template_path=plain.json"),
              Exits(0, "warning: for each prompt of this batch all completions have the same reward", "accuracy=0.0%"));
}

TEST_F(Rl, RefusesWhatCannotWork) {
  folder_.Write("bad.jsonl", "{\"question\": \"a\"}\n\n{\"text\": \"b\"}\n");
  EXPECT_THAT(Run("train_files=bad.jsonl"), Exits(1, "bad.jsonl:3", "It has: text"));
  EXPECT_THAT(Run("chat_template="), Exits(2, "chat_template"));
  EXPECT_THAT(Run("max_prefill_predict_length=1"), Exits(1, "Raise max_prefill_predict_length"));
  EXPECT_THAT(Run("max_target_length=20 per_device_batch_size=1 gradient_accumulation_steps=1"), Exits(2, "may fill"));
  EXPECT_THAT(Run("z_loss_multiplier=1"), Exits(2, "does not work with z_loss_multiplier"));
  EXPECT_THAT(Run("reward_functions_path=a.py"), Exits(2, "reward_program takes any program"));
  EXPECT_FALSE(Exists("out/rl"));
}

TEST_F(Rl, EvaluatesAsGenerationConfigsSay) {
  const auto evaluate = [&](const std::string& keys) {
    RemoveAll(folder_ / "out");
    EXPECT_THAT(Run("steps=1 " + keys), Exits(0, "Finished"));
    return Column("rl", "eval/reward");
  };
  const std::vector<double> standard = evaluate("eval_sampling_strategy=standard");
  EXPECT_NE(standard, evaluate(""));
  EXPECT_EQ(evaluate("eval_sampling_strategy=standard generation_configs.standard.eval_top_k=1"), evaluate(""));
  EXPECT_EQ(evaluate("eval_sampling_strategy=mine "
                     "'generation_configs={mine: {eval_temperature: 0.7, eval_top_k: 50, eval_top_p: 0.95}}'"),
            standard);
  EXPECT_THAT(Run("run_name=a eval_sampling_strategy=mine"), Exits(2, "greedy, liberal, standard"));
  EXPECT_THAT(Run("run_name=a generation_configs.liberal.eval_top_p=2"), Exits(2, "liberal.eval_top_p cannot be"));
  EXPECT_THAT(Run("run_name=a generation_configs.liberal.top_p=1"), Exits(2, "liberal.top_p is unknown"));
}

TEST_F(Rl, ListsProblemsAndShowsCompletionsIfAsked) {
  folder_.Write("first.sh", R"(awk '{print NR == 1 ? "true" : "false"}')");
  const std::string keys = "steps=1 'reward_program=sh first.sh' ";
  ASSERT_THAT(Run(keys + "run_name=quiet"), AllOf(Exits(0, "Finished"), Not(Exits(0, "debug: "))));
  EXPECT_FALSE(Exists("out/quiet/eval_list.jsonl"));
  ASSERT_THAT(Run(keys + "run_name=wrong eval_make_lst=true debug=true"), Exits(0, "debug: reward 1 for"));
  EXPECT_EQ(Records("out/wrong/eval_list.jsonl").size(), 2 * 3);
  ASSERT_THAT(Run(keys + "run_name=right eval_make_lst=true eval_corr_lst=true debug.rl=true"),
              Exits(0, "debug: the prompt"));
  const std::vector<Json> listed = Records("out/right/eval_list.jsonl");
  const Json first = Records("out/right/completions.jsonl")[0];
  ASSERT_EQ(listed.size(), 2);
  EXPECT_EQ(listed[0]["prompt"], first["prompt"]);
  EXPECT_EQ(listed[0]["completions"], Json::array({first["completion"]}));
}

// A turn ends at its first e, and every other one gets a reply.
class RlInTurns : public Rl {
 protected:
  RlInTurns() {
    folder_.Write("turns.jinja", "{% for m in messages %}{{ m.content }};{% endfor %}");
    folder_.Write("talk.sh",
                  R"(tee -a seen | awk '{print "{\"reward\": " NR % 3 (NR % 2 ? ", \"reply\": \"so\"}" : "}")}')");
  }

  const std::string keys_ =
      "rl.use_agentic_rollout=true chat_template= chat_template_path=turns.jinja 'reward_program=sh talk.sh' "
      "'stop_strings=[e, a, t, o, i]' max_new_tokens=30 max_rollout_turns=3 logged_prompts=-1 num_test_batches=0 ";
};

TEST_F(RlInTurns, TrainsOnlyOnTheModelsTokens) {
  ASSERT_THAT(Run(keys_ + "steps=1 degenerate_group_masking=false"), Exits(0, "Finished"));
  double tokens = 0;
  size_t most = 0;
  for (const Json& record : Records("out/rl/completions.jsonl")) {
    tokens += record["tokens"].get<double>();
    most = std::max(most, record["messages"].size());
    if (record["messages"].size() > 1) {
      EXPECT_EQ(record["messages"][1], (Json{{"role", "user"}, {"content", "so"}}));
    }
  }
  EXPECT_EQ(most, 2 * 3);
  EXPECT_THAT(Column("rl", "learning/total_weights"), testing::ElementsAre(tokens));
  EXPECT_GT(Column("rl", "rl/turns")[0], 1);
  EXPECT_LT(Column("rl", "rl/log_prob_gap")[0], 1e-4);  // So both read the replies, and no other completion's.
  double rewards = 0;
  for (const Json& record : Records("out/rl/completions.jsonl")) rewards += record["reward"].get<double>();
  EXPECT_EQ(Column("rl", "rl/reward")[0], rewards / 8);
  EXPECT_EQ(Records("seen").back()["messages"].size(), 5);
}

TEST_F(RlInTurns, ResumeAndSpanProcesses) {
  SKIP_WITHOUT_MPIRUN();
  const std::string keys = keys_ + "num_iterations=2 learning_rate=1e-3 learning_rate_schedule_steps=3 ";
  ASSERT_THAT(Run(keys + "run_name=whole steps=3"), Exits(0, "Finished"));
  for (const char* steps : {"1", "3"}) ASSERT_THAT(Run(keys + "run_name=parts steps=" + steps), Exits(0, "Finished"));
  ExpectSameRun("out/whole", "out/parts", 2);
  ASSERT_THAT(Run(keys + "run_name=ranks steps=3 ici_data_parallelism=2", Mpirun(2)), Exits(0, "Finished"));
  ExpectAlike("ranks", "whole");
}

TEST_F(RlInTurns, RefuseWhatCannotWork) {
  EXPECT_THAT(Run("use_agentic_rollout=true"), Exits(2, "leaves the assistant's earlier turns out"));
  EXPECT_FALSE(Exists("out/rl"));
  EXPECT_THAT(Run("'reward_program=sh talk.sh'"), Exits(1, "needs use_agentic_rollout=true"));
}

TEST_F(RlInTurns, MaskABatchOfEqualRewards) {
  ASSERT_THAT(Run(keys_ + "steps=2 'reward_program=sed s/.*/1/'"), Exits(0, "Finished"));
  EXPECT_THAT(Column("rl", "learning/total_weights"), testing::ElementsAre(0, 0));
  EXPECT_THAT(Column("rl", "learning/raw_grad_norm"), testing::ElementsAre(0, 0));
}

// With weights that were not handed over, the later steps would sample other completions.
TEST_F(Rl, IsTheSameRunOnDevicesOfTheSamplersOwn) {
  SKIP_WITHOUT_MPIRUN();
  SKIP_WITHOUT_CPU_PLUGIN();
  const std::string keys = "steps=3 batch_size=3 max_target_length=24 dtype=float32 ";
  ASSERT_THAT(Run(keys + "run_name=one"), Exits(0, "Finished"));
  const std::string xla =
      fmt::format("pjrt_plugin={} jax_cache_dir='' 'compile_xla_flags={}' ", CpuPlugin().string(), kQuickXlaFlags);
  for (const auto& [ranks, devices, line] : std::vector<std::tuple<int, std::string, std::string>>{
           {1, "devices=4 trainer_devices_fraction=0.5",
            "on 2 of the 4 devices, and sampling on 2 with a copy of the weights: data=2"},
           {1, "devices=4 trainer_devices_fraction=0.25 sampler_devices_fraction=0.75",
            "on 1 of the 4 devices, and sampling on 3"},
           {1, "devices=6 num_slices=3 num_trainer_slices=1 num_samplers_slices=2 rollout_tensor_parallelism=2",
            "on 2 of the 6 devices, and sampling on 4 with a copy of the weights: data=2 tensor=2"},
           {1, "devices=2 rollout_data_parallelism=1",
            "on 2 of the 2 devices, and sampling on 2 with a copy of the weights: tensor=2"},
           {1, "devices=2 rollout_expert_parallelism=-1 ici_pipeline_parallelism=2", "weights: expert=2"},
           {1, "devices=2 trainer_devices_fraction=0.5 chips_per_vm=4", "all devices both train and sample"},
           {1, "devices=2 trainer_devices_fraction=0.5 use_pathways=false", "Mesh: fsdp=2"},
           {2, "devices=2 trainer_devices_fraction=0.5", "on 2 of the 4 devices"},
           {2, "devices=2 trainer_devices_fraction=0.5 rollout_tensor_parallelism=2", "weights: tensor=2"},
           {1, xla + "devices=4 trainer_devices_fraction=0.5", "on 2 of the 4 devices"}}) {
    RemoveAll(folder_ / "out/rl");
    ASSERT_THAT(Run(keys + devices, ranks > 1 ? Mpirun(ranks) : ""), Exits(0, line, "Finished"));
    SCOPED_TRACE(devices);
    ExpectAlike("rl", "one");
    EXPECT_THAT(Column("rl", "rl/log_prob_gap"), testing::Each(testing::Lt(1e-4)));
  }
  EXPECT_THAT(Run("run_name=a devices=4 sampler_devices_fraction=0.1"), Exits(2, "is none of a process's 4"));
  EXPECT_THAT(Run("run_name=a devices=4 num_trainer_slices=1"), Exits(2, "set both"));
  EXPECT_THAT(Run("run_name=a devices=4 num_trainer_slices=1 num_samplers_slices=1"), Exits(2, "See num_slices"));
  EXPECT_THAT(Run("run_name=a devices=4 rollout_tensor_parallelism=3"), Exits(2, "the sampler's 4 devices"));
}

TEST_F(Rl, IsTheSameRunOnAnyMeshAndThroughXla) {
  SKIP_WITHOUT_MPIRUN();
  SKIP_WITHOUT_CPU_PLUGIN();
  const std::string keys = "steps=2 batch_size=3 learning_rate=1e-3 max_target_length=24 dtype=float32 ";
  ASSERT_THAT(Run(keys + "run_name=one"), Exits(0, "Finished"));
  for (const std::string axis : {"data", "fsdp", "tensor"}) {
    const std::string mesh = fmt::format("run_name={0} ici_{0}_parallelism=2", axis);
    ASSERT_THAT(Run(keys + mesh, Mpirun(2)), Exits(0, "Finished"));
    ExpectAlike(axis, "one");
  }
  ASSERT_THAT(Run(keys + fmt::format("run_name=xla devices=2 pjrt_plugin={} jax_cache_dir='' 'compile_xla_flags={}'",
                                     CpuPlugin().string(), kQuickXlaFlags)),
              Exits(0, "Finished"));
  ExpectAlike("xla", "one");
}

}  // namespace
}  // namespace weft

#include "cli/program.h"
#include "support/mpirun.h"
#include "support/s3.h"

namespace weft {
namespace {

// A run that MaxText trained, and the keys that it had.
class MaxTextRun : public Program {
 protected:
  const std::string run_ = Fixture("orbax/llama2");
  const std::string keys_ = nlohmann::json::parse(ReadFile(Fixture("orbax/models.json"), 1 << 20))["llama2"]["keys"];
  const std::string train_ = "weft train dataset_type=synthetic steps=1 max_target_length=12 dtype=float32 " + keys_;

  double FirstLoss(const std::string& name) const {
    return Records(Path("out") / name / "metrics.jsonl")[0]["learning/loss"];
  }
};

TEST_F(MaxTextRun, GivesItsWeightsButNotItsState) {
  EXPECT_THAT(Shell(train_ + " load_parameters_path=" + run_),
              Exits(0, "Loaded the weights of", "checkpoints/2/items"));
  EXPECT_THAT(Shell(train_ + " run_name=b load_full_state_path=" + run_ + "/checkpoints/2/items"),
              Exits(1, "Orbax", "load_parameters_path"));
  EXPECT_THAT(Shell("weft export " + run_ + " hf"), Exits(2, "Give the config that MaxText had"));
  EXPECT_THAT(Shell("weft export out/train x --format onnx"), Exits(2, "--format takes one of hf, orbax"));
  EXPECT_THAT(Shell("weft export --format=orbax out/train x"), Exits(0, "/x/items decoder_block=llama2"));
}

TEST_F(MaxTextRun, LoadsOnTwoRanksAsOnOne) {
  SKIP_WITHOUT_MPIRUN();
  const std::string train = train_ + " load_parameters_path=" + run_;
  ASSERT_THAT(Shell(train + " run_name=a per_device_batch_size=2"), Exits(0));
  ASSERT_THAT(Shell(Mpirun(2) + train + " run_name=b per_device_batch_size=1 sharding_tolerance=1"), Exits(0));
  EXPECT_NEAR(FirstLoss("a"), FirstLoss("b"), 1e-5);
}

TEST_F(MaxTextRun, IsReadFromAStoreAndExportedToOne) {
  SKIP_WITHOUT_S3();
  const S3Server server;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(run_)) {
    if (entry.is_regular_file()) CopyFile(entry, S3Server::Url("run") / entry.path().lexically_relative(run_));
  }
  ASSERT_THAT(Shell("weft export s3://bucket/run s3://bucket/new --format orbax scan_layers=false " + keys_), Exits(0));
  ASSERT_THAT(Shell(train_ + " run_name=a load_parameters_path=" + run_), Exits(0));
  ASSERT_THAT(Shell(train_ + " run_name=b load_parameters_path=s3://bucket/new/items"), Exits(0));
  EXPECT_EQ(FirstLoss("a"), FirstLoss("b"));

  for (const char* name : {"train-1", "train-2", "test"}) {
    WriteFile(S3Server::Url(fmt::format("corpus/{}.jsonl", name)), "{\"text\": \"It was the best of times.\"}\n");
  }
  for (const std::string keys : {"hf_path=s3://bucket/corpus", "hf_path=json 'hf_train_files=s3://bucket/c*/train*'"}) {
    const Outcome outcome = Shell("weft data inspect my.yml dataset_type=hf --json " + keys);
    ASSERT_THAT(outcome, Exits(0));
    EXPECT_EQ(nlohmann::json::parse(outcome.out)["documents"], 2);
  }
}

}  // namespace
}  // namespace weft

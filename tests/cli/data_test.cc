// Data as users name it, and `weft data inspect`.

#include "cli/program.h"
#include "support/mpirun.h"
#include "support/s3.h"

namespace weft {
namespace {

using nlohmann::json;

class Data : public Program {
 protected:
  Data() {
    std::string lines;
    for (int i = 0; i < 60; ++i)
      lines += json{{"text", Story(i).substr(0, i % 2 == 0 ? 5 : std::string::npos)}}.dump() + "\n";
    folder_.Write("web.jsonl", lines);
    folder_.Write("ids.jsonl", "{\"ids\": [5, 6, 7]}\n{\"ids\": [8, 9]}\n");
    EXPECT_THAT(Shell("weft tokenizer train books vocab_size=280 -o tok"), Exits(0));
  }

  json Inspected(const std::string& keys) const {
    const Outcome outcome = Shell("weft data inspect my.yml --json " + keys);
    EXPECT_THAT(outcome, Exits(0)) << keys;
    return json::parse(outcome.out, nullptr, /*allow_exceptions=*/false);
  }

  Outcome Run(const std::string& keys) const { return Shell("weft train my.yml tokenizer_path=tok " + keys); }
};

TEST_F(Data, InspectShowsWhatTrainingReads) {
  const std::string keys = "train_files=books vocab_size=280 per_device_batch_size=4";
  const json report = Inspected(keys + " --rows 4");
  EXPECT_FALSE(Exists("out/train"));
  EXPECT_EQ(report["documents"], 2);
  const std::string ids = Shell("cat books/a.txt | weft tokenizer encode tok | wc -w").out;
  EXPECT_NEAR(report["lengths"]["median"], std::stoi(ids), 100);

  ASSERT_THAT(Shell("weft train my.yml " + keys),
              Exits(0, fmt::format("2 documents, {} tokens", report["tokens"].dump())));
  const std::vector<json> steps = Records("out/train/metrics.jsonl");
  EXPECT_EQ(steps.size(), report["steps_per_epoch"]);
  double scored = 0;
  for (const json& step : steps) scored += step["learning/total_weights"].get<double>();
  EXPECT_EQ(scored, report["tokens"].get<int>() - 2);
  int first = 0;
  for (const json& row : report["first_rows"]) {
    for (const int counts : row["scored"]) first += counts;
  }
  EXPECT_EQ(steps[0]["learning/total_weights"], first);
}

TEST_F(Data, ARunThatRampsUpStillReadsAllOfItsEpoch) {
  const std::string keys =
      "train_files=books per_device_batch_size=8 enable_rampup_batch_size=true per_device_batch_size_start=2 "
      "global_rampup_samples=48";
  ASSERT_THAT(Run(keys), Exits(0));
  double scored = 0;
  for (const json& step : Records("out/train/metrics.jsonl")) scored += step["learning/total_weights"].get<double>();
  EXPECT_EQ(scored, Inspected("tokenizer_path=tok " + keys)["tokens"].get<int>() - 2);
}

TEST_F(Data, InspectDrawsTheRowsSafely) {
  folder_.Write("a.jsonl", R"({"text": "\u001b[2J\u009b\u202e café\n"})"
                           "\n"
                           R"({"text": "two"})");
  const Outcome shown =
      Shell("weft data inspect my.yml a.jsonl tokenizer_path=tok add_bos=false enable_data_shuffling=false");
  EXPECT_THAT(shown.out, AllOf(HasSubstr("Row 0: 2 segments"), HasSubstr(R"(1. ["\x1b"] "[2J\x9b\u202e café\n<)"),
                               HasSubstr("\n  2. [\"t")));
  EXPECT_THAT(Shell("weft data inspect my.yml a.jsonl tokenizer_path=tok --json").out, HasSubstr(R"(\u001b[2J\u009b)"));
  EXPECT_THAT(Shell("weft data inspect my.yml ids.jsonl train_data_columns=ids enable_data_shuffling=false").out,
              HasSubstr("  1. [5] 6 7\n  2. [8] 9\n"));
  EXPECT_THAT(Shell("weft data inspect my.yml"), Exits(2, "nothing to train on"));
  EXPECT_THAT(Shell("weft data inspect my.yml books --rows x"), Exits(2, "--rows"));
}

TEST_F(Data, IdsGetMarksOnlyWhenAsked) {
  const std::string keys = "train_files=ids.jsonl train_data_columns=ids tokenize_train_data=false ";
  EXPECT_EQ(Inspected(keys + "tokenizer_path=tok")["tokens"], 5);
  EXPECT_EQ(Inspected(keys + "tokenizer_path=tok add_eos=true")["tokens"], 7);
  EXPECT_THAT(Shell("weft train my.yml add_eos=true " + keys), Exits(2, "takes tokenizer_path"));
  EXPECT_THAT(Run(keys + "vocab_size=300 train_files=web.jsonl train_data_columns=text"),
              Exits(1, "web.jsonl:1 is text"));
  EXPECT_THAT(Shell("weft train my.yml vocab_size=9 " + keys), Exits(1, "ids.jsonl:2: the token 9"));
  EXPECT_THAT(Shell("weft train my.yml " + keys), Exits(0, "vocab_size=10"));
}

TEST_F(Data, MaxTextsKeysNameTheSameData) {
  ASSERT_THAT(Shell("for v in 3.9.0 3.10.0; do mkdir -p tfds/c4/en/$v; done; cp web.jsonl train.jsonl; "
                    "cp web.jsonl tfds/c4/en/3.10.0/c4-train.jsonl-00000-of-00001"),
              Exits(0));
  const auto inspect = [&](const std::string& keys) {
    json report = Inspected("tokenizer_path=tok " + keys);
    report.erase("sources");
    return report;
  };
  const json cut = inspect("train_files=web.jsonl use_truncation=true grain_packing_type=first_fit");
  EXPECT_EQ(cut["long_documents"], 30);
  EXPECT_GT(cut["dropped_tokens"], 0);
  EXPECT_EQ(inspect("dataset_type=hf hf_path=json hf_train_files=web.jsonl"), cut);
  EXPECT_EQ(inspect("dataset_type=grain 'grain_train_files=we*'"), cut);
  EXPECT_EQ(inspect("dataset_path=tfds dataset_name=c4/en"), cut);
  EXPECT_EQ(inspect("grain_train_files=web.jsonl use_truncation=false")["dropped_tokens"], 0);
  EXPECT_EQ(inspect("dataset_type=c4_mlperf dataset_path=tfds 'dataset_name=c4/en:3.*.*'"),
            inspect("train_files=web.jsonl grain_packing_type=concat_then_split reset_attention_mask=false"));

  folder_.Write("mix.json", R"({"web": {"path": "web.jsonl", "weight": 3}, "books": {"path": "books", "weight": 1}})");
  EXPECT_EQ(inspect("grain_train_mixture_config_path=mix.json"),
            inspect("'grain_train_files=web.jsonl,0.75;books,0.25'"));
  EXPECT_EQ(
      Inspected(fmt::format("olmo_index_path='{0}/index.json' max_target_length=48 olmo_path_remap_from=gs://olmo "
                            "olmo_path_remap_to='{0}'",
                            Fixture("grain").string()))["rows"],
      4);

  EXPECT_THAT(Run("dataset_type=hf"), Exits(2, "needs hf_path"));
  EXPECT_THAT(Run("dataset_type=hf train_files=books"), Exits(2, "would ignore train_files"));
  EXPECT_THAT(Run("dataset_path=tfds dataset_name=c4/en 'train_split=train[:5%]'"), Exits(2, "one whole split"));
  EXPECT_THAT(Run("dataset_path=tfds dataset_name=c4/en eval_interval=5"), Exits(1, "c4/en/3.1.0 does not exist"));
  EXPECT_THAT(Run("grain_train_files=web.jsonl grain_file_type=mmap"), Exits(2, "grain_file_type cannot be"));
  EXPECT_THAT(Run("train_files=books reset_attention_mask=false"), Exits(2, "concat_then_split"));
}

TEST_F(Data, AMixtureResumesFromItsKeptTokens) {
  const std::string keys = "learning_rate_schedule_steps=8 per_device_batch_size=4 'train_files=web.jsonl,3;books,1' ";
  ASSERT_THAT(Run(keys + "run_name=a steps=8"), Exits(0, "Tokenized web.jsonl", "75% from \"web.jsonl\""));
  ASSERT_THAT(Run(keys + "run_name=b steps=3"), Exits(0));
  const Outcome resumed = Run(keys + "run_name=b steps=8");
  EXPECT_THAT(resumed, Exits(0, "Resuming"));
  EXPECT_THAT(resumed.err, Not(HasSubstr("Tokenized")));
  ExpectSameRun("out/a", "out/b", 7);
  EXPECT_THAT(Run(keys + "run_name=b steps=9 'train_files=web.jsonl,2;books,1'"), Exits(2, "the mixture's weights"));

  // A change that keeps the file's size and date is noticed too.
  ASSERT_THAT(Shell("cp -p books/a.txt old; tr I U <old >books/a.txt; touch -r old books/a.txt"), Exits(0));
  EXPECT_THAT(Run(keys + "run_name=b steps=9"), Exits(2, "the content of train_files"));
}

TEST_F(Data, ProcessesThatShareNoDiskGetTheSameRows) {
  SKIP_WITHOUT_MPIRUN();
  const std::string train =
      "weft train ../my.yml tokenizer_path=tok train_files=../web.jsonl eval_files=../valid.txt steps=3 threads=1 "
      "enable_checkpointing=false dtype=float32 sharding_tolerance=1 ici_data_parallelism=3 ici_fsdp_parallelism=1 "
      "per_device_batch_size=2";
  // Two of the three share a folder, and only the first has the tokenizer.
  ASSERT_THAT(Shell("mkdir 0 1 alone && cp -r tok 0 && cp -r tok alone && " + Mpirun(3) +
                    "sh -c 'cd $((OMPI_COMM_WORLD_RANK > 0)) && exec " + train + "'"),
              Exits(0, "Copying"));
  ASSERT_THAT(Shell("cd alone && " + train + " devices=3"), Exits(0));
  EXPECT_EQ(Records("0/out/train/metrics.jsonl"), Records("alone/out/train/metrics.jsonl"));
}

TEST_F(Data, TextAndShardsMayLieInAStore) {
  SKIP_WITHOUT_S3();
  const S3Server server;
  ASSERT_THAT(Shell("weft data tokenize books tokenizer_path=tok -o t --shard-tokens 1500"), Exits(0));
  for (const FileInfo& file : ListFolder(folder_.path())) {
    if (file.path.extension() == ".bin" || file.path.extension() == ".jsonl")
      CopyFile(file.path, S3Server::Url(file.path.filename()));
  }
  const std::string keys = "tokenizer_path=tok --rows 40 ";
  const Outcome remote =
      Shell("XDG_CACHE_HOME=cache weft data inspect my.yml --json base_output_directory=s3://bucket/out " + keys +
            "'train_files=s3://bucket/t_*.bin,1;s3://bucket/web.jsonl,1'");
  ASSERT_THAT(remote, Exits(0, "cache/weft/tokens"));
  EXPECT_EQ(json::parse(remote.out)["first_rows"],
            Inspected(keys + "'train_files=t_*.bin,1;web.jsonl,1'")["first_rows"]);
}

}  // namespace
}  // namespace weft

#include "cli/program.h"
#include "support/mpirun.h"

namespace weft {
namespace {

class Decoding : public Program {
 protected:
  void SetUp() override { ASSERT_THAT(Train("run_name=a steps=60 base_num_kv_heads=2 vocab_size=320"), Exits(0)); }
  Outcome Decode(const std::string& keys) const { return Shell("weft decode out/a max_new_tokens=12 " + keys); }
};

TEST_F(Decoding, AFileGivesWhatEachPromptGivesAlone) {
  folder_.Write("plain.txt", "\xef\xbb\xbfIt was\r\n\r\nA café\r\n");
  folder_.Write("objects.JSONL", "{\"prompt\": \"It was\"}\n{\"id\": 2, \"prompt\": \"A caf\\u00e9\"}");
  const std::string sample = " return_log_prob=true decode_sampling_strategy=weighted decode_seed=";
  const std::string alone = Decode("'prompt=It was'" + sample + "5").out + Decode("'prompt=A café'" + sample + "6").out;
  EXPECT_THAT(alone, AllOf(HasSubstr(R"({"prompt":"A café","text":" opened)"), HasSubstr(R"("log_probs":[-)")));
  EXPECT_EQ(Decode("prompts_file=plain.txt" + sample + "5").out, alone);

  ASSERT_THAT(Train("run_name=small steps=20 base_num_decoder_layers=1 vocab_size=320"), Exits(0));
  const Outcome drafted = Decode("prompts_file=objects.JSONL draft_model=out/small" + sample + "5");
  EXPECT_THAT(drafted, Exits(0, "guessed tokens were right"));
  EXPECT_EQ(drafted.out, alone);

  EXPECT_EQ(Decode(R"('prompt=It was' 'decode_stop_strings=["\n", "of t"]')").out, "It was the best \n");
  EXPECT_EQ(Decode("'prompt=It was' decode_stop_strings=.").out, "It was the best of times\n");

  folder_.Write("bad.jsonl", "{\"prompt\": \"It\"}\n\n{\"text\": \"It\"}\n");
  EXPECT_THAT(Decode("prompts_file=bad.jsonl"), Exits(2, "bad.jsonl:3"));
  EXPECT_THAT(Decode("prompts_file=valid.txt max_target_length=2"), Exits(2, "valid.txt:1", "max_target_length"));
  EXPECT_THAT(Decode("pagedattn_num_pages=1 pagedattn_tokens_per_page=4"), Exits(1, "room for 4 tokens"));
}

TEST_F(Decoding, ProcessesShareAModel) {
  SKIP_WITHOUT_MPIRUN();
  const std::string command = Mpirun(2) + "weft decode out/a max_new_tokens=12 threads=1 ";
  const Outcome cut = Shell(command + "ici_autoregressive_parallelism=2");
  EXPECT_THAT(cut, Exits(0, "2 processes"));
  EXPECT_EQ(cut.out, Decode("").out);
  EXPECT_THAT(Shell(command), Exits(2, "nothing cuts the model"));

  // The rank that prints says nothing after its text.
  const Outcome tagged =
      Shell(Mpirun(2) + "--output tag weft decode out/a max_new_tokens=12 threads=1 ici_tensor_parallelism=2");
  EXPECT_THAT(tagged, Exits(0, ",1]<stderr>: 12 new tokens"));
  EXPECT_THAT(tagged.err, Not(HasSubstr(",0]<stderr>: 12 new tokens")));
}

// The launcher sleeps while the text is written, and then reads 4 KiB of it, which ends inside a line.
TEST_F(Decoding, ALauncherThatLagsLosesNoText) {
  SKIP_WITHOUT_MPIRUN();
  const std::string decode = "weft decode out/a max_new_tokens=12 prompts_file=some.txt";
  const std::string whole = Shell("head -n 40 valid.txt >some.txt && " + decode).out;
  ASSERT_GT(whole.size(), 4096);
  // sed drops the line that the launcher would have read before it slept. It wakes by the clock, as its pipe may fill.
  folder_.Write("lag.sh", fmt::format("sleep 0.1; kill -STOP $PPID; exec 3>&1\n"
                                      "{} 2>&1 >&3 | sed /^Decoding/d >&2 &\n"
                                      "sleep 1; kill -CONT $PPID; wait\n",
                                      decode));
  EXPECT_EQ(Shell(Mpirun(1) + "sh lag.sh").out, whole);
}

}  // namespace
}  // namespace weft

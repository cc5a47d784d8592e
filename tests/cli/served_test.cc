#include "cli/program.h"

namespace weft {
namespace {

using Json = nlohmann::json;

class Served : public Program {
 protected:
  double Score(const std::string& arguments) const {
    const Outcome outcome =
        Shell(fmt::format("weft eval {} {} --json", arguments, Fixture("eval/text.jsonl").string()));
    EXPECT_THAT(outcome, Exits(0));
    return Json::parse(outcome.out).at("text").at(0).at("log_likelihood");
  }

  const std::string tiny_ = Fixture("eval/tiny").string();
};

TEST_F(Served, SavedWeightsDecodeAndScoreAsWhenTheyWereMade) {
  const Outcome made = Shell("weft decode " + tiny_ + " serve_weight_dtype=int8 save_quantized_params_path=q");
  ASSERT_THAT(made, Exits(0, "Saved the weights to q, in int8"));
  EXPECT_EQ(Shell("weft decode q checkpoint_is_quantized=true").out, made.out);
  EXPECT_EQ(Score("q"), Score(tiny_ + " serve_weight_dtype=int8"));
  EXPECT_NE(Score("q"), Score(tiny_));
  EXPECT_NEAR(Score("q") / Score(tiny_), 1, 0.005);
  EXPECT_THAT(Shell("weft export q exported"), Exits(2, "can only be served or scored"));
  EXPECT_THAT(Train("save_quantized_params_path=r"), Exits(2, "neither reads nor writes"));
}

TEST_F(Served, WeightsInTheFirstPackedLayoutStillOpen) {
  EXPECT_NEAR(Score(Fixture("packed_v1").string()) / Score(tiny_ + " serve_weight_dtype=int4"), 1, 1e-3);
}

TEST_F(Served, TheBenchmarkReportsEachLengthAndBatch) {
  const auto bench = [&](const std::string& lengths, const std::string& more) {
    return Shell(
        fmt::format("weft bench inference {} inference_microbenchmark_prefill_lengths={} {}", tiny_, lengths, more));
  };
  const Outcome outcome = bench("4,56", "inference_microbenchmark_log_file_path=times.json --json");
  ASSERT_THAT(outcome, Exits(0));
  EXPECT_EQ(Read("times.json"), outcome.out);
  const Json times = Json::parse(outcome.out);
  EXPECT_EQ(times.at("prefill").at(1).at("length"), 56);
  const Json& most = times.at("autoregressive").at(2);
  EXPECT_EQ(most.at("global_batch_size"), 16);
  EXPECT_NEAR(most.at("total_throughput_tokens_per_second").get<double>() * most.at("step_in_ms").get<double>(), 16e3,
              200);

  EXPECT_THAT(bench("4", "inference_microbenchmark_stages=prefill").out,
              AllOf(HasSubstr("First token"), Not(HasSubstr("Streams"))));
  EXPECT_THAT(bench("57", ""), Exits(2, "max_target_length=56"));
  EXPECT_THAT(bench("4,x", ""), Exits(2, "whole numbers"));
  EXPECT_THAT(bench("4", "max_concurrent_decodes=2"), Exits(2, "cannot all run"));

  const Outcome usual =
      Shell(fmt::format("weft bench inference {} inference_microbenchmark_stages=prefill max_target_length=130 "
                        "max_position_embeddings=130 --json",
                        tiny_));
  ASSERT_THAT(usual, Exits(0));
  EXPECT_EQ(Json::parse(usual.out).at("prefill").back().at("length"), 128);
}

}  // namespace
}  // namespace weft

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

TEST_F(Served, TheBenchmarkTimesSamplesAndKeepsItsDescription) {
  const auto bench = [&](const std::string& more) {
    return Shell(fmt::format(
        "weft bench inference {} inference_microbenchmark_prefill_lengths=40 inference_microbenchmark_loop_iters=1 "
        "inference_microbenchmark_stages=prefill-multisampling {} --json",
        tiny_, more));
  };
  folder_.Write("about.json", "\xef\xbb\xbf{\"accelerator\": \"none\"}\r\n");
  const Outcome outcome = bench("'inference_microbenchmark_num_samples=[2,7]' inference_metadata_file=about.json");
  ASSERT_THAT(outcome, Exits(0));
  const Json times = Json::parse(outcome.out);
  EXPECT_EQ(times.at("prefill-multisampling").size(), 2);
  EXPECT_EQ(times.at("prefill-multisampling").at(1).at("num_samples"), 7);
  EXPECT_EQ(times.at("dimensions").at("accelerator"), "none");

  folder_.Write("about.json", "[]");
  EXPECT_THAT(bench("inference_metadata_file=about.json"), Exits(2, "about.json must hold a JSON object"));
  const std::string slices = "devices=2 num_slices=2 ici_tensor_parallelism=2";
  EXPECT_THAT(bench(slices), Exits(2, "in a slice"));
  EXPECT_THAT(bench(slices + " inference_benchmark_test=true"), Exits(0));
}

TEST_F(Served, SeparateDevicesReadPromptsAndGiveTheSameText) {
  const std::string decode = "weft decode " + tiny_ + " prompts_file=valid.txt max_new_tokens=5 ";
  const std::string split = decode + "inference_server=ExperimentalMaxtextDisaggregatedServer ";
  const Outcome outcome = Shell(split + "prefill_slice=cpu=2 generate_slice=1");
  EXPECT_THAT(outcome, Exits(0, "Reading prompts on CPU, 2 devices"));
  EXPECT_EQ(outcome.out, Shell(decode).out);
  EXPECT_THAT(Shell(split), Exits(2, "devices=2 gives that many"));
}

TEST_F(Served, APromptsCacheIsKeptAndReadBack) {
  const std::string decode = "weft decode " + tiny_ + " 'prompt=It was the best of' pagedattn_tokens_per_page=4 ";
  const std::string load = decode + "prefill_cache_dir=kept load_from_prefill_dir=true ";
  EXPECT_THAT(Shell(load), Exits(2, "has no KV cache of prompt"));
  const Outcome first = Shell(decode + "prefill_cache_dir=kept return_log_prob=true");
  ASSERT_THAT(first, Exits(0));
  const Outcome again = Shell(load + "return_log_prob=true");
  EXPECT_THAT(again, Exits(0, "prompt tokens came from kept"));
  EXPECT_THAT(again.err, Not(HasSubstr("\n0 of")));
  EXPECT_EQ(again.out, first.out);
  EXPECT_THAT(Shell(load + "serve_weight_dtype=int8"), Exits(1, "from other weights or settings"));
  EXPECT_THAT(Shell(load + "rope_max_timescale=77"), Exits(1, "from other weights or settings"));
  EXPECT_THAT(Shell(decode + "load_from_prefill_dir=true"), Exits(2, "needs prefill_cache_dir"));

  const Outcome old = Shell(decode + "load_from_prefill_dir=true prefill_cache_dir=" + Fixture("prefill_v1").string());
  EXPECT_THAT(old, Exits(0));
  EXPECT_EQ(old.out, Shell(decode).out);
}

TEST_F(Served, CalledForInferenceDenseExpertsGiveNoBalanceLoss) {
  const auto loss = [&](const std::string& name, const std::string& keys) {
    EXPECT_THAT(Train(fmt::format("steps=1 decoder_block=mixtral num_experts=4 num_experts_per_tok=2 "
                                  "base_moe_mlp_dim=64 sparse_matmul=false run_name={} {}",
                                  name, keys)),
                Exits(0));
    return Records(Path("out") / name / "metrics.jsonl").at(0).at("learning/loss");
  };
  const Json without = loss("a", "");
  EXPECT_NE(loss("b", "load_balance_loss_weight=1"), without);
  EXPECT_EQ(loss("c", "load_balance_loss_weight=1 model_call_mode=inference"), without);
  EXPECT_THAT(Train("model_call_mode=inference mtp_num_layers=1"), Exits(2, "is for training"));
}

}  // namespace
}  // namespace weft

#include "weft/config/derived.h"

#include "config/load.h"

namespace weft {
namespace {

const Strings kIntricate{"global_parameter_scale=8",
                         "base_emb_dim=8",
                         "base_mlp_dim=12",
                         "base_moe_mlp_dim=5",
                         "base_num_query_heads=6",
                         "base_num_kv_heads=3",
                         "base_num_decoder_layers=7",
                         "run_name=a",
                         "remat_policy=custom",
                         "mlpwo=offload",
                         "context=device",
                         "mesh_axes=[diloco, stage, fsdp, context]",
                         "ici_diloco_parallelism=-1",
                         "ici_context_parallelism=2",
                         "ici_pipeline_parallelism=3",
                         "per_device_batch_size=6",
                         "gradient_accumulation_steps=2",
                         "eval_per_device_batch_size=0.5",
                         "enable_rampup_batch_size=true",
                         "per_device_batch_size_start=2",
                         "per_device_batch_size_increment=1",
                         "global_rampup_samples=2000"};

// What MaxText's formulas make of those on 24 devices, and then a wrong value.
const std::map<std::string, std::pair<std::string, std::string>> kFollows{
    {"emb_dim", {"16", "8"}},
    {"mlp_dim", {"24", "12"}},
    {"moe_mlp_dim", {"10", "5"}},
    {"num_query_heads", {"12", "6"}},
    {"num_kv_heads", {"6", "3"}},
    {"num_decoder_layers", {"14", "7"}},
    {"checkpoint_dir", {"out/a/checkpoints/", "out/a"}},
    {"metrics_dir", {"out/a/metrics", "out/b/metrics"}},
    {"tensors_on_device", {"[decoder_layer_input, context]", "[context]"}},
    {"tensors_to_offload", {"[mlpwo]", "[]"}},
    {"ici_parallelism", {"[-1, 3, -1, 2]", "[1, 3, -1, 2]"}},
    {"dcn_parallelism", {"[1, 1, 1, 1]", "[1, 1]"}},
    {"num_target_devices", {"24", "1"}},
    {"num_diloco_replicas", {"4", "1"}},
    {"context_parallel_size", {"2", "1"}},
    {"using_pipeline_parallelism", {"True", "false"}},
    {"micro_batch_size_to_train_on", {"144", "288"}},
    {"global_batch_size_to_train_on", {"288", "144"}},
    {"global_batch_size_to_load", {"288", "144"}},
    {"micro_batch_size_to_eval_on", {"12", "24"}},
    {"global_batch_size_to_eval_on", {"12", "24"}},
    {"global_batch_size_to_load_eval", {"24", "144"}},
    {"global_batch_size_to_load_start", {"96", "48"}},
    {"global_batch_size_to_load_increment", {"48", "24"}},
    {"rampup_samples_per_increment_to_load", {"500.0", "2000"}},
    {"rampup_end_step", {"16", "15"}},
};

TEST(Derived, EachIsTakenOnlyIfItAgrees) {
  for (const DerivedKey& key : DerivedKeys()) {
    const std::string name(key.name);
    const auto fault = [&](const std::string& value) {
      Strings args = kIntricate;
      args.push_back(name + "=" + value);
      return ErrorOf([&] {
        Config config = Load(args);
        config.device_count = 24;
        CheckDerived(config, /*devices_known=*/true);
      });
    };
    EXPECT_EQ(fault(kFollows.at(name).first), "(no error)");
    EXPECT_THAT(fault(kFollows.at(name).second), AllOf(HasSubstr(name + " cannot be"), HasSubstr(key.source)));
  }
}

TEST(Derived, AreShownAndDoNotHoldBackAnEditOfThePrintedConfig) {
  std::string yaml = ToYaml(Load(kIntricate));
  EXPECT_THAT(yaml,
              AllOf(HasSubstr("\nglobal_batch_size_to_train_on: 12\n"), HasSubstr("\ntensors_to_offload: [mlpwo]\n")));
  yaml.replace(yaml.find("base_emb_dim: 8"), 15, "base_emb_dim: 4");
  const TempFolder folder;
  const Config edited = Load({folder.Write("my.yml", yaml), "run_name=b"});
  EXPECT_EQ(edited.emb_dim, 8);
  EXPECT_TRUE(edited.expected.empty());
  const Config given = Load({"num_target_devices=8"});
  EXPECT_EQ(Load({folder.Write("again.yml", ToYaml(given))}).expected, given.expected);
}

TEST(OlderNames, SetTheKeysThatTookTheirPlace) {
  EXPECT_EQ(Load({"cosine_learning_rate_final_fraction=0.3"}).learning_rate_final_fraction, 0.3);
  const TempFolder folder;
  const Config c = Load({folder.Write("my.yml", "quantization_calibration_method: absmax,0.5"),
                         "act_quantization_calibration_method=absmax"});
  EXPECT_THAT((Strings{c.weight_quantization_calibration_method, c.act_quantization_calibration_method,
                       c.bwd_quantization_calibration_method}),
              ElementsAre("absmax,0.5", "absmax", "absmax,0.5"));
  EXPECT_THAT(Refusal({"cosine_learning_rate_final_fraction=0.3", "learning_rate_final_fraction=0.2"}),
              HasSubstr("keep one"));
  EXPECT_THAT(Notes({"tile_batch_seq=8", "model_fsdp_ag_once=true"}),
              AllOf(HasSubstr("tile_batch_seq"), HasSubstr("ag_once")));
}

TEST(Sources, FollowFromTheKeysThatDescribeThem) {
  const Strings convert{"model_name=qwen3-0.6b", "convert_checkpoint_if_possible=true"};
  EXPECT_EQ(Load(convert).load_parameters_path, "hf://Qwen/Qwen3-0.6B");
  EXPECT_EQ(Load({convert[0], convert[1], "load_parameters_path=mine"}).load_parameters_path, "mine");
  EXPECT_THAT(Notes({convert[1]}), HasSubstr("knows no published weights"));
  EXPECT_EQ(Load({"load_parameters_path=a/b", "source_checkpoint_layout=safetensors_dynamic"}).load_parameters_path,
            "hf://a/b");
  EXPECT_EQ(Load({"tokenizer_path=a/b", "tokenizer_type=huggingface"}).tokenizer_path, "hf://a/b");

  const TempFolder folder;
  const Path model = folder.Write("tokenizer.model", "");
  const std::string path = "tokenizer_path=" + folder.path().string();
  EXPECT_EQ(Load({path}).tokenizer_path, folder.path());
  EXPECT_EQ(Load({path, "tokenizer_type=sentencepiece"}).tokenizer_path, model);
}

}  // namespace
}  // namespace weft

#include "support/deepseek.h"

#include <fmt/ranges.h>

#include "pretrained/models.h"
#include "weft/nn/paging.h"
#include "weft/pretrained/hub_config.h"
#include "weft/train/objective.h"

namespace weft {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int64_t kLength = 48;

// The columns of rows that hold documents of these lengths. A document's tokens follow from its length.
Arrays RowsOf(const std::vector<std::vector<int64_t>>& rows) {
  Arrays columns;
  for (int i = 0; i < 5; ++i) columns.emplace_back(kI32, Shape{std::ssize(rows), kLength});
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    int64_t at = row * kLength;
    int32_t segment = 0;
    for (const int64_t length : rows[row]) {
      const Array tokens = Ids({length + 1}, length, 53);
      ++segment;
      for (int32_t i = 0; i < length; ++i, ++at) {
        const std::array values{tokens.ints()[i], tokens.ints()[i + 1], i, segment, i == 3 ? 0 : 1};
        for (size_t column = 0; column < values.size(); ++column) columns[column].ints()[at] = values[column];
      }
    }
  }
  return columns;
}

// The gradients cover the model's own loss, that of each depth of prediction, and the indexers'.
TEST(DeepSeek, PackedDocumentsTeachWhatTheyTeachApart) {
  for (const Strings& keys : {kLatent + kIndexer + kTaught + Strings{"mtp_num_layers=2"}, kCompressed + kTaught}) {
    const Config config = TinyConfig(keys);
    const NamedArrays weights = PerturbedWeights(config);
    const auto gradients = [&](const std::vector<std::vector<int64_t>>& rows) {
      return ComputeWith(weights, RowsOf(rows), [&](Variables& variables, const Tensors& batch) {
        Tensors all = TraceGradients(config, variables, batch).gradients;
        for (size_t i = 0; i < all.size(); ++i) {
          if (BlendsStreams(variables.weights[i].name)) all[i] = {};
        }
        std::erase(all, Tensor());
        return all;
      });
    };
    const Arrays packed = gradients({{7, 1, 21, 19}});
    const Arrays apart = gradients({{7}, {1}, {21}, {19}});
    for (size_t i = 0; i < packed.size(); ++i) {
      EXPECT_TRUE(Close(packed[i], apart[i], 1e-4)) << config.decoder_block << ", gradient " << i;
      EXPECT_FALSE(Close(packed[i], Array(kF32, packed[i].shape()), 1e-4))
          << config.decoder_block << ", gradient " << i;
    }
  }
}

TEST(DeepSeek, TheCacheHoldsOnlyLatentsAndSummaries) {
  const auto numbers_for_all_of_the_past = [](const Strings& keys) {
    Paging paging({.page_size = 12}, {}, 1, 1);
    Variables variables;
    TraceModel(TinyConfig(keys), variables, Pass::OverPages(paging), paging.positions());
    return paging.kinds().at({}).page_bytes / 4;
  };
  EXPECT_EQ(numbers_for_all_of_the_past(kLatent + Strings{"mtp_num_layers=1"}), 3 * 12 * (16 + 4));
  EXPECT_EQ(numbers_for_all_of_the_past(kLatent + kIndexer), 3 * 12 * (16 + 4 + 6));
  EXPECT_EQ(numbers_for_all_of_the_past(kCompressed), 2 * (12 / 6 * 6 + 12 / 4 * (6 + 6)));
}

TEST(DeepSeek, FurtherPredictionIsExportedAndComesBackOnRequest) {
  const Trained model(fmt::format("{}|mtp_num_layers=2|rope_type=yarn", fmt::join(kLatent, "|")));
  const Path folder = model.Exported();
  EXPECT_TRUE(ReadSafetensors(folder / "model.safetensors").contains("model.layers.4.eh_proj.weight"));
  const auto exported = Pretrained::Open(folder);
  Config config = exported->config();
  EXPECT_EQ(config.mtp_num_layers, 0);
  config.mtp_num_layers = 2;
  for (const auto& [name, weight] : WeightsOf(*exported, config)) {
    EXPECT_TRUE(SameBits(weight, model.weights().at(name))) << name;
  }
  config.mtp_num_layers = 3;
  EXPECT_THAT([&] { WeightsOf(*exported, config); }, ThrowsMessage<Error>(HasSubstr("'model.layers.5.")));
}

// In the older spelling that the repositories have.
TEST(DeepSeek, KimisConfigIsItsPreset) {
  const Config read = ReadHubConfig(R"({"model_type": "kimi_k2", "auto_map": {"AutoModel": "modeling_deepseek.X"},
      "first_k_dense_replace": 1, "hidden_size": 7168, "intermediate_size": 18432, "kv_lora_rank": 512,
      "max_position_embeddings": 131072, "moe_intermediate_size": 2048, "moe_layer_freq": 1, "n_group": 1,
      "n_routed_experts": 384, "n_shared_experts": 1, "norm_topk_prob": true, "num_attention_heads": 64,
      "num_experts_per_tok": 8, "num_hidden_layers": 61, "num_key_value_heads": 64, "num_nextn_predict_layers": 0,
      "q_lora_rank": 1536, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "rms_norm_eps": 1e-6, "rope_theta": 50000.0,
      "rope_scaling": {"beta_fast": 1.0, "beta_slow": 1.0, "factor": 32.0, "mscale": 1.0, "mscale_all_dim": 1.0,
                       "original_max_position_embeddings": 4096, "type": "yarn"},
      "quantization_config": {"activation_scheme": "dynamic", "fmt": "e4m3", "quant_method": "fp8",
                              "weight_block_size": [128, 128]},
      "routed_scaling_factor": 2.827, "scoring_func": "sigmoid", "topk_group": 1, "topk_method": "noaux_tc",
      "v_head_dim": 128, "vocab_size": 163840})");
  const Config preset = LoadConfig("train", Strings{"model_name=kimi-k2-1t"});
  EXPECT_EQ(WriteHubConfig(read).config_json, WriteHubConfig(preset).config_json);
}

TEST(DeepSeek, KeysThatDoNotFitAreNamed) {
  for (const auto& [keys, named] : std::vector<std::pair<Strings, std::string>>{
           {{"attention_type=mla"}, "decoder_block=deepseek"},
           {{"mtp_num_layers=1"}, "mtp_num_layers=1"},
           {kLatent + Strings{"attention_type=global"}, "attention_type=mla"},
           {kLatent + Strings{"head_dim=8"}, "head_dim=8"},
           {kLatent + Strings{"qk_rope_head_dim=3"}, "qk_rope_head_dim"},
           {kLatent + Strings{"indexer_topk=3"}, "without use_indexer"},
           {kLatent + Strings{"use_indexer=true"}, "q_lora_rank"},
           {kLatent + kIndexer + Strings{"indexer_loss_scaling_factor=1"}, "trainable_parameters_mask"},
           {kLatent + kIndexer + kTaught + Strings{"use_dpo=true"}, "indexer_loss_scaling_factor=0.5"},
           {kCompressed + Strings{"o_groups=3"}, "o_groups"},
           {kCompressed + Strings{"compress_ratios=[0,4]"}, "each of the 5 layers"},
           {kCompressed + Strings{"compress_ratios=[0,4,2,4,x]"}, "compress_ratios has"},
           {kCompressed + Strings{"use_qk_clip=true"}, "use_qk_clip=true"}}) {
    EXPECT_THAT([&] { ModelWeights(TinyConfig(keys)); }, ThrowsMessage<Error>(HasSubstr(named)));
  }
}

}  // namespace
}  // namespace weft

// configs/speedrun.yml, made small, against what tests/oracles/speedrun_oracle.py recorded of the JAX script.

#include "support/decoder.h"
#include "support/files.h"
#include "support/pjrt.h"
#include "train/meshes.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/data/row_batches.h"
#include "weft/data/shard_rows.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/train/curriculum.h"
#include "weft/train/objective.h"

namespace weft {
namespace {

class Speedrun : public testing::Test {
 protected:
  NamedArrays Recorded(const std::string& prefix) const {
    NamedArrays arrays;
    for (const auto& [name, array] : record_) {
      if (name.starts_with(prefix)) arrays[name.substr(prefix.size())] = array;
    }
    return arrays;
  }

  static RowBatches Open(const std::string& pattern) {
    const Shards shards(FindShards({Fixture("speedrun") / pattern}));
    return {{{std::make_shared<ShardRows>(shards, Shards::Survey(), ShardOptions{32})}},
            {.length = 32, .shuffle = false}};
  }

  void ExpectTheScriptsLosses(Backend& backend) const {
    TrainStep step(config_, backend);
    step.Start([&](const NamedPieces& weights) {
      for (const auto& [name, pieces] : weights) {
        for (const Piece& piece : pieces.local) CopyOverlap(Whole(record_.at("params/" + name)).local[0], piece);
      }
    });
    RowBatches batches = Open("train_*.bin");
    double furthest = 0;
    for (int64_t i = 0; i < 20; ++i) {
      ASSERT_TRUE(batches.Next(step.batch()));
      step.Run(i);
      const Metrics metrics = step.metrics();
      furthest = std::max(furthest, std::abs(metrics.at("learning/loss") - record_.at("loss").At(i)));
      EXPECT_NEAR(metrics.at("learning/loss"), record_.at("loss").At(i), 0.01) << "at step " << i;
      EXPECT_NEAR(metrics.at("learning/current_learning_rate"), record_.at("rate").At(i), 1e-7) << "at step " << i;
    }
    RecordProperty("furthest", std::to_string(furthest));
  }

  Config config_ = LoadConfig("train", Strings{Fixture("speedrun/small.yml")});
  NamedArrays record_ = ReadSafetensors(Fixture("speedrun/record.safetensors"));
};

TEST_F(Speedrun, FollowsTheScriptForTwentySteps) { ExpectTheScriptsLosses(*MakeCpuBackend(2)); }

TEST_F(Speedrun, FollowsTheScriptOnFourDevices) {
  config_.ici_fsdp_parallelism = config_.ici_tensor_parallelism = 2;
  config_.device_count = 4;
  config_.per_device_batch_size /= 4;
  ExpectTheScriptsLosses(*MakeCpuBackend(1, 4));
}

TEST_F(Speedrun, FollowsTheScriptThroughPjrt) {
  SKIP_WITHOUT_CPU_PLUGIN();
  ExpectTheScriptsLosses(*OpenCpuPlugin());
}

TEST_F(Speedrun, TheLossAndEveryGradientAgree) {
  Batch batch = MakeBatch(4, 32);
  Open("val_*.bin").Next(batch);
  const Arrays results = ComputeWith(Recorded("after/"), ArraysOf(batch), [&](Variables& variables, const Tensors& t) {
    Objective objective = TraceGradients(config_, variables, t);
    objective.gradients.push_back(objective.loss);
    return objective.gradients;
  });
  EXPECT_NEAR(results.back().At(0), record_.at("eval_loss").At(0), 1e-5);
  const Weights weights = ModelWeights(config_);
  ASSERT_EQ(weights.size(), Recorded("grads/").size());
  for (size_t i = 0; i < weights.size(); ++i) {
    EXPECT_TRUE(Close(results[i], record_.at("grads/" + weights[i].name), 1e-4)) << weights[i].name;
  }
}

TEST_F(Speedrun, TheFirstWeightsAreDrawnAsTheScripts) {
  const auto moment = [](const Array& a, int power) {
    double sum = 0;
    for (int64_t i = 0; i < a.count(); ++i) sum += std::pow(a.At(i), power);
    return std::pow(sum / static_cast<double>(a.count()), 1.0 / power);
  };
  for (const auto& [name, ours] : RandomWeights(config_)) {
    for (const int power : {2, 6}) {  // The second tells a uniform from a normal.
      const double expected = moment(record_.at("params/" + name), power);
      EXPECT_NEAR(moment(ours, power), expected, (ours.shape().size() == 1 ? 1e-6 : 0.08) * expected) << name;
    }
  }
}

void ExpectTheCacheGives(const Array& full, const Config& config, const NamedArrays& weights, const Array& tokens) {
  Decoder decoder(config, weights, tokens.count());
  int64_t fed = 0;
  for (const int64_t count : {12, 1, 6, 1}) {
    const Array logits = Array::Floats({64}, decoder.Feed(tokens.ints().subspan(fed, count)));
    fed += count;
    EXPECT_TRUE(Close(logits, Array::Floats({64}, full.floats().subspan((fed - 1) * 64, 64)), 1e-5)) << fed;
  }
}

TEST_F(Speedrun, TheCacheGivesTheLogitsOfTheFullPassWithBigrams) {
  const Array tokens = Ids({1, 20}, 1, 64);
  NamedArrays weights = Recorded("after/");
  const Array plain = DocumentLogits(config_, weights, tokens);
  config_.bigram_embeddings = 101;
  weights.merge(RandomWeights(config_));
  EXPECT_TRUE(Close(DocumentLogits(config_, weights, tokens), plain, 1e-6));  // The table starts as zeros.
  weights.at("decoder/bigram_embedder/embedding") = Normal({101, config_.emb_dim}, 2);
  const Array full = DocumentLogits(config_, weights, tokens);
  EXPECT_FALSE(Close(full, plain, 1e-3));
  ExpectTheCacheGives(full, config_, weights, tokens);
}

TEST(Bigrams, DoNotCrossDocuments) {
  const Arrays row{Array::Ints({1, 5}, std::vector{0, 1, 0, 1, 2}), Array::Ints({1, 5}, std::vector{1, 1, 2, 2, 2}),
                   Array::Ints({1, 5}, std::vector{10, 11, 12, 13, 14})};
  const Arrays results = ComputeWith({}, row, [](Variables& variables, const Tensors& t) {
    Pass pass = Pass::OverPackedRows(t[0], t[1]);
    pass.tokens = t[2];
    return Tensors{pass.PreviousTokens(Scope(variables))};
  });
  EXPECT_THAT(Values(results[0]), testing::ElementsAre(-1, 10, -1, 12, 13));
}

TEST_F(Speedrun, TheCacheGivesTheLogitsOfTheFullPassWithValueEmbeddings) {
  const Array tokens = Ids({1, 20}, 1, 64);
  NamedArrays weights = Recorded("after/");
  const Array plain = DocumentLogits(config_, weights, tokens);
  config_.value_embeddings = true;
  weights.merge(RandomWeights(config_));
  ExpectTheCacheGives(DocumentLogits(config_, weights, tokens), config_, weights, tokens);

  // Each half reads them, and they are all that was added.
  for (const std::string half : {"down", "up"}) {
    EXPECT_FALSE(Close(DocumentLogits(config_, weights, tokens), plain, 1e-3)) << half;
    std::ranges::fill(weights.at("decoder/" + half + "/token_values/gain").floats(), 0);
  }
  EXPECT_TRUE(Close(DocumentLogits(config_, weights, tokens), plain, 1e-6));
}

// For each token of a row of two documents, its position and then how many keys it sees.
std::vector<int32_t> Sight(const Strings& keys, int done) {
  Config config = TinyConfig(keys);
  config.max_target_length = 8;
  const Arrays row{Tabulate(kI32, {1, 8}, [](int64_t i) { return i < 1 ? i : i - 1; }),
                   Tabulate(kI32, {1, 8}, [](int64_t i) { return i < 1 ? 1 : 2; }),
                   Tabulate(kI32, {}, [&](int64_t) { return done; })};
  const Arrays results = ComputeWith({}, row, [&](Variables&, const Tensors& t) {
    const Pass pass = AfterSteps(config, Pass::OverPackedRows(t[0], t[1]), t[2]);
    return Tensors{Concat({pass.positions, pass.keys.end - pass.keys.first}, 1)};
  });
  return {results[0].ints().begin(), results[0].ints().end()};
}

TEST(Curriculum, EachLengthHasItsShareOfTheSteps) {
  const Strings keys{"target_length_schedule=[2, 4, 8]", "steps=10"};
  EXPECT_THAT(Sight(keys, 3), testing::ElementsAre(0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1, 2, 1, 2, 1, 2));
  EXPECT_THAT(Sight(keys, 4), testing::ElementsAre(0, 0, 1, 2, 0, 1, 2, 3, 1, 1, 2, 3, 1, 2, 3, 4));
  EXPECT_EQ(Sight(keys, 6), Sight(keys, 4));
  EXPECT_EQ(Sight(keys, 7), Sight({}, 0));
}

TEST(Curriculum, TheWindowGrowsEvenly) {
  const Strings keys{"window_warmup_start=2", "window_warmup_fraction=0.5", "steps=24"};
  EXPECT_THAT(Sight(keys, 0), testing::ElementsAre(0, 0, 1, 2, 3, 4, 5, 6, 1, 1, 2, 2, 2, 2, 2, 2));
  EXPECT_EQ(Sight(keys, 5).back(), 4);
  EXPECT_EQ(Sight(keys, 6).back(), 5);
  EXPECT_EQ(Sight(keys, 20), Sight({}, 0));
}

}  // namespace
}  // namespace weft

// Draws combinations of family, objective, precision, mesh, remat and back end, and runs the program on each. It must
// take the plain run's two steps, or be refused before any work.
//
// WEFT_DRAWS is how many are drawn, WEFT_FIRST_DRAW the number of the first, and WEFT_SEED gives others.

#include <cmath>

#include <gtest/gtest-spi.h>

#include "cli/program.h"
#include "combinations/choices.h"
#include "inference/families.h"
#include "support/pjrt.h"
#include "weft/base/environment.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/checkpoint/piece_index.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/data/permutation.h"
#include "weft/models/family.h"

namespace weft {
namespace {

using Json = nlohmann::json;

constexpr int kStepRows = 8;

// With the gradient clipped so far below adam_eps, a step has one length whatever the loss's scale, and follows the
// gradient as SGD's does. Adam's usual step would magnify rounding.
constexpr std::string_view kEveryRun =
    "weft train load_parameters_path=model steps=2 max_target_length=32 dtype=float32 "
    "gradient_clipping_threshold=1e-6 adam_eps=1e-4 learning_rate=5 "
    "adam_weight_decay=0 warmup_steps_fraction=0 learning_rate_final_fraction=1 mu_dtype=float32 "
    "sharding_tolerance=1 threads=1 data_cache_dir=cache enable_tensorboard=false save_checkpoint_on_start=false "
    "log_config=false chat_template_path=template.jinja";

constexpr std::string_view kPlainLayout = "remat_policy=none gradient_accumulation_steps=1 per_device_batch_size=8";

Config ModelConfig(const std::string& keys, const std::string& fixture = "") {
  Config config = fixture.empty() ? TinyConfig() : Pretrained::Open(Fixture("multimodal/" + fixture))->config();
  std::istringstream words((fixture.empty() ? kSizes : "") + keys);
  for (std::string word; words >> word;) config.Choose(word.substr(0, word.find('=')), word.substr(word.find('=') + 1));
  return config;
}

struct Draw {
  std::string model, objective;  // The plain run has these too.
  Precision precision;
  std::string layout;
  std::string fixture;  // Of a SeeingModel.
};

// Each choice is dealt from a deck of its own, which is shuffled again when it runs out. So a few draws meet them all.
Draw Deal(uint64_t seed, int64_t number) {
  Draw draw;
  auto& [model, objective, precision, layout, fixture] = draw;
  const auto deal = [&](const char* name, const auto& deck) {
    const int64_t size = std::ssize(deck);
    return deck[Permute(Random(seed).Fork(name).Fork(number / size), size, number % size)];
  };
  model = deal("model", Models());
  objective = deal("objective", Objectives()) + " " + deal("adapter", Adapters());
  const std::vector<Precision> kind = deal("precision", KindsOfPrecision());
  precision = kind[Random(seed).Fork("precision's keys").Below(number, kind.size())];
  if (!precision.keys.empty()) model = ChoosingAll(model);
  const MeshChoice mesh = deal("mesh", Meshes());
  const int parts = deal("accumulation", std::vector{1, 2});
  int devices = mesh.devices;
  layout = fmt::format("{} {} gradient_accumulation_steps={} per_device_batch_size={}", mesh.keys,
                       deal("remat", Remats()), parts, kStepRows / parts / devices);
  if (objective.starts_with("use_grpo")) {
    // So that rounding does not change which tokens are sampled.
    if (!precision.keys.empty()) objective += " decode_sampling_temperature=1000";
    if (Random(seed).Fork("sampler").Below(number, 3) == 0) {
      layout += fmt::format(" trainer_devices_fraction=0.5 rollout_tensor_parallelism={}", std::min(devices, 2));
      devices *= 2;
    }
  }
  layout += fmt::format(" devices={}", devices);
  if (deal("back end", std::vector{0, 0, 0, 0, 1}) == 1) {
    layout +=
        fmt::format(" pjrt_plugin={} jax_cache_dir='' 'compile_xla_flags={}'", CpuPlugin().string(), kQuickXlaFlags);
  }
  return draw;
}

double Distance(const Array& a, const Array& b) {
  double sum = 0;
  for (int64_t i = 0; i < a.count(); ++i) sum += std::pow(a.At(i) - b.At(i), 2);
  return std::sqrt(sum);
}

double Length(const Array& a) { return Distance(a, Array(kF32, a.shape())); }

class Combinations : public Program {
 protected:
  Combinations() {
    std::string chats, pairs, problems;
    for (uint64_t i = 0; i < 80; ++i) {
      const auto words = [&](int part) {
        return std::string("the best of times").substr((i + 3 * part) % 11, 2 + Random(part).Below(i, 4));
      };
      const std::string asked = fmt::format("{}?", i * i);
      const auto said = [](const char* role, const std::string& text) {
        return Json{{"role", role}, {"content", text}};
      };
      chats += Json{{"messages", {said("user", asked), said("assistant", words(0))}}}.dump() + '\n';
      pairs += Json{{"prompt", asked}, {"chosen", words(1)}, {"rejected", words(2) + "!"}}.dump() + '\n';
      problems += Json{{"question", asked}}.dump() + '\n';
    }
    folder_.Write("story.txt", Story(1));
    folder_.Write("chats.jsonl", chats);
    folder_.Write("pairs.jsonl", pairs);
    folder_.Write("problems.jsonl", problems);
    folder_.Write(
        "template.jinja",
        "{% for m in messages %}{{ m.content }}{{ eos_token if m.role == 'assistant' else ':' }}{% endfor %}");
    // Under use_agentic_rollout, a first turn gets a reply.
    folder_.Write("reward.sh", R"(awk '{reply = gsub(/"role":/, "&") == 1 ? ", \"reply\": \"so\"" : ""
                                        print "{\"reward\": " NR * NR % 7 reply "}"}')");
    for (const char* name : {"vision_sft", "media"}) {
      copy(Fixture(name), folder_ / name, std::filesystem::copy_options::recursive);
    }
    Save("teacher", ModelConfig("decoder_block=llama2 base_emb_dim=16"));
  }

  void Save(const std::string& name, const Config& config) const {
    RemoveAll(folder_ / name);
    const NamedArrays weights = NoisyWeights(config, 0, 0.02);
    for (const auto& [weight, array] : weights) {
      if (!weight.ends_with("query_norm/scale")) continue;
      // Gemma 4 does not scale its scores, and attention that sharp would magnify rounding.
      for (int64_t i = 0; i < array.count(); ++i) array.Set(i, array.At(i) / 4);
    }
    const auto save_tokenizer = [&](const Path& folder) {
      Tokenizer::Load(Fixture(config.use_multimodal ? "media/tokenizer" : "eval/tiny")).Save(folder);
    };
    SaveCheckpoint(folder_ / name / "checkpoints", {0, config.Values()}, Whole(weights), Whole(weights),
                   {.write_extras = save_tokenizer});
  }

  // Adam's running mean after both steps, which is a sum of their gradients.
  NamedArrays Gradients(const std::string& run) const {
    const Path checkpoint = folder_ / "out" / run / "checkpoints/1";
    NamedArrays arrays;
    if (exists(checkpoint / "optimizer.safetensors")) {
      arrays = ReadSafetensors(checkpoint / "optimizer.safetensors");
    } else {
      for (const auto& [name, stored] : ParsePieceIndex(Read(checkpoint / "optimizer.index.json"))) {
        arrays[name] = Array(stored.dtype, stored.shape);
      }
      LoadOptimizer(checkpoint, Whole(arrays));
    }
    std::erase_if(arrays, [](const auto& entry) { return !entry.first.starts_with("mu/"); });
    return arrays;
  }

  // The most by which anything of a run differs from another's, and what that is.
  std::pair<double, std::string> Gap(const std::string& run, const std::string& other) const {
    std::pair<double, std::string> worst;
    const auto note = [&](double gap, const std::string& what) {
      worst = std::max(worst, {std::isnan(gap) ? INFINITY : gap, fmt::format("{} of {} against {}", what, run, other)});
    };
    const NamedArrays found = Gradients(run);
    const NamedArrays expected = Gradients(other);
    double length = 0;
    double distance = 0;
    for (const auto& [name, gradient] : expected) length = std::hypot(length, Length(gradient));
    for (const auto& [name, gradient] : expected) {
      const double own = Distance(found.at(name), gradient);
      note(own / (2 * Length(gradient) + length / 10), name);  // A small one may be lost in the others' rounding.
      distance = std::hypot(distance, own);
    }
    note(distance / length, "the gradient");
    for (size_t step = 0; step < 2; ++step) {
      const Json ours = Records("out/" + run + "/metrics.jsonl").at(step);
      const Json theirs = Records("out/" + other + "/metrics.jsonl").at(step);
      EXPECT_EQ(ours["learning/total_weights"], theirs["learning/total_weights"]);
      for (const auto& [name, least] : {std::pair("learning/loss", 1.0),
                                        {"learning/raw_grad_norm", 0},
                                        {"learning/param_norm", 0},
                                        {"rl/log_prob_gap", 1}}) {
        const double value = theirs.value(name, 0.0);
        note(std::abs(ours.value(name, 0.0) - value) / std::max(std::abs(value), least), name);
      }
    }
    return worst;
  }

  // Returns whether it ran.
  bool Try(const Draw& draw, int64_t number) const {
    const std::string about =
        fmt::format("draw {}: {}{} {} {} {}", number, draw.fixture.empty() ? "" : draw.fixture + " ", draw.model,
                    draw.objective, draw.precision.keys, draw.layout);
    SCOPED_TRACE(about);
    Save("model", ModelConfig(draw.model, draw.fixture));
    RemoveAll(folder_ / "out");
    const auto run = [&](const std::string& name, const std::string& precision, std::string_view layout) {
      return Shell(fmt::format("{} run_name={} {} {} {}", kEveryRun, name, draw.objective, precision, layout));
    };
    const auto finished = [](const Outcome& outcome) {
      EXPECT_THAT(outcome, Exits(0, "Finished 2 steps"));
      return outcome.status == 0;
    };
    const Outcome drawn = run("drawn", draw.precision.keys, draw.layout);
    if (drawn.status == 2) {
      const std::string reason = drawn.err.substr(std::min(drawn.err.rfind("error: "), drawn.err.size()));
      EXPECT_THAT(reason, testing::ContainsRegex("[a-z]_[a-z]")) << "it names no key: " << drawn.err;
      EXPECT_FALSE(Exists("out/drawn")) << drawn.err;
      fmt::print("{}\n  is refused: {}", about, reason);
      return false;
    }
    if (!finished(drawn) || !finished(run("plain", "", kPlainLayout))) return false;

    // Below float32, the precision may cost so much, and the layout only a few times what the precision does here.
    double tolerance = draw.precision.tolerance;
    const bool rounds = !draw.precision.keys.empty();
    if (rounds) {
      if (!finished(run("rounded", draw.precision.keys, kPlainLayout))) return false;
      const auto [cost, what] = Gap("rounded", "plain");
      EXPECT_LE(cost, tolerance) << what;
      fmt::print("{}\n  is off by {:.1e} of {:.1e} for its precision\n", about, cost, tolerance);
      tolerance = std::min(tolerance, 3 * cost);
    }
    const auto [gap, what] = Gap("drawn", rounds ? "rounded" : "plain");
    EXPECT_LE(gap, tolerance) << what;
    fmt::print("{}\n  is off by {:.1e} of {:.1e}\n", about, gap, tolerance);
    return true;
  }
};

TEST_F(Combinations, AreDrawnFromEveryFamily) {
  std::set<std::string> drawn, all;
  for (const std::string& model : Models()) drawn.insert(ModelConfig(model).decoder_block);
  for (const Family& family : Families()) all.emplace(family.block);
  EXPECT_EQ(drawn, all);
}

TEST_F(Combinations, ShowAGradientThatIsOffByAThousandth) {
  const Draw other{Models()[1], Objectives()[0], {"", 1e-4}, "per_device_batch_size=8 z_loss_multiplier=1e-4"};
  EXPECT_NONFATAL_FAILURE(Try(other, 0), "of drawn against plain");
}

TEST_F(Combinations, ThatOnceFailedRun) {
  const auto model = [](std::string_view key) {
    const Choices all = Models();
    return *std::ranges::find_if(all, [&](const std::string& keys) { return keys.find(key) != keys.npos; });
  };
  const std::string pipeline = "devices=2 ici_pipeline_parallelism=2 per_device_batch_size=4";
  EXPECT_TRUE(Try({model("use_indexer"), Objectives()[0], {"", 1e-4}, pipeline}, 0));  // A scan inside a stage.
  EXPECT_TRUE(Try({model("gemma4 "), Objectives()[0], {"", 1e-4}, pipeline}, 0));      // A scaled weight there.
  for (const char* streams : {"deepseek4", "engram_layers"}) {                         // With dropout.
    EXPECT_TRUE(Try({model(streams), Objectives()[1], {"", 1e-4}, "devices=2 per_device_batch_size=4"}, 0));
  }
}

uint64_t Seed() { return std::stoull(Variable({"WEFT_SEED"}, "0")); }
int64_t Draws() { return std::stoll(Variable({"WEFT_DRAWS"}, "32")); }

TEST_F(Combinations, AgreeWithThePlainRunOrAreRefused) {
  SKIP_WITHOUT_CPU_PLUGIN();
  const int64_t first = std::stoll(Variable({"WEFT_FIRST_DRAW"}, "0"));
  int64_t ran = 0;
  for (int64_t number = first; number < first + Draws(); ++number) ran += Try(Deal(Seed(), number), number) ? 1 : 0;
  fmt::print("{} of {} ran\n", ran, Draws());
  EXPECT_GE(10 * ran, 9 * Draws());
}

// The fixtures' towers have sizes that some meshes do not divide, so each is drawn until it runs.
TEST_F(Combinations, OfEachEncoderAgreeInFloat32) {
  SKIP_WITHOUT_CPU_PLUGIN();
  int64_t number = 0;
  for (int64_t round = 0; round < std::max<int64_t>(Draws() / 40, 1); ++round) {
    for (const auto& [fixture, sizes, keys] : SeeingModels()) {
      bool ran = false;
      for (int tries = 0; tries < 8 && !ran; ++number) {
        const Draw drawn = Deal(Seed(), number);
        if (drawn.objective.starts_with("use_grpo")) continue;  // Its layout may be a sampler's too.
        ran = Try({sizes, keys, {"", 1e-4}, drawn.layout, fixture}, number);
        ++tries;
      }
      EXPECT_TRUE(ran) << fixture;
    }
  }
}

}  // namespace
}  // namespace weft

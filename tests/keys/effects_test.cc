// Runs the trials of effects.txt. A probe says all that it sees under some keys, as text.

#include <fmt/ranges.h>

#include <fstream>
#include <regex>

#include "cli/program.h"
#include "keys/table.h"
#include "train/meshes.h"
#include "weft/config/media_shapes.h"
#include "weft/hardware/open.h"
#include "weft/rl/rewards.h"
#include "weft/stablehlo/lower.h"
#include "weft/train/inputs.h"
#include "weft/train/teacher.h"

namespace weft {
namespace {

Config Small(const std::string& keys) {
  return LoadConfig("train", Parted("hardware=cpu threads=1 dtype=float32 base_emb_dim=16 base_num_query_heads=4 "
                                    "base_num_kv_heads=2 head_dim=8 base_mlp_dim=16 base_num_decoder_layers=2 "
                                    "max_target_length=16 per_device_batch_size=4 " +
                                        keys,
                                    ' '));
}

std::string Digest(const Array& array) {
  const std::string_view bytes(reinterpret_cast<const char*>(array.data()), array.bytes());
  return fmt::format(" {:x}", std::hash<std::string_view>()(bytes));
}

std::string SeeSteps(const std::string& keys) {
  Config config = Small("train_files=unread eval_files=unread vocab_size=64 steps=6 learning_rate=0.01 " + keys);
  if (config.use_distillation) SetTeacher(config, [](const std::string&, const Config& given) { return given; });
  const auto backend = OpenBackend(config);
  TrainStep step(config, *backend);
  step.Start([&](const NamedPieces& weights) { InitializeWeights(step.weights(), config.init_weights_seed, weights); },
             [&](const NamedPieces& weights) { InitializeWeights(ModelWeights(*config.teacher_model), 1, weights); });
  PackedRows rows;
  std::string seen;
  for (int64_t i = 0; i < 6; ++i) {
    rows.Next(step.batch());
    step.Run(i);
    seen += fmt::format("{}\n", step.metrics());
  }
  for (const auto& [name, weight] : step.state().weights) seen += Digest(weight.local[0].array);
  if (config.eval_interval <= 0) return seen;
  const auto once = [](int64_t done) { return done < 1; };
  return seen + fmt::format("{}", Evaluator(config, *backend).Run(step.weight_buffers(), rows, once));
}

std::string SeeEncoders(const std::string& keys) {
  const Config config = Small("vocab_size=64 " + keys);
  Function function;
  const auto parameter = [&](const Type& type) { return function.parameters.emplace_back(Parameter(type)); };
  const Tensor ids = parameter({kI32, {1, 16}});
  Pass pass = Pass::OverPackedRows(ids, ids);
  pass.media.marks = parameter({kF32, {1, 16, mark::kCount}});
  pass.dropout_key = parameter({kI32, {1, 1, 1}});
  for (const Sense sense : {Sense::kVision, Sense::kAudio}) {
    if (!Has(config, sense)) continue;
    const PieceShape shape = PieceShapeOf(config, sense);
    pass.media.inputs[static_cast<int>(sense)] = {parameter({kF32, {1, 4 * shape.unit(), shape.features}}),
                                                  parameter({kI32, {1, 4 * shape.unit(), place::kCount}})};
  }
  Variables variables;
  function.results = {TraceModel(config, variables, pass, ids).hidden};
  for (const Weight& weight : variables.weights) function.parameters.push_back(weight.parameter);
  return stablehlo::Lower(function, {}, {});
}

// One that was joined may still be listed, with the flag PF_EXITING.
int LiveThreads() {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string stat;
    std::getline(std::ifstream(task.path() / "stat"), stat);
    count += !stat.empty() && (std::stol(Parted(stat, ' ').at(8)) & 4) == 0 ? 1 : 0;
  }
  return count;
}

std::string SeeBatches(const std::string& keys) {
  Config config = Small("vocab_size=300 steps=9 per_device_batch_size=40 " + keys);
  const auto backend = OpenBackend(config);
  const Inputs inputs = PreviewInputs(config, nullptr, *backend);
  std::string seen;
  for (BatchSource* source : {inputs.train.get(), inputs.eval.get()}) {
    Batch batch = MakeBatch(config.BatchRows(), config.max_target_length);
    for (int i = 0; source != nullptr && i < 9 && source->Next(batch); ++i) {
      seen += Digest(batch.inputs) + Digest(batch.segments) + Digest(batch.scored);
    }
  }
  return keys.find("grain_") == keys.npos ? seen : seen + fmt::format(" {}", LiveThreads());
}

std::string SeeRewards(const std::string& keys) {
  const Config config = Small("use_grpo=true " + keys);
  const Problem problem{.answers = {"18", " 7"}};
  std::string seen;
  for (const char* text :
       {"<reasoning>so</reasoning><answer>18</answer>", "<answer>5</answer>", "<answer>7</answer>", "18"}) {
    seen += fmt::format(" {}", JudgeMathematics(config, {&problem, text}).reward);
  }
  return seen;
}

class Effects : public Program, public testing::WithParamInterface<std::string> {
 protected:
  Effects() {
    std::string texts, sums;
    for (int i = 0; i < 40; ++i) {
      texts += fmt::format(R"({{"text": "{} came, {}.", "title": "No {}"}})"
                           "\n",
                           i, std::string(i, 'o'), i);
      sums += fmt::format(R"({{"question": "{} and {}?", "answer": "So #### {}"}})"
                          "\n",
                          i * i, i, i);
    }
    for (const char* name : {"a.jsonl", "set/train.jsonl", "set/validation.jsonl", "set/more/validation.jsonl",
                             "tfds/a/1.0.0/a-train.jsonl-00000-of-00001"})
      folder_.Write(name, texts);
    for (const char* name : {"b.jsonl", "set/test.jsonl", "set/more/train.jsonl",
                             "tfds/a/1.0.0/a-test.jsonl-00000-of-00001", "tfds/b/1.0.0/b-train.jsonl-00000-of-00001"})
      folder_.Write(name, texts.substr(texts.find('\n') + 1));
    folder_.Write("card/a.jsonl", texts);
    folder_.Write("card/b.jsonl", texts + texts);
    folder_.Write(
        "card/README.md",
        "---\nconfigs:\n- {config_name: a, data_files: a.jsonl}\n- {config_name: b, data_files: b.jsonl}\n---\n");
    folder_.Write("sums.jsonl", sums);
    folder_.Write("qa.json", R"({"PROMPT_TEMPLATE": "Q: {question}"})");
    folder_.Write("chat.jinja", "{% for m in messages %}{{ m.content }}\n{% endfor %}");
    folder_.Write("count.sh",
                  R"(sed 's/.*"completion"://; s/,"finished":.*//' | awk '{print gsub(/e/, "") + length($0) / 64}')");
    folder_.Write("last.jinja", "{{ messages[-1].content }}!");
    folder_.Write("third.sh", R"(awk '{print NR % 3 ? "false" : "true"}')");
    folder_.Write("same.npy", std::string(4 * 256, '\0'));
    folder_.Write("olmo.json",
                  R"({"format_version": "1", "sequence_length": 64, "dtype": "uint32", "total_instances": 4,
        "files": [{"path": "same.npy", "n_tokens": 256, "n_instances": 4, "instance_offset": 0}]})");
    std::filesystem::create_directory_symlink(Fixture(""), folder_ / "fixtures");
    std::filesystem::create_directory_symlink(Fixture("eval/tiny"), folder_ / "tiny");
    std::filesystem::current_path(folder_.path());
  }
  ~Effects() override { std::filesystem::current_path(before_); }

  // What it prints, the first words of each line of its log, the files that it leaves, and its records.
  std::string SeeCommand(const std::string& command) const {
    const Outcome outcome = Shell("rm -rf out; set -f; " + command);
    Require(outcome.status == 0, "{}", outcome.err);
    const std::regex number("[0-9.]+");
    const std::regex echo(
        "^(note:|warning:|Chose|Config param (?!run_name))");  // These tell even of a key that is ignored.
    std::string seen = command.find("bench") == command.npos ? outcome.out : "";
    for (const std::string& line : Parted(outcome.err, '\n')) {
      if (std::regex_search(line, echo)) continue;
      seen += std::regex_replace(line.substr(0, line.find(' ', line.find(' ') + 1)), number, "") + '\n';
    }
    std::set<Path> files;
    if (Exists("out")) files.insert(std::filesystem::recursive_directory_iterator("out"), {});
    for (const Path& file : files) {
      const std::string name = file.filename();
      if (name.starts_with("events.") || file.string().starts_with("out/.tokens")) continue;
      seen += file.string() + '\n';
      if (name != "metrics.jsonl" && name != "completions.jsonl") continue;
      for (const nlohmann::json& record : Records(file)) {
        for (const auto& [key, value] : record.items()) seen += key.starts_with("perf/") ? "" : value.dump();
      }
    }
    return seen;
  }

  std::string See(const std::string& keys) const {
    const std::map<std::string, std::string (*)(const std::string&)> probes{
        {"steps", SeeSteps}, {"encoders", SeeEncoders}, {"batches", SeeBatches}, {"rewards", SeeRewards}};
    return GetParam() == "command" ? SeeCommand(keys) : probes.at(GetParam())(keys);
  }

  const Path before_ = std::filesystem::current_path();
};

TEST_P(Effects, EachChangeIsSeen) {
  testing::internal::CaptureStderr();
  for (const auto& [probe, base, changes] : Trials()) {
    if (probe != GetParam()) continue;
    std::string usual;
    const std::string fault = ErrorOf([&] { usual = See(base); });
    EXPECT_EQ(fault, "(no error)") << base;
    if (fault != "(no error)") continue;
    EXPECT_TRUE(See(base) == usual) << "this differs from itself, and so proves nothing:" << base;
    for (const std::string& change : changes) {
      const bool refused = change.starts_with('!');
      const std::string error = ErrorOf(
          [&] { EXPECT_TRUE(See(base + " " + change.substr(refused ? 1 : 0)) != usual) << change << " is ignored"; });
      EXPECT_THAT(error, HasSubstr(refused ? KeyOf(change) : "(no error)")) << change;
    }
  }
  testing::internal::GetCapturedStderr();
}

INSTANTIATE_TEST_SUITE_P(, Effects, testing::Values("steps", "encoders", "batches", "rewards", "command"),
                         [](const auto& probe) { return probe.param; });

}  // namespace
}  // namespace weft

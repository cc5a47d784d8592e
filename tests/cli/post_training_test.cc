// Conversations and pairs, from their files to trained weights.

#include <set>

#include "cli/program.h"
#include "weft/checkpoint/safetensors.h"

namespace weft {
namespace {

using Json = nlohmann::json;
using Strings = std::vector<std::string>;
using Ids = std::vector<int64_t>;

class PostTraining : public Program {
 protected:
  PostTraining() { copy(Fixture("post_training"), folder_.path(), std::filesystem::copy_options::recursive); }

  Json Inspect(const std::string& args) const {
    const Outcome outcome = Shell(fmt::format("weft data inspect {} --json --rows 100", args));
    EXPECT_THAT(outcome, Exits(0)) << args;
    return outcome.status == 0 ? Json::parse(outcome.out) : Json::object();
  }

  // Every sequence of a file in order, as trl_data_oracle.py describes it.
  Strings Sequences(const std::string& name, const std::string& keys = "") const {
    const Json report =
        Inspect(fmt::format("{} model train_files={}.jsonl packing=false enable_data_shuffling=false "
                            "max_target_length=512 per_device_batch_size=1 {}",
                            name.starts_with("pairs") ? "dpo" : "sft", name, keys));
    Strings found;
    for (const Json& row : report.value("first_rows", Json::array())) {
      const Ids segments = row["segments"], inputs = row["inputs"], targets = row["targets"], scored = row["scored"];
      for (size_t at = 0; at < segments.size() && segments[at] > 0;) {
        auto digest = static_cast<uint32_t>(inputs[at]);
        Ids stretches{1};
        for (const int64_t segment = segments[at]; at < segments.size() && segments[at] == segment; ++at) {
          digest = digest * 1'000'003 + targets[at];
          if (scored[at] == std::ssize(stretches) % 2) stretches.push_back(0);
          ++stretches.back();
        }
        found.push_back(fmt::format("{:08x}", digest));
        for (const int64_t length : stretches) found.back() += fmt::format(" {}", length);
      }
    }
    return found;
  }

  std::string Shown(const std::string& args) const {
    const Outcome outcome = Shell("weft data inspect " + args + " packing=false enable_data_shuffling=false --rows 9");
    EXPECT_THAT(outcome, Exits(0));
    return outcome.out;
  }

  static std::string Published(const std::string& name) {
    std::string source = ReadFile(Shared("data/chat/templates") / (name + ".jinja"), 1 << 20);
    const std::string today = R"(strftime_now("%Y-%m-%d"))";
    if (const size_t at = source.find(today); at != source.npos) source.replace(at, today.size(), "\"today\"");
    return source;
  }

  // Sums, of which there are enough for a run.
  void WriteSums() const {
    std::string sums;
    for (int i = 0; i < 60; ++i) {
      const auto says = [](const char* role, const std::string& text) {
        return Json{{"role", role}, {"content", text}};
      };
      sums += Json{{"prompt", Json::array({says("user", fmt::format("{}+{}", i, i % 7))})},
                   {"chosen", Json::array({says("assistant", fmt::format("The warp is {}", i + i % 7))})},
                   {"rejected", Json::array({says("assistant", "Hello")})}}
                  .dump() +
              "\n";
    }
    folder_.Write("sums.jsonl", sums);
  }

  Json trl_ = Json::parse(ReadFile(Fixture("post_training/trl.json"), 1 << 20));
};

TEST_F(PostTraining, IdsAndMasksAreTrls) {
  for (const auto& [name, expected] : trl_["own"].items()) EXPECT_EQ(Sequences(name), Strings(expected)) << name;
}

TEST_F(PostTraining, SoTheyAreWithPublishedTemplates) {
  SKIP_WITHOUT(Shared("data/chat/templates"));
  ASSERT_EQ(trl_["published"].size(), 15);
  for (const auto& [name, cases] : trl_["published"].items()) {
    folder_.Write("t.jinja", Published(name));
    // Gemma 2 refuses a system message.
    const std::string keys = "chat_template_path=t.jinja max_bad_records=1";
    for (const auto& [data, expected] : cases.items()) {
      EXPECT_EQ(Sequences(data, keys), Strings(expected)) << name << " on " << data;
    }
  }
}

// TRL has no masks for these, which write a turn otherwise once it is not the last.
TEST_F(PostTraining, EarlierTurnsAreScoredAsTheyStandInTheWhole) {
  SKIP_WITHOUT(Shared("data/chat/templates"));
  folder_.Write("two.jsonl",
                R"({"messages": [{"role": "user", "content": "A"}, {"role": "assistant", "content": "<b"},)"
                R"( {"role": "user", "content": "C"}, {"role": "assistant", "content": "D"}]})");
  for (
      const auto& [name, mask] : std::map<std::string, std::string>{
          {"Qwen-Qwen3-0.6B",
           R"(assistant\n"] "<b<|im_end|>\n" ["<|im_start|>user\nC<|im_end|>\n<|im_start|>assistant\n"] )"
           R"("<think>\n\n</think>\n\nD<|im_end|>\n")"},
          {"deepseek-ai-DeepSeek-R1-Distill-Qwen-32B",
           R"(A<｜Assistant｜>"] "<b<｜end▁of▁sentence｜>" ["<｜User｜>C<｜Assistant｜>"] "D<｜end▁of▁sentence｜>")"},
          {"deepseek-ai-DeepSeek-V3.1",
           R"(</think>"] "<b<｜end▁of▁sentence｜>" ["<｜User｜>C<｜Assistant｜><think></think>"] "D<｜end▁of▁sentence｜>")"},
          {"microsoft-Phi-3.5-mini-instruct",
           R"(<|assistant|>\n"] "<b<|end|>\n" ["<|user|>\nC<|end|>\n<|assistant|>\n"] "D<|end|>\n<|endoftext|>")"},
          {"mistralai-Mistral-Nemo-Instruct-2407",
           R"(["<s>[INST]A[/INST]"] "<b<|endoftext|>" ["[INST]C[/INST]"] "D<|endoftext|>")"},
          {"openai-gpt-oss-120b",
           R"(assistant"] "<|channel|>final<|message|><b<|end|>" ["<|start|>user<|message|>C<|end|><|start|>assistant"] )"
           R"("<|channel|>final<|message|>D<|return|>")"}}) {
    folder_.Write("t.jinja", Published(name));
    EXPECT_THAT(Shown("sft model train_files=two.jsonl chat_template_path=t.jinja"), testing::EndsWith(mask + "\n"));
  }
}

TEST_F(PostTraining, EveryTemplateScoresACallAndNotItsResult) {
  SKIP_WITHOUT(Shared("data/chat/templates"));
  folder_.Write(
      "tool.jsonl",
      R"({"conversations": [{"from": "human", "value": "@"}, {"from": "function_call", "value": )"
      R"("{\"name\": \"Z\", \"arguments\": {}}"}, {"from": "observation", "value": "%"}, {"from": "gpt", "value": "&"}]})");
  for (const auto& [name, cases] : trl_["published"].items()) {
    folder_.Write("t.jinja", Published(name));
    const Json row =
        Inspect("sft model train_files=tool.jsonl chat_template_path=t.jinja per_device_batch_size=1")["first_rows"][0];
    const Json vocabulary = Json::parse(Read("model/tokenizer.json"))["model"]["vocab"];
    std::string scored;
    for (size_t i = 0; i < row["targets"].size(); ++i) {
      for (const char* mark : {"@", "Z", "%", "&"})
        scored += row["scored"][i] == 1 && row["targets"][i] == vocabulary[mark] ? mark : "";
    }
    EXPECT_EQ(scored, "Z&") << name;
  }
}

// The conversations have very different numbers of scored tokens. A step of SGD at rate 1 shows every gradient.
TEST_F(PostTraining, TheLossAndItsGradientsAreTrlsHoweverTheBatchIsSplit) {
  const NamedArrays expected = ReadSafetensors(folder_ / "after.safetensors");
  for (const std::string split :
       {"max_target_length=512 per_device_batch_size=1", "packing=false per_device_batch_size=4",
        "packing=false per_device_batch_size=1 gradient_accumulation_steps=4",
        "max_target_length=160 per_device_batch_size=1 gradient_accumulation_steps=2 devices=2 num_epoch=1"}) {
    ASSERT_THAT(
        Shell("rm -rf out after && weft sft model train_files=chats.jsonl dtype=float32 opt_type=sgd steps=1 "
              "learning_rate=1 learning_rate_final_fraction=1 warmup_steps_fraction=0 gradient_clipping_threshold=0 " +
              split + " && weft export out/sft after"),
        Exits(0));
    EXPECT_NEAR(Records("out/sft/metrics.jsonl")[0]["learning/loss"], trl_["loss"], 1e-5) << split;
    const NamedArrays after = ReadSafetensors(folder_ / "after/model.safetensors");
    for (const auto& [name, weight] : expected) {
      double worst = 0;
      for (int64_t i = 0; i < weight.count(); ++i)
        worst = std::max(worst, std::abs(after.at(name).At(i) - weight.At(i)));
      EXPECT_LT(worst, 3e-6) << name << " with " << split;
    }
  }
}

TEST_F(PostTraining, PairsArePackedWholeAndTheHeldOutAreNotTrainedOn) {
  WriteSums();
  const auto prompts = [&](const std::string& keys) {
    std::multiset<std::string> all;
    const Json report = Inspect("dpo model train_files=sums.jsonl max_target_length=200 " + keys);
    for (const Json& row : report["first_rows"]) {
      const Strings texts = row["texts"];
      EXPECT_EQ(texts.size() % 2, 0);
      for (size_t i = 0; i + 1 < texts.size(); i += 2) {
        const std::string prompt = texts[i].substr(0, texts[i].find("The warp"));
        EXPECT_EQ(texts[i + 1], prompt + "Hello<|im_end|>\n");
        all.insert(prompt);
      }
    }
    EXPECT_LT(report["rows"], 25);
    return all;
  };
  EXPECT_EQ(prompts("").size(), 60);
  EXPECT_EQ(prompts("eval_fraction=0.25").size(), 45);
  EXPECT_EQ(prompts("eval_fraction=0.25"), prompts("eval_fraction=0.25 data_shuffle_seed=1"));

  ASSERT_THAT(Shell("weft sft model train_files=sums.jsonl eval_fraction=0.25 steps=1"), Exits(0));
  const auto scored = [&](const std::string& keys) -> double {
    return Inspect("sft model train_files=sums.jsonl " + keys)["scored_tokens"];
  };
  EXPECT_EQ(Records("out/sft/metrics.jsonl").back()["eval/total_weights"], scored("") - scored("eval_fraction=0.25"));
}

TEST_F(PostTraining, APairKeepsTheEndOfItsPromptAndTheStartOfItsAnswers) {
  folder_.Write("p.jsonl", R"({"prompt": "0123456789", "chosen": "0000000000", "rejected": "9"})");
  EXPECT_THAT(Shown("dpo model train_files=p.jsonl max_target_length=14"),
              AllOf(HasSubstr(R"(1. ["6789"] "0000")"), HasSubstr(R"(2. ["6789"] "9<|endoftext|>")")));
  EXPECT_THAT(Shown("dpo model train_files=p.jsonl dpo.max_prompt_length=2"),
              HasSubstr(R"(1. ["89"] "0000000000<|endoftext|>")"));
}

TEST_F(PostTraining, TheCommandsFollowEachOtherAndResume) {
  WriteSums();
  const std::string sft =
      "weft sft model train_files=sums.jsonl learning_rate=2e-2 steps=12 checkpoint_period=6 eval_fraction=0.2";
  ASSERT_THAT(Shell(sft), Exits(0, "only the chosen answers are scored", "joins eos_token_ids"));
  EXPECT_LT(Records("out/sft/metrics.jsonl").back()["eval/avg_loss"], 3.5);
  ASSERT_THAT(Shell("cp -r out/sft whole && rm -r out/sft/checkpoints/11 out/.tokens && " + sft), Exits(0, "Resuming"));
  ExpectSameRun("out/sft", "whole", 11);
  EXPECT_THAT(Shell("weft train out/sft/config.yml"), Exits(0, "already finished"));
  EXPECT_THAT(Shell(sft + " 'chat_template={% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}'"),
              Exits(2, "a different job"));

  ASSERT_THAT(Shell("weft dpo out/sft train_files=sums.jsonl eval_fraction=0.2 && weft export out/dpo tuned"),
              Exits(0));
  EXPECT_NEAR(Records("out/dpo/metrics.jsonl")[0]["learning/loss"], std::log(2), 1e-6);
  EXPECT_THAT(Json::parse(Read("tuned/config.json"))["eos_token_id"], testing::UnorderedElementsAre(0, 3));
  EXPECT_EQ(Json::parse(Read("tuned/tokenizer_config.json"))["chat_template"], Read("model/chat_template.jinja"));
  EXPECT_EQ(Shell("weft decode out/dpo prompt=1+1 use_chat_template=true max_new_tokens=4").out + "\n",
            Shell("weft decode out/dpo 'prompt=<|im_start|>user\n1+1<|im_end|>\n<|im_start|>assistant\n' "
                  "max_new_tokens=4 | tail -n +4; echo")
                .out);
}

TEST_F(PostTraining, NothingToLearnIsNeverSilent) {
  const std::string asks = R"({"messages": [{"role": "user", "content": "Hello"}]})"
                           "\n";
  folder_.Write("asks.jsonl", asks + asks);
  folder_.Write("some.jsonl", Read("chats.jsonl") + asks + R"({"messages": [{"content": "Who?"}]})");
  folder_.Write("late.jsonl", "{\"messages\": 3}\n{broken\n" + Read("chats.jsonl"));
  folder_.Write("calls.jsonl", R"({"conversations": [{"from": "function_call", "value": "{\"name\": \"f\"}"}]})");
  folder_.Write("same.jsonl", R"({"prompt": "a", "chosen": "b", "rejected": "b"})");
  ASSERT_THAT(Shell("cp -r model bare && rm bare/chat_template.jinja"), Exits(0));
  for (const auto& [args, status, message] : std::vector<std::tuple<std::string, int, std::string>>{
           {"sft model train_files=asks.jsonl", 1, "no token in asks.jsonl carries loss"},
           {"sft model train_files=some.jsonl", 1, "some.jsonl:6: messages[0]: it has no role"},
           {"sft model train_files=some.jsonl max_bad_records=1", 0,
            "skipping some.jsonl:5: no token of it carries loss"},
           {"dpo model train_files=same.jsonl", 1, "a pair needs two that differ"},
           {"sft model train_files=chats.jsonl max_target_length=8", 1,
            "cuts each of the 4 examples before its answer"},
           {"sft model train_files=chats.jsonl max_target_length=32", 0,
            "1 of them cut before the answer and left out"},
           {"sft bare train_files=chats.jsonl", 2, "the model has no chat template"},
           {"sft bare train_files=chats.jsonl chat_template_path=model", 0, "through the chat template"},
           {"sft bare train_files=completions.jsonl", 0, "as plain text"},
           {"sft model train_files=calls.jsonl", 0, "the chat template writes no tool calls"},
           {"sft bare train_files=books", 0, "2 documents"},
           {"sft model train_files=chats.jsonl 'chat_template={{ messages }}'", 1, "{% generation %} tags"},
           {"sft train_files=chats.jsonl", 2, "there is no model to start from"},
           {"dpo model train_files=chats.jsonl", 1,
            R"(chats.jsonl:1: the record has ["messages"], and needs chosen and rejected)"},
           {"dpo model train_files=books", 1, "is plain text, and this needs records"},
           {"sft model train_files=chats.jsonl grain_packing_type=concat_then_split", 2, "must share a row"},
           {"model late.jsonl max_bad_records=2", 0, "shown as weft sft reads them"},
           {"model chats.jsonl", 0, "shown as weft sft reads them"},
           {"model train_files=pairs.jsonl", 0, "shown as weft dpo reads them"}}) {
    EXPECT_THAT(Shell("weft data inspect " + args), Exits(status, message)) << args;
  }
  EXPECT_THAT(Shown("sft model train_files=calls.jsonl"), HasSubstr(R"(] "{\"name\": \"f\"}<|im_end|>\n")"));
}

TEST_F(PostTraining, EveryFormatGivesWholeRecords) {
  for (const std::string file : {"chats.parquet", "chats.arrow", "chats.csv"}) {
    EXPECT_EQ(Sequences("chats", "train_files=tables/" + file), Strings(trl_["own"]["chats"])) << file;
  }
  EXPECT_THAT(Shown(fmt::format("sft model 'train_files={}' train_data_columns=[text,text]",
                                Fixture("formats/text.tfrecord").string())),
              HasSubstr(R"(["café 🧵"] "café 🧵<|endoftext|>")"));
}

TEST_F(PostTraining, RealDataIsRecognized) {
  SKIP_WITHOUT(Shared("data/chat"));
  folder_.Write("t.jinja", Published("Qwen-Qwen2.5-7B-Instruct"));
  for (const auto& [file, examples] : std::map<std::string, int>{{"alpaca/identity.json", 91},
                                                                 {"gsm8k/test.jsonl", 1000},
                                                                 {"messages/multi_turn_chat.jsonl", 10},
                                                                 {"preference/dpo_2_column_dataset.json", 22},
                                                                 {"preference/dpo_en_sharegpt.json", 240},
                                                                 {"prompt-response/dolly.jsonl", 800},
                                                                 {"sharegpt/glaive_toolcall_en.json", 240}}) {
    const Outcome outcome = Shell(
        fmt::format("weft data inspect model '{}' chat_template_path=t.jinja", (Shared("data/chat") / file).string()));
    EXPECT_THAT(outcome.out, HasSubstr(fmt::format("Documents  {}\n", examples))) << file << outcome.err;
  }
}

}  // namespace
}  // namespace weft

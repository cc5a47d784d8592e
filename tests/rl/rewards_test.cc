#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "support/files.h"
#include "weft/rl/answers.h"
#include "weft/rl/position.h"
#include "weft/rl/replies.h"
#include "weft/rl/reward_program.h"
#include "weft/rl/scores.h"

namespace weft {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// Against what tests/oracles/rewards_oracle.py recorded.
TEST(Rewards, AgreeWithMaxText) {
  // Where MaxText takes a right answer for wrong, or the reverse. docs/from-maxtext.md lists these.
  const std::set<std::string> differ{"<answer>18 eggs</answer>", "<answer>2 million</answer>",
                                     "<answer>2*10^6</answer>", "<answer>12345678901234567891</answer>",
                                     "<answer>9 + 9</answer>"};
  std::istringstream lines(ReadFile(Fixture("rl/rewards.jsonl"), 1 << 20));
  size_t differences = 0;
  for (std::string line; std::getline(lines, line);) {
    const Json record = Json::parse(line);
    Config config;
    const Json keys = record.value("keys", Json::object());
    for (const auto& [key, value] : keys.items()) config.Choose(key, value.dump());
    const Problem problem{.answers = {record["answer"]}};
    const Verdict verdict = JudgeMathematics(config, {&problem, record["completion"]});
    if (differ.contains(record["completion"])) {
      differences += verdict.correct != record["correct"].get<bool>() ? 1 : 0;
      continue;
    }
    const Json found{verdict.reward, *verdict.correct, *verdict.close, *verdict.formatted};
    EXPECT_EQ(found, (Json{record["reward"], record["correct"], record["close"], record["formatted"]})) << line;
  }
  EXPECT_EQ(differences, differ.size());
}

TEST(Rewards, DoNotTakeAVariableForAUnit) {
  for (const char* guess : {"18x", "18 pi", "18\\pi", "18 thousand", "18 is not it"})
    EXPECT_FALSE(SameAnswer(guess, "18"));
}

TEST(Accuracies, FollowTheMode) {
  const auto said = [](const char* answer) { return Verdict{.correct = answer[0] == 'y', .answer = answer}; };
  const std::vector verdicts{said("no"), said("yes"), said("no"), said("yes"), said("yes"), said("no")};
  EXPECT_EQ(Accuracies(verdicts, 3, "pass"), (Metrics{{"eval/accuracy", 1}}));
  EXPECT_EQ(Accuracies(std::span(verdicts).first(3), 3, "maj").at("eval/accuracy"), 0);
  EXPECT_EQ(Accuracies(verdicts, 3, "maj").at("eval/accuracy"), 0.5);
  EXPECT_DOUBLE_EQ(Accuracies(std::span(verdicts).first(3), 3, "pass_at_1").at("eval/accuracy"), 1.0 / 3);
}

class RewardProgram : public testing::Test {
 protected:
  // The rewards of two completions.
  std::vector<double> Run(const std::string& program, double seconds = 600) {
    Config config;
    config.base_output_directory = folder_.path();
    config.reward_program = program;
    config.reward_worker_timeout_seconds = seconds;
    const std::vector<Attempt> attempts{{&problem_, "a\n\"b\" $(false)", true}, {&problem_, std::string(1 << 20, 'x')}};
    const auto verdicts = RunRewardProgram(config, attempts, [] { return false; });
    std::vector<double> rewards;
    for (const Verdict& verdict : verdicts.value()) rewards.push_back(verdict.reward);
    return rewards;
  }

  TempFolder folder_;
  Problem problem_{.question = "Why?", .answers = {"So"}, .record = R"({"level": 3})"};
};

TEST_F(RewardProgram, GetsALineForEachCompletion) {
  EXPECT_THAT(Run(fmt::format("tee '{}' | awk '{{print NR / 2}}'", (folder_ / "seen").string())), ElementsAre(0.5, 1));
  const std::string seen = ReadFile(folder_ / "seen", 1 << 22);
  EXPECT_EQ(Json::parse(seen.substr(0, seen.find('\n'))),
            Json::parse(R"x({"prompt": "Why?", "answer": "So", "finished": true,
      "completion": "a\n\"b\" $(false)", "record": {"level": 3}})x"));
  EXPECT_THAT(Run(R"(printf '\357\273\277{"reward": -2, "correct": false}\r\n\r\ntrue')"), ElementsAre(-2, 1));
}

TEST_F(RewardProgram, NeverFailsSilently) {
  for (const auto& [program, fault] :
       std::map<std::string, std::string>{{"echo 1; echo 1; exit 3", "exited with status 3"},
                                          {"kill -KILL $$", "was ended by signal 9"},
                                          {"./absent 2>/dev/null", "the shell could not run it"},
                                          {"true", "wrote 0 rewards for 2 completions"},
                                          {"seq 3", "wrote 3 rewards for 2 completions"},
                                          {"echo 1; echo NaN", "wrote \"NaN\" on line 2"},
                                          {R"(echo '{"reward": NaN}')", "on line 1. A line must be a finite number"},
                                          {R"(echo '{"reward": null}')", "on line 1"},
                                          {R"(echo '{"score": 1}')", "on line 1"},
                                          {R"(echo '{"reward": 1, "correct": "no"}')", "on line 1"},
                                          {R"(printf '\377\200 \303')", "not valid UTF-8"},
                                          {"echo 1e999", "on line 1"},
                                          {"echo Loading; seq 2", "other text belongs on standard error"},
                                          {"yes", "cannot all be rewards"}}) {
    RemoveAll(folder_ / "reward_input.jsonl");
    EXPECT_THAT(ErrorOf([&] { Run(program); }), AllOf(HasSubstr(program), HasSubstr(fault)));
    EXPECT_TRUE(exists(folder_ / "reward_input.jsonl"));
  }
  EXPECT_THAT(ErrorOf([&] { Run("sleep 1000 | cat", 0.05); }), HasSubstr("reward_worker_timeout_seconds=0.05"));
}

class Problems : public testing::Test {
 protected:
  Problems() { config_.chat_template = "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}"; }

  // The prompt, and then the answers.
  Strings Read(std::string_view record) const {
    Problem problem = ProblemReader(config_, tokenizer_).Read(record);
    problem.answers.insert(problem.answers.begin(), tokenizer_.Decode(problem.prompt));
    return problem.answers;
  }

  Config config_;
  Tokenizer tokenizer_ = Tokenizer::Load(Fixture("eval/tiny"));
};

TEST_F(Problems, GoOnAfterAReplyAsTheTemplateWritesIt) {
  config_.chat_template =
      "{% for t in tools or [] %}{{ t.function.name }};{% endfor %}"
      "{% for m in messages %}{{ m.role }}:{{ m.content }}{{ eos_token }}\n{% endfor %}assistant:";
  config_.reward_program = "true";
  config_.use_agentic_rollout = true;
  const Problem problem = ProblemReader(config_, tokenizer_).Read(R"({"question": "Q", "tools": [{"name": "add"}]})");
  EXPECT_EQ(tokenizer_.Decode(problem.prompt), "add;user:Q</s>\nassistant:");
  const ReplyWriter writer(config_, tokenizer_);
  Attempt attempt{&problem, "A"};
  const auto after = [&](std::string_view reply, bool closed) {
    NoteTurn(attempt);
    return tokenizer_.Decode(writer.Write(attempt, reply, closed));
  };
  EXPECT_EQ(after(R"("R")", /*closed=*/true), "\nuser:R</s>\nassistant:");
  EXPECT_EQ(after(R"([{"role": "tool", "content": "7"}, {"role": "tool", "content": "8"}])", /*closed=*/false),
            "</s>\ntool:7</s>\ntool:8</s>\nassistant:");
  EXPECT_EQ(Json::parse(attempt.messages).size(), 5);
  for (const char* bad : {"3", "[]", R"({"content": "R"})", R"({"role": "assistant", "content": "R"})"}) {
    EXPECT_THAT(ErrorOf([&] { after(bad, /*closed=*/true); }), HasSubstr("reply")) << bad;
  }
}

TEST_F(Problems, AreFoundInTheUsualFields) {
  EXPECT_THAT(Read(R"({"question": "Q", "answer": "so\n#### 1,080"})"),
              ElementsAre(AllOf(HasSubstr("between <answer> and </answer>"), testing::EndsWith("\n\nQ;")), "1,080"));
  EXPECT_THAT(ErrorOf([&] { Read(R"({"question": "Q", "result": 1})"); }), HasSubstr("no answer to reward"));
  config_.reward_program = "true";
  EXPECT_THAT(Read(R"({"Problem": "Q {x}", "Solution": [7, "seven"]})"), ElementsAre("user:Q {x};", "7", "seven"));
  EXPECT_THAT(Read(R"({"prompt": [{"role": "user", "content": "Q"}], "reward_model": {"ground_truth": 0}})"),
              ElementsAre("user:Q;", "0"));
  config_.system_prompt = "S";
  EXPECT_THAT(Read(R"({"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]})"),
              ElementsAre("system:S;user:Q;", "A"));
  EXPECT_THAT(ErrorOf([&] { Read(R"({"text": "Q"})"); }), HasSubstr("It has: text"));
  EXPECT_THAT(ErrorOf([&] { Read(R"({"prompt": [3]})"); }), HasSubstr("it has no role"));
}

TEST_F(Problems, AreWordedByADataTemplate) {
  const TempFolder folder;
  const auto read = [&](std::string_view file) {
    config_.data_template_path = folder.Write("t.json", file);
    return Read(R"({"question": "Q", "answer": 1})")[0];
  };
  EXPECT_EQ(read(R"({"SYSTEM_PROMPT": "{{{solution_end_token}}}", "TEMPLATE": "{question} {system_prompt}"})"),
            "user:Q {</answer>};");
  EXPECT_THAT(ErrorOf([&] { read(R"({"TEMPLATE": "{question} \\boxed{}"})"); }), HasSubstr("Write a brace twice"));
  EXPECT_THAT(ErrorOf([&] { read(R"({"TEMPLATE": "Hi"})"); }), HasSubstr("leaves out {question}"));
}

TEST(RolloutPosition, OfEachVersionReadsBackExactly) {
  const auto text = [](int version, std::string_view replies) {
    return fmt::format(
        R"({{"format_version":{},"groups":[{{"completions":[{{"finished":true,)"
        R"("log_probs":[-0.10000000149011612],{}"reward":0.1,"tokens":[5]}}],"prompt":[3,4]}}],"steps":7}})",
        version, replies);
  };
  const auto again = [](const std::string& stored) { return RolloutPosition::FromText(stored).ToText(); };
  EXPECT_EQ(again(text(1, "")), text(2, R"("replies":[],)"));
  EXPECT_EQ(again(text(2, R"("replies":[[0,1]],)")), text(2, R"("replies":[[0,1]],)"));
  EXPECT_THAT(ErrorOf([&] { again(text(3, "")); }), HasSubstr("newer Weft"));
}

}  // namespace
}  // namespace weft

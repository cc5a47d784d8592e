#include <regex>

#include "cli/program.h"
#include "support/mpirun.h"

namespace weft {
namespace {

class HelpAndCompletion : public Program {
 protected:
  // The indented lines that follow a heading.
  std::vector<std::string> Section(const std::string& command, const std::string& heading) const {
    const Outcome help = Shell(command);
    EXPECT_THAT(help, Exits(0));
    std::istringstream text(help.out.substr(help.out.find(heading + ":\n") + heading.size() + 2));
    std::vector<std::string> lines;
    for (std::string line; std::getline(text, line) && line.starts_with("  ");) lines.push_back(line.substr(2));
    return lines;
  }

  // What the examples take for granted. A tiny model stands for those on the hub.
  void WriteTheExamplesFiles() const {
    copy(Fixture("post_training"), folder_.path(), std::filesystem::copy_options::recursive);
    copy(Fixture("eval/piqa.jsonl"), folder_.path());
    folder_.Write("books/valid.txt", Story(3));
    folder_.Write("my.yml",
                  "base_emb_dim: 32\nbase_num_query_heads: 2\nbase_num_kv_heads: 2\nhead_dim: 16\nbase_mlp_dim: 64\n"
                  "base_num_decoder_layers: 1\nmax_target_length: 256\nvocab_size: 384\nsharding_tolerance: 1\n");
    folder_.Write("student.yml", Read("my.yml"));
    folder_.Write("my.jinja",
                  "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
                  "{% if add_generation_prompt %}assistant: {% endif %}");
    folder_.Write("messages.json", R"([{"role": "user", "content": "Hello"}])");
    folder_.Write("alpaca.json", R"([{"instruction": "Hello", "input": "", "output": "Hi"}])");
    folder_.Write("web/a.jsonl", nlohmann::json{{"text", Story(4)}}.dump());
    folder_.Write("prompts.txt", "It was\n");
    std::string sums;
    for (int i = 0; i < 8; ++i)
      sums += fmt::format(R"({{"question": "{} + 0", "answer": "#### {}"}})"
                          "\n",
                          i, i);
    folder_.Write("gsm8k.jsonl", sums);
    folder_.Write("prompts.jsonl", sums);
    folder_.Write("grade.py", "#!/bin/sh\nsed 's/.*/1/'\n");
    folder_.Write("environment", "export HOME=$PWD M_STEPS=2 M_MAX_NEW_TOKENS=2 M_THREADS=1; exec </dev/null");
    folder_.Write(
        "maxtext.log",
        "completed step: 0, seconds: 1.0, TFLOP/s/device: 1.0, Tokens/s/device: 9.0, total_weights: 9, loss: 5.0\n");
    Shell("mkdir main branch; cp maxtext.log main; cp maxtext.log branch");
    Shell("chmod +x grade.py; mkdir -p .local/share/bash-completion/completions .zfunc .config/fish/completions");
  }

  // The example for this machine: nothing in it reaches out, or needs an accelerator.
  static std::string Local(std::string example) {
    for (const auto& [theirs, ours] : std::initializer_list<std::pair<std::string, std::string>>{
             {"hf://\\S+", "model"},
             {"gs://bucket/", ""},
             {"hardware=gpu", "hardware=cpu"},
             {"host=0.0.0.0", "host=127.0.0.1"},
             {"(weft serve .*?)( port=8000)?$", "$1 port=0"},
             {"--watch", "--watch --port 0"},
             {"weft compile", "weft config"},
             {"mpirun -n (\\d)", Mpirun(1).substr(0, Mpirun(1).size() - 2) + "$1"}}) {
      example = std::regex_replace(example, std::regex(theirs), ours);
    }
    if (example.find("port=0") == example.npos && example.find("--port") == example.npos) return example;
    return example +
           " >log 2>&1 & until grep -qs http://127 log; do kill -0 $! || exit 9; sleep 0.02; done; rm log; kill $!";
  }

  std::string Candidates(const std::string& line) const {
    return Shell(fmt::format("weft completion --of '{}' | cut -f1 | tr '\\n' ' '", line)).out;
  }
};

TEST_F(HelpAndCompletion, EveryExampleRuns) {
  SKIP_WITHOUT_MPIRUN();
  WriteTheExamplesFiles();
  const std::vector<std::string> commands = Section("weft --help", "Commands");
  ASSERT_GT(commands.size(), 20);
  for (const std::string& line : commands) {
    const std::string command = line.substr(0, line.find(' '));
    const std::vector<std::string> examples = Section(fmt::format("weft {} --help", command), "Examples");
    EXPECT_FALSE(examples.empty()) << command;
    for (const std::string& example : examples) {
      EXPECT_THAT(example, HasSubstr("weft " + command));
      EXPECT_THAT(Shell(". ./environment; " + Local(example)), Exits(0)) << example;
    }
  }
}

TEST_F(HelpAndCompletion, HelpFindsKeys) {
  const std::string found = Shell("weft help WARMUP").out;
  EXPECT_THAT(found, AllOf(HasSubstr("  warmup_steps_fraction=0.1\n"), Not(HasSubstr("run_name"))));
  EXPECT_THAT(Shell("weft help keys").out,
              AllOf(HasSubstr("  run_name="), HasSubstr("  system_prompt="), HasSubstr("llama2-7b")));
  EXPECT_THAT(Shell("weft help megablox").out, HasSubstr("has no effect, because Weft picks its own kernels"));
  EXPECT_THAT(Shell("weft help emb_dim").out, HasSubstr("set base_emb_dim"));
  EXPECT_THAT(Shell("weft help trian"), Exits(2, "did you mean train?"));
  EXPECT_THAT(Shell("weft help learning_rat3"), Exits(2, "did you mean learning_rate?"));
  EXPECT_THAT(Shell("weft --version").out, testing::MatchesRegex("weft [0-9]+\\.[0-9]+\\.[0-9]+\n"));
}

TEST_F(HelpAndCompletion, CandidatesFollowTheUsageAndTheKeys) {
  EXPECT_EQ(Candidates("weft de"), "decode devices ");
  EXPECT_EQ(Candidates("weft --v"), "--version ");
  EXPECT_EQ(Candidates("weft data "), "inspect tokenize ");
  EXPECT_EQ(Candidates("weft completion "), "bash fish zsh ");
  EXPECT_EQ(Candidates("weft plan my.yml --"), "--help --json --search ");
  EXPECT_EQ(Candidates("weft export out/a b --format "), "gguf hf orbax peft ");
  EXPECT_EQ(Candidates("weft tokenizer train -o le"), ":files ");
  EXPECT_EQ(Candidates("weft plan --json run_n"), "run_name= :files ");
  EXPECT_EQ(Candidates("weft train my.yml profiler="), "profiler=nsys profiler=ops profiler=xplane ");
  EXPECT_EQ(Candidates("weft train packing=t"), "packing=true ");
  EXPECT_EQ(Candidates("weft train model_name=llama2-7"), "model_name=llama2-70b model_name=llama2-7b ");
  EXPECT_EQ(Candidates("weft train train_files=bo"), ":files ");
  EXPECT_EQ(Candidates("weft nothing ") + Candidates("weft train steps=1 -x"), "");
  EXPECT_THAT(Shell("weft completion csh"), Exits(2, "bash, zsh or fish"));
}

class InAShell : public Program, public testing::WithParamInterface<std::string> {};

TEST_P(InAShell, TabCompletes) {
  if (Shell("command -v python3 && command -v " + GetParam()).status != 0) GTEST_SKIP() << "it is not installed";
  const Outcome outcome =
      Shell(fmt::format("python3 '{}/tests/clients/press_tab.py' {} {}", WEFT_SOURCE_DIR, GetParam(),
                        "'trai\tmy.y\trun_n\ta profiler=x\ttrain_files=val\t' 'export a b --fo\torb\t'"));
  EXPECT_THAT(outcome, Exits(0));
  EXPECT_EQ(outcome.out, "train my.yml run_name=a profiler=xplane train_files=valid.txt\nexport a b --format orbax\n");
}

INSTANTIATE_TEST_SUITE_P(Shells, InAShell, testing::Values("bash", "zsh", "fish"));

}  // namespace
}  // namespace weft

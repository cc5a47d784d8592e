#include <cmath>

#include "fuzz/fuzz.h"
#include "weft/rl/position.h"
#include "weft/rl/reward_program.h"

namespace weft {

// The first byte says what the rest is: a completion, a program's output, a record or a position.
std::vector<std::string> Seeds() {
  return {R"(0<reasoning>a</reasoning><answer>\boxed{x = -1,007\frac{3}{4} \text{ cm}^2}</answer>)",
          "1{\"reward\": 0.5, \"correct\": true}\r\n\n-1e3\n",
          R"(2{"prompt": [{"role": "user", "content": "Q"}], "reward_model": {"ground_truth": ["#### 1"]}})",
          "3" + RolloutPosition{1, {{{1, 2}, {{{3}, {-1}}}}}}.ToText()};
}

void Fuzz(std::string_view input) {
  if (input.empty()) return;
  static const Config config = ConfigFromValues({{"chat_template", R"("{{ messages[-1].content }}")"}});
  static const ProblemReader reader(config, Tokenizer::Load(FixturePath("eval/tiny")));
  const std::string_view text = input.substr(1);
  const Problem problem{.answers = {"18"}};
  const int kind = input[0] & 3;
  if (kind == 0)
    Check(std::isfinite(JudgeMathematics(config, {&problem, std::string(text)}).reward), "a reward is finite");
  if (kind == 1) Check(std::isfinite(ParseRewards(text, 2)[1].reward), "a program's reward is finite");
  if (kind == 2) Check(!reader.Read(text).answers.empty(), "a problem has an answer");
  if (kind == 3) RolloutPosition::FromText(text);
}

}  // namespace weft

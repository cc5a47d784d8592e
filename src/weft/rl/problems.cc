#include "weft/rl/problems.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/text.h"
#include "weft/chat/messages.h"
#include "weft/jinja/json.h"
#include "weft/jinja/strings.h"

namespace weft {
namespace {

using jinja::Value;

constexpr int64_t kMostTemplateBytes = 1 << 20;
constexpr std::string_view kMaxTextsTemplate = "maxtext/examples/chat_templates/gsm8k_rl.json";

// What the built-in rewards look for.
constexpr std::string_view kInstruction =
    "Work the problem out between {reasoning_start_token} and {reasoning_end_token}. Then give only the final number "
    "between {solution_start_token} and {solution_end_token}.";

// The first of these fields that has a value. `a.b` is the field b of a.
Value FirstField(const Value& object, const Strings& names) {
  for (const std::string& name : names) {
    const size_t dot = name.find('.');
    Value found = FieldOf(object, name.substr(0, dot));
    if (dot != name.npos) found = FirstField(found, {name.substr(dot + 1)});
    if (!found.is(Value::kNone)) return found;
  }
  return {};
}

std::string ListFields(const Value& object) {
  Strings names;
  for (const auto& [name, value] : object.entries()) names.push_back(name.text());
  return fmt::format("{}", fmt::join(names, ", "));
}

// GSM8K has its working before the marks.
Strings AnswersIn(const Value& field) {
  Strings answers;
  for (const Value& one : field.is(Value::kList) ? field.items() : jinja::List{field}) {
    const std::string text = one.is(Value::kString) ? one.text() : jinja::ToJson(one);
    const size_t marks = text.rfind("####");
    const std::string_view answer =
        marks == text.npos ? std::string_view(text) : jinja::Strip(std::string_view(text).substr(marks + 4));
    if (!jinja::Strip(answer).empty()) answers.emplace_back(answer);
  }
  return answers;
}

}  // namespace

int64_t LongestPrompt(const std::vector<Problem>& problems) {
  int64_t longest = 0;
  for (const Problem& problem : problems) longest = std::max<int64_t>(longest, std::ssize(problem.prompt));
  return longest;
}

ProblemReader::ProblemReader(const Config& c, Tokenizer tokenizer)
    : tokenizer_(std::move(tokenizer)),
      chat_(tokenizer_, c),
      system_prompt_(c.system_prompt),
      instruction_(kInstruction),
      wording_(c.reward_program.empty() ? "{system_prompt}\n\n{question}" : "{question}"),
      needs_answer_(c.reward_program.empty()),
      has_turns_(c.use_agentic_rollout) {
  if (c.IsSet("train_data_columns")) {
    const Strings& columns = c.train_data_columns;
    Require<UsageError>(columns.size() <= 2,
                        "train_data_columns must name the question's field, and may name the answer's");
    question_fields_ = {columns[0]};
    if (columns.size() == 2) answer_fields_ = {columns[1]};
  }
  const std::string& path = c.data_template_path;
  if (path == kMaxTextsTemplate && !Inspect(path).exists()) {
    Log("note: {} is not here, so Weft's own wording asks for the same format", path);
  } else if (!path.empty()) {
    const Value file = jinja::FromJson(ReadText(path, kMostTemplateBytes), path);
    const Value wording = FieldOf(file, "template");
    const Value instruction = FieldOf(file, "system_prompt");
    Require<UsageError>(wording.is(Value::kString) && instruction.is(Value::kString, Value::kNone),
                        "{} must have a text named TEMPLATE, and may have one named SYSTEM_PROMPT", path);
    wording_ = wording.text();
    if (instruction.is(Value::kString)) instruction_ = instruction.text();
    const auto with = [&](std::string_view text) {
      return jinja::Fill(wording_, {{"system_prompt", ""}, {"question", text}}, "data_template_path");
    };
    Require<UsageError>(with("a") != with("b"), "the TEMPLATE in {} leaves out {{question}}", path);
  }
  instruction_ = jinja::Fill(instruction_,
                             {{"reasoning_start_token", c.reasoning_start_token},
                              {"reasoning_end_token", c.reasoning_end_token},
                              {"solution_start_token", c.solution_start_token},
                              {"solution_end_token", c.solution_end_token}},
                             "data_template_path");
}

Problem ProblemReader::Read(std::string_view text) const {
  const Value record = jinja::FromJson(text, "the record");
  Require(record.is(Value::kDict), "the record is not an object");
  const Value asked = FirstField(record, question_fields_);
  Require(!asked.is(Value::kNone), "the record has no field named {}. It has: {}. train_data_columns may name another",
          fmt::join(question_fields_, " or "), ListFields(record));
  jinja::List messages = ReadMessages(asked.is(Value::kList) ? asked : Message("user", asked), "the prompt");
  Value answer = FirstField(record, answer_fields_);
  if (!messages.empty() && RoleOf(messages.back()) == "assistant") {
    if (answer.is(Value::kNone)) answer = FieldOf(messages.back(), "content");
    messages.pop_back();
  }
  Require(!messages.empty() && RoleOf(messages.back()) == "user", "the prompt must end with a message from the user");

  Problem problem{.question = FieldOf(messages.back(), "content").text(),
                  .answers = answer.is(Value::kNone) ? Strings() : AnswersIn(answer),
                  .record = needs_answer_ ? "" : jinja::ToJson(record, {.ensure_ascii = true})};
  Require(!jinja::Strip(problem.question).empty(), "the question is empty");
  Require(!needs_answer_ || !problem.answers.empty(),
          "the record has no answer to reward: it has {}. Give it a field named answer, or set reward_program",
          ListFields(record));
  messages.back() = Message(
      "user",
      jinja::Fill(wording_, {{"system_prompt", instruction_}, {"question", problem.question}}, "data_template_path"));
  if (!system_prompt_.empty() && RoleOf(messages[0]) != "system") {
    messages.insert(messages.begin(), Message("system", system_prompt_));
  }
  const Conversation conversation{.messages = jinja::ToJson(Value(messages)),
                                  .tools = has_turns_ ? ReadTools(FieldOf(record, "tools")) : ""};
  if (has_turns_) problem.messages = conversation.messages;
  problem.tools = conversation.tools;
  problem.prompt = tokenizer_.Encode(chat_.Render(conversation).text);
  Require(!problem.prompt.empty(), "the chat template makes nothing of the question");
  return problem;
}

}  // namespace weft

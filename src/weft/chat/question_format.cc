#include "weft/chat/question_format.h"

#include "weft/base/error.h"
#include "weft/base/text.h"
#include "weft/chat/messages.h"
#include "weft/jinja/json.h"
#include "weft/jinja/strings.h"

namespace weft {

QuestionFormat::QuestionFormat(const Config& config) {
  for (const std::string& entry : config.formatting_func_kwargs) {
    Require<UsageError>(entry.starts_with("template_path="),
                        "formatting_func_kwargs has {:?}, and takes only template_path", entry);
    path_ = entry.substr(entry.find('=') + 1);
  }
  if (path_.empty()) return;
  const jinja::Value file = jinja::FromJson(ReadText(path_, 1 << 20), path_);
  const auto text = [&](std::string_view name) -> std::optional<std::string> {
    const jinja::Value field = file.is(jinja::Value::kDict) ? FieldOf(file, name) : jinja::Value();
    if (field.is(jinja::Value::kNone)) return std::nullopt;
    Require<UsageError>(field.is(jinja::Value::kString) && !field.text().empty(), "in {}, {} must be a text", path_,
                        jinja::Upper(name));
    return field.text();
  };
  prompt_ = text("prompt_template");
  completion_ = text("completion_template");
  separator_ = text("reasoning_answer_separator");
  Require<UsageError>(prompt_ || completion_, "{} has neither a PROMPT_TEMPLATE nor a COMPLETION_TEMPLATE", path_);

  Require<UsageError>(Prompt("a") != Prompt("b"), "the PROMPT_TEMPLATE in {} leaves out {{question}}", path_);
  const auto with = [&](const char* reasoning, const char* answer) {
    return Completion(reasoning + separator_.value_or("") + answer);
  };
  Require<UsageError>(
      with("1", "2") != with("1", "3") && with("1", "2") != with("3", "2"),
      "the COMPLETION_TEMPLATE in {} needs {{answer}} and, with a REASONING_ANSWER_SEPARATOR, {{reasoning}}", path_);
}

std::string QuestionFormat::Prompt(const std::string& question) const {
  return prompt_ ? jinja::Fill(*prompt_, {{"question", jinja::Strip(question)}}, path_) : question;
}

std::string QuestionFormat::Completion(const std::string& answer) const {
  if (!completion_) return answer;
  if (!separator_) return jinja::Fill(*completion_, {{"answer", jinja::Strip(answer)}}, path_);
  const Strings parts = jinja::Split(answer, *separator_);
  Require(parts.size() <= 2, "the answer has {:?} more than once", *separator_);
  if (parts.size() < 2) return answer;
  return jinja::Fill(*completion_, {{"reasoning", jinja::Strip(parts[0])}, {"answer", jinja::Strip(parts[1])}}, path_);
}

std::string QuestionFormat::Apply(std::string_view record) const {
  const jinja::Value fields = jinja::FromJson(record, "the record");
  const auto text = [&](std::string_view name) {
    const jinja::Value field = FieldOf(fields, name);
    Require(field.is(jinja::Value::kString), "formatting_func_path needs a text named {} in each record", name);
    return field.text();
  };
  const jinja::List messages{Message("user", Prompt(text("question"))),
                             Message("assistant", Completion(text("answer")))};
  return fmt::format(R"({{"messages": {}}})", jinja::ToJson(jinja::Value(messages)));
}

std::string QuestionFormat::Recipe() const {
  return fmt::format(" {:?} {:?} {:?}", prompt_.value_or(""), completion_.value_or(""), separator_.value_or(""));
}

}  // namespace weft

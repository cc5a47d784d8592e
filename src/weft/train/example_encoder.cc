#include "weft/train/example_encoder.h"

#include <algorithm>

#include "weft/base/log.h"
#include "weft/chat/messages.h"
#include "weft/config/words.h"
#include "weft/data/marked_ids.h"
#include "weft/jinja/json.h"
#include "weft/jinja/strings.h"
#include "weft/train/media_columns.h"

namespace weft {
namespace {

using jinja::List;
using jinja::Value;

// OpenAI's format turns a message off by its weight.
bool IsWanted(const Value& message, bool even_if_blank) {
  const Value weight = FieldOf(message, "weight");
  if (RoleOf(message) != "assistant" || (weight.is_number() && weight.number() == 0)) return false;
  return even_if_blank || IsTrue(FieldOf(message, "tool_calls")) ||
         !jinja::Strip(FieldOf(message, "content").text()).empty();
}

}  // namespace

ExampleOptions ExampleOptionsOf(const Config& config, DataUse use) {
  if (!config.formatting_func_path.empty()) return {.format = QuestionFormat(config)};
  return {.columns = NamedColumns(config, use),
          .pairs = config.use_dpo,
          .always_chat = config.use_chat_template,
          .media = MediaColumnsOf(config, use),
          .default_prompt = config.default_prompt,
          .as_vision_sft = TakesMedia(config) && !config.IsSet("use_chat_template")};
}

ExampleEncoder::ExampleEncoder(const Config& config, DataUse use, const Tokenizer& tokenizer, Marks marks)
    : config_(config),
      tokenizer_(tokenizer),
      options_(ExampleOptionsOf(config, use)),
      marks_(marks),
      answers_only_(config.use_dpo || config.sft_train_on_completion_only),
      media_recipe_(MediaRecipe(config, use)) {
  if (TakesMedia(config)) marker_.emplace(config, tokenizer);
  if (ChatTemplate::Exists(tokenizer, config)) call_form_ = CallFormOf(chat_.emplace(tokenizer, config));
}

std::string ExampleEncoder::Recipe() const {
  return fmt::format("{:?} {} {} {} {:?} {:?} {:?}", jinja::Join(options_.columns, "\n"), options_.pairs,
                     options_.always_chat, answers_only_, config_.chat_template_kwargs,
                     FindChatTemplate(tokenizer_, "default").value_or(""),
                     FindChatTemplate(tokenizer_, "tool_use").value_or("")) +
         media_recipe_ + (options_.as_vision_sft ? " asks" : "") + (options_.format ? options_.format->Recipe() : "");
}

const ChatTemplate& ExampleEncoder::RequireChat() const {
  if (chat_) return *chat_;
  Fail<UsageError>(
      "the data has conversations, and the model has no chat template to write them with. Start from a model that has "
      "one, or set chat_template_path to a Jinja file or to such a model, as in hf://owner/name-Instruct");
}

std::string ExampleEncoder::Describe(const Example& first) const {
  if (!first.prompt.is(Value::kList, Value::kString)) return first.form + " as they are";
  if (first.is_conversation()) RequireChat();
  const std::string_view hint = chat_ ? " (use_chat_template=true would make them messages)" : "";
  return fmt::format(
      "{} {}{}; {} scored", first.form, first.is_conversation() ? "through the chat template" : "as plain text",
      first.is_conversation() ? "" : hint,
      !answers_only_                                                       ? "every token is"
      : options_.pairs || first.form.find("rejected") == std::string::npos ? "only the answers are"
                                                                           : "only the chosen answers are");
}

MarkedTokens ExampleEncoder::EncodeText(const Example& example, const std::string& answer,
                                        const ExampleMedia& media) const {
  if (!options_.pairs && jinja::Strip(answer).empty()) return {};
  const std::string text = example.prompt.text() + answer;
  MarkedTokens tokens = EncodeMarked(tokenizer_, media.Expand({text, {{example.prompt.text().size(), text.size()}}}));
  if (marks_.bos && (tokens.ids.empty() || tokens.ids.front() != *marks_.bos)) {
    tokens.ids.insert(tokens.ids.begin(), *marks_.bos);
    tokens.scored.insert(tokens.scored.begin(), false);
  }
  if (marks_.eos && (tokens.ids.empty() || tokens.ids.back() != *marks_.eos)) {
    tokens.ids.push_back(*marks_.eos);
    tokens.scored.push_back(true);
  }
  return tokens;
}

// Mistral's templates, for one, drop the system message of a conversation that ends with an answer.
void ExampleEncoder::WarnOfLostMessages(const List& messages, std::string_view text) const {
  for (const Value& message : messages) {
    if (RoleOf(message) == "assistant" || RoleOf(message) == "tool" || warned_of_messages_.test()) continue;
    if (!Contains("system|developer|user", RoleOf(message)) && !warned_of_messages_.test_and_set()) {
      Log("warning: a message has the role {:.40?}, which is not the assistant's, so it is not an answer",
          RoleOf(message));
      return;
    }
    const std::string_view content = jinja::Strip(jinja::Find(message.entries(), "content")->text());
    if (jinja::Search(text, content) != text.npos || warned_of_messages_.test_and_set()) continue;
    Log("warning: the chat template leaves out or changes a message of the role {:.40?}: {:.60?}", RoleOf(message),
        content);
  }
}

MarkedTokens ExampleEncoder::EncodeMessages(const Example& example, const List& answer,
                                            const ExampleMedia& media) const {
  List messages = example.prompt.items();
  std::vector<bool> wanted(messages.size());
  for (const Value& message : answer) {
    messages.push_back(message);
    wanted.push_back(IsWanted(message, options_.pairs));
  }
  if (answer.empty() || (answers_only_ && std::ranges::count(wanted, true) == 0)) return {};
  for (Value& message : messages) {
    const bool calls = IsTrue(FieldOf(message, "tool_calls"));
    message = InCallForm(message, call_form_);
    if (!calls || call_form_.known || warned_of_calls_.test_and_set()) continue;
    Log("warning: the chat template writes no tool calls, so each becomes JSON in its message, its result becomes the "
        "user's, and the model may not be shown the tools. chat_template_path gives another template");
  }
  Conversation rest{.tools = example.tools, .variables = example.variables, .add_generation_prompt = false};
  MarkedText marked;
  if (answers_only_) {
    marked = MarkAnswers(RequireChat(), messages, wanted, rest);
  } else {
    rest.messages = jinja::ToJson(Value(messages));
    marked.text = RequireChat().Render(rest).text;
  }
  WarnOfLostMessages(messages, marked.text);
  return EncodeMarked(tokenizer_, media.Expand(std::move(marked)));
}

EncodedRecord ExampleEncoder::Encode(std::string_view record, const Path& file) const {
  Example example = ReadExample(record, options_);
  ExampleMedia media(config_, example, file.parent_path());
  std::vector<MarkedTokens> sequences;
  if (!example.ids.empty()) sequences.push_back({example.ids, example.scored});
  for (const Value& answer : example.answers) {
    sequences.push_back(example.is_conversation() ? EncodeMessages(example, answer.items(), media)
                                                  : EncodeText(example, answer.text(), media));
  }
  const bool all_scored = !answers_only_ && example.ids.empty();
  std::vector<int32_t> marked;
  for (const MarkedTokens& sequence : sequences) {
    if (&sequence != sequences.data()) marked.push_back(kPairBreak);
    for (size_t i = 0; i < sequence.ids.size(); ++i)
      marked.push_back(Marked(sequence.ids[i], all_scored || sequence.scored[i]));
  }
  Attachments attachments = marker_ && !marked.empty() ? std::move(media).Attach(*marker_, marked) : Attachments();
  if (FitExample(marked, INT32_MAX, 0).sequences.empty()) return {};
  return {std::move(marked), std::move(attachments)};
}

}  // namespace weft
